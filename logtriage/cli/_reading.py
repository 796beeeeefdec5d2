"""Reading at a terminal: a progress line, and Ctrl-C that keeps what was found."""

import contextlib
import signal
import sys
import time
from collections.abc import Iterator
from types import FrameType

from logtriage.ingest.streams import Chunks

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_ERASE = "\r\x1b[K"


class Reading:
    def __init__(self, total_bytes: int | None) -> None:
        self.interrupted = False
        self.bytes_read = 0
        self._total = total_bytes
        self._waiting = False
        self._drawn = False
        self._next_draw = time.monotonic() + _QUIET_SECONDS

    def _on_interrupt(self, _signal: int, _frame: FrameType | None) -> None:
        # In the middle of a window, the tally must be left whole: stop at the next read instead.
        is_second = self.interrupted
        self.interrupted = True
        if self._waiting or is_second:
            raise KeyboardInterrupt

    def _draw(self) -> None:
        if time.monotonic() >= self._next_draw and sys.stderr.isatty():
            share = f" ({self.bytes_read / self._total:.0%})" if self._total else ""
            print(f"{_ERASE}read {self.bytes_read / 1e6:,.0f} MB{share}", end="", file=sys.stderr, flush=True)
            self._drawn, self._next_draw = True, time.monotonic() + _REDRAW_SECONDS

    def follow(self, chunks: Chunks) -> Chunks:
        while not self.interrupted:
            try:
                self._waiting = True
                chunk = next(chunks, None)
            except KeyboardInterrupt:
                return
            finally:
                self._waiting = False
            if chunk is None:
                return
            self.bytes_read += len(chunk)
            self._draw()
            yield chunk

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        previous = signal.signal(signal.SIGINT, self._on_interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
            if self._drawn:
                print(_ERASE, end="", file=sys.stderr, flush=True)
