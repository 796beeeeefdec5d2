"""A scan's progress line. Logs are found while they are read, so there is no total."""

import sys
import time

_QUIET_SECONDS = 1.0


class Progress:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._width = 0

    def draw(self, logs: int) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed >= _QUIET_SECONDS and sys.stderr.isatty():
            line = f"read {logs:,} logs, {logs / elapsed:,.0f} a second"
            self._width = len(line)
            print(line, end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
            self._width = 0
