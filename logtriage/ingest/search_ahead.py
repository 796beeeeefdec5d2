"""A second process that searches a large file for literals and counts its lines, ahead of the reading.

A thread cannot, because Hyperscan takes the GIL for every match. Nothing waits for the process: what it has not
searched in time is searched by the reader, so one that is slow or has died changes no result.
"""

import bisect
import contextlib
import itertools
import multiprocessing
import os
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from logtriage.ingest.prefilter import Search
from logtriage.ingest.window import DENSE_BYTES_PER_LINE, RANGE_BYTES, Window, count_newlines

_RANGES_PER_MESSAGE = 16


class _Results:
    def __init__(self, messages: Connection, window: Window, own_search: Search) -> None:
        self._messages = messages
        self._window = window
        self._own_search = own_search
        self._found: list[int] = []

    def _receive(self, first: int, last: int) -> None:
        window = self._window
        try:
            while last not in window.lines_before and not self._messages.closed and self._messages.poll():
                lines_before, found = self._messages.recv()
                kept = {number: lines for number, lines in window.lines_before.items() if number >= first}
                window.lines_before = kept | lines_before
                self._found = self._found[bisect.bisect_left(self._found, first * RANGE_BYTES) :] + found
        except (EOFError, OSError):
            self._messages.close()

    def search(self, data: bytes, start: int, stop: int) -> list[int]:
        window, base = self._window, self._window.base
        first, last = (base + start) // RANGE_BYTES, (base + stop) // RANGE_BYTES
        self._receive(first, last)
        if first not in window.lines_before or last not in window.lines_before:
            return self._own_search(data, start, stop)
        begin, end = bisect.bisect_left(self._found, base + start), bisect.bisect_left(self._found, base + stop)
        return [offset - base for offset in self._found[begin:end]]


def _messages(log: int, search: Search, overlap: int) -> Iterator[tuple[dict[int, int], list[int]]]:
    """For some ranges: the line feeds before each, and the offsets in the file at which a literal begins."""
    lines = 0
    for first in itertools.count(0, _RANGES_PER_MESSAGE):
        lines_before: dict[int, int] = {}
        found: list[int] = []
        for number in range(first, first + _RANGES_PER_MESSAGE):
            start = number * RANGE_BYTES
            if len(data := os.pread(log, RANGE_BYTES + overlap, start)) < RANGE_BYTES + overlap:
                return
            found += [start + offset for offset in search(data, 0, RANGE_BYTES)]
            # The reader counts a flood without searching it.
            if len(found) * DENSE_BYTES_PER_LINE > _RANGES_PER_MESSAGE * RANGE_BYTES:
                return
            lines_before[number] = lines
            lines += count_newlines(data, 0, RANGE_BYTES)
        yield lines_before, found


def _start_process(messages: Iterator[object]) -> tuple[BaseProcess, Connection]:
    """A fork has the compiled search at once. A new Python would start too late to get ahead."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def send_all() -> None:
        with contextlib.suppress(BaseException):  # it ends in silence, whatever ends it
            receiver.close()
            for message in messages:
                sender.send(message)

    process = multiprocessing.get_context("fork").Process(target=send_all)
    with sender, warnings.catch_warnings():
        # The command's only other thread waits for Ctrl-C, and holds no lock that the fork could need.
        warnings.simplefilter("ignore", DeprecationWarning)
        process.start()
    return process, receiver


@contextlib.contextmanager
def search_ahead(path: str, head: bytes, window: Window, search: Search, longest_literal: int) -> Iterator[Search]:
    """`search`, made faster for a window over the file's text. `head` is the sample that chose how to decode it."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError), open(path, "rb") as log:
            # If decoding left the sample as it was, it leaves the rest too, and the file's offsets are the text's.
            if os.pread(log.fileno(), len(head), 0) == head:
                process, receiver = _start_process(_messages(log.fileno(), search, longest_literal))
                stack.callback(process.kill)
                search = _Results(stack.enter_context(receiver), window, search).search
        yield search
