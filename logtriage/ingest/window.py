"""A sliding view of the text, with a margin on each side so that no result depends on where chunks end."""

import bisect
import re
from collections.abc import Iterator
from typing import NamedTuple

import stringzilla

from logtriage._limits import CONTEXT_BYTES, KIB, RANKED_CONTEXT_BYTES, RECORD_BYTES
from logtriage.ingest.streams import CHUNK_BYTES, Chunks

_AHEAD = RECORD_BYTES + CONTEXT_BYTES + KIB
_BEHIND = RECORD_BYTES + RANKED_CONTEXT_BYTES + KIB
_MARGINS = _BEHIND + _AHEAD
# Each range is passed over several times, so it should stay in the CPU's cache.
RANGE_BYTES = 256 * KIB
# Counting a range at once, without a search, pays when a repeated line comes at least this often.
DENSE_BYTES_PER_LINE = 600
# Of a line that has no start in reach, this much is kept before a literal.
LEAD_BYTES = 2 * KIB
_SEGMENT = re.compile(rb"[^\r\n]+")


class Position(NamedTuple):
    """A place in the user's file. In a notebook, `line` counts the lines of the cell's output."""

    line: int
    cell: int | None = None


class Origins:
    """Where each line of unwrapped text came from, for the lines that the window can still reach."""

    def __init__(self) -> None:
        # For each run of consecutive lines: the index of its first in the text, and that line's position.
        self._firsts: list[int] = []
        self._positions: list[Position] = []
        self._lines = 0
        # In a notebook: the offsets in the text at which a cell's output starts, and the cells that open a new kernel.
        self.cell_starts: list[int] = []
        self.restarts: list[int] = []

    def add(self, position: Position, lines: int) -> None:
        self._firsts.append(self._lines)
        self._positions.append(position)
        self._lines += lines

    def _run(self, index: int) -> int:
        return bisect.bisect_right(self._firsts, index) - 1

    def forget_before(self, index: int) -> None:
        run = self._run(index)
        del self._firsts[:run], self._positions[:run]

    def __getitem__(self, index: int) -> Position:
        run = self._run(index)
        line, cell = self._positions[run]
        return Position(line + min(index, self._lines - 1) - self._firsts[run], cell)


def count_newlines(data: bytes, start: int, stop: int) -> int:
    """Up to 15 times as fast as `bytes.count`, which would take as long as the whole search for literals."""
    return int(stringzilla.count(data, b"\n", start, stop))


class Window:
    """Offsets are into `data`, which starts `base` bytes into the text."""

    def __init__(self, origins: Origins | None) -> None:
        self.data = b""
        self.base = 0
        self._origins = origins
        self._done = 0
        self._cursor = 0
        self._cursor_line = 0
        self.first_loss: Position | None = None
        # For the nearby ranges that `search_ahead` has passed over, by their numbers in the text.
        self.lines_before: dict[int, int] = {}

    def lose_context(self, offset: int) -> None:
        """Remember that the message here has context beyond the limits."""
        self.first_loss = self.first_loss or self.position(offset)

    def notes(self) -> list[str]:
        if not self.first_loss:
            return []
        line, cell = self.first_loss
        place = f"line {line:,}" + (f" of cell {cell}" if cell else "")
        return [
            f"Some messages, the first at {place}, have a traceback, an op or differences that lie too far away to be "
            "read with them. Take out the unrelated lines in between, and read the log again."
        ]

    def slide(self, chunks: Chunks, step: int = CHUNK_BYTES // 2) -> Iterator[tuple[int, int]]:
        """Move over the text, yielding the range to read at each stop."""
        pending: list[bytes | memoryview] = []
        held = 0
        for chunk in chunks:
            # Of a large chunk, only the start is copied to what came before. The rest is read where it lies.
            is_large = len(chunk) > 3 * _MARGINS
            pending.append(memoryview(chunk)[:_MARGINS] if is_large else chunk)
            held += len(chunk)
            if is_large or held >= step:
                yield from self._move(self._extended(pending), _AHEAD)
                pending, held = [], 0
            if is_large:
                yield from self._move(chunk, _AHEAD)
        yield from self._move(self._extended(pending), 0)

    @property
    def _out_of_reach(self) -> int:
        return max(0, self._done - _BEHIND)

    def _extended(self, pending: list[bytes | memoryview]) -> bytes:
        return b"".join([memoryview(self.data)[self._out_of_reach :], *pending])

    def _move(self, data: bytes, ahead: int) -> Iterator[tuple[int, int]]:
        """`data` starts with what is still in reach."""
        drop, done = self._out_of_reach, self._done
        if self._origins and drop:
            self._origins.forget_before(self._line_index(done) - count_newlines(self.data, drop, done))
        self.data, self.base, self._cursor, self._done = data, self.base + drop, self._cursor - drop, done - drop
        while self._done < len(data) - ahead:
            # What another process has passed over needs no more passes here, so it is taken in one piece.
            surveyed_to = next(reversed(self.lines_before), 0) * RANGE_BYTES - self.base
            end = min(len(data) - ahead, max(self._done + RANGE_BYTES, surveyed_to))
            yield self._done, end
            self._line_index(end)  # while these bytes are in the cache
            self._done = end

    def _line_index(self, offset: int) -> int:
        if abs(offset - self._cursor) > RANGE_BYTES // 2:
            number = round((self.base + offset) / RANGE_BYTES)
            if number in self.lines_before and 0 <= (edge := number * RANGE_BYTES - self.base) <= len(self.data):
                self._cursor, self._cursor_line = edge, self.lines_before[number]
        if offset >= self._cursor:
            self._cursor_line += count_newlines(self.data, self._cursor, offset)
        else:
            self._cursor_line -= count_newlines(self.data, offset, self._cursor)
        self._cursor = offset
        return self._cursor_line

    def position(self, offset: int) -> Position:
        index = self._line_index(offset)
        return self._origins[index] if self._origins else Position(index + 1)

    def kernel(self, offset: int) -> int:
        restarts = self._origins.restarts if self._origins else ()
        return bisect.bisect_right(restarts, self.position(offset).cell or 0) if restarts else 0

    def cell_span(self, offset: int) -> tuple[int, int]:
        """What `data` holds of the notebook cell around `offset`. In a plain log, all of it."""
        starts = self._origins.cell_starts if self._origins else ()
        if not starts:
            return 0, len(self.data)
        later = bisect.bisect_right(starts, self.base + offset)
        end = starts[later] - self.base if later < len(starts) else len(self.data)
        return max(0, starts[later - 1] - self.base), end

    def segment_at(self, offset: int) -> tuple[int, int, bool]:
        """The text around `offset` between line feeds or carriage returns, and whether it had to be cut."""
        data = self.data
        floor = offset - RECORD_BYTES // 2
        start = data.rfind(b"\n", floor if floor > 0 else 0, offset) + 1
        start = data.rfind(b"\r", start or (floor if floor > 0 else 0), offset) + 1 or start
        if not start and floor + self.base > 0:
            start = offset - LEAD_BYTES
        ceiling = start + RECORD_BYTES
        end = data.find(b"\n", offset, ceiling)
        carriage = data.find(b"\r", offset, ceiling if end < 0 else end)
        if carriage >= 0:
            return start, carriage, False
        if end >= 0:
            return start, end, False
        return start, min(ceiling, len(data)), ceiling < len(data)

    def segments_after(self, offset: int, stop: int, holding: bytes = b"") -> Iterator[tuple[int, int]]:
        """Segments between `offset` and `stop`; only those with `holding` in them, if given."""
        if not holding:
            yield from map(re.Match.span, _SEGMENT.finditer(self.data, offset, stop))
            return
        while (found := self.data.find(holding, offset, stop)) >= 0:
            start, end, _ = self.segment_at(found)
            yield max(start, offset), min(end, stop)
            offset = max(end, found + 1)

    def segments_before(
        self, offset: int, floor: int, holding: bytes = b"", and_holding: bytes = b""
    ) -> Iterator[tuple[int, int]]:
        """Segments between `floor` and `offset`, nearest first; only those with both texts in them, if given."""
        data = self.data
        holding, and_holding = (holding, and_holding) if holding else (and_holding, b"")
        while offset > floor and (found := data.rfind(holding, floor, offset)) >= 0:
            start, end, _ = self.segment_at(found if holding else offset - 1)
            end = min(end, offset)
            # Where the other text was last seen is the next place that can have both.
            if and_holding and (other := data.rfind(and_holding, min(floor, start), end)) < start:
                offset = min(self.segment_at(other)[1], start) if other >= 0 else floor
                continue
            if start < end:
                yield start, end
            offset = min(start, offset - 1)
