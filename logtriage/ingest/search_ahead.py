"""A second process that searches a large file for literals, ahead of the reading.

A thread cannot, because Hyperscan takes the GIL for every match. Nothing waits for the process: what it has not
searched in time is searched by the reader, so one that is slow or has died changes no result.
"""

import bisect
import contextlib
import os
import pickle
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from logtriage._limits import MIB
from logtriage.ingest.prefilter import Search, build_prefilter
from logtriage.ingest.window import DENSE_BYTES_PER_LINE, RANGE_BYTES, Window

# The reader takes as long over this much as the process takes to start.
_HEAD_START = 32 * MIB
_RANGES_PER_MESSAGE = 16


class _Results:
    def __init__(self, messages: IO[bytes], window: Window, own_search: Search) -> None:
        self._messages = messages
        self._window = window
        self._own_search = own_search
        # Every offset in the file at which a literal begins, from `_start` to `_stop`.
        self._found: list[int] = []
        self._start = self._stop = _HEAD_START

    def _receive(self, start: int, stop: int) -> None:
        try:
            while self._stop < stop and not self._messages.closed and select.select([self._messages], [], [], 0)[0]:
                self._stop, found = pickle.load(self._messages)
                self._start = max(self._start, start)
                self._found = self._found[bisect.bisect_left(self._found, start) :] + found
        except (EOFError, pickle.UnpicklingError):
            self._messages.close()

    def search(self, data: bytes, start: int, stop: int) -> list[int]:
        base = self._window.base
        self._receive(base + start, base + stop)
        if base + start < self._start or base + stop > self._stop:
            return self._own_search(data, start, stop)
        first, last = bisect.bisect_left(self._found, base + start), bisect.bisect_left(self._found, base + stop)
        return [offset - base for offset in self._found[first:last]]


def _start_process(log: int, literals: tuple[bytes, ...]) -> "subprocess.Popen[bytes]":
    with tempfile.TemporaryFile() as task:
        pickle.dump((log, literals, _HEAD_START), task)
        task.seek(0)
        return subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],  # -m imports from there, so it must not be the user's folder
            stdin=task,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[log],
        )


@contextlib.contextmanager
def search_ahead(path: str, head: bytes, window: Window, literals: tuple[bytes, ...]) -> Iterator[Search]:
    """The search for a window over the file's text, of which `head` is the sample that chose how to decode it."""
    search: Search = build_prefilter(literals).starts
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError), open(path, "rb") as log:
            # If decoding left the sample as it was, it leaves the rest too, and the file's offsets are the text's.
            if os.pread(log.fileno(), len(head), 0) == head:
                process = stack.enter_context(_start_process(log.fileno(), literals))
                stack.callback(process.kill)
                search = _Results(cast(IO[bytes], process.stdout), window, search).search
        yield search


def _serve(log: int, literals: tuple[bytes, ...], start: int) -> None:
    prefilter, size = build_prefilter(literals), RANGE_BYTES + max(map(len, literals))
    while True:
        found: list[int] = []
        for _ in range(_RANGES_PER_MESSAGE):
            if len(data := os.pread(log, size, start)) < size:
                return
            found += [start + offset for offset in prefilter.starts(data, 0, RANGE_BYTES)]
            start += RANGE_BYTES
        # The reader counts a flood without searching it.
        if len(found) * DENSE_BYTES_PER_LINE > _RANGES_PER_MESSAGE * RANGE_BYTES:
            return
        pickle.dump((start, found), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _serve(*pickle.load(sys.stdin.buffer))
