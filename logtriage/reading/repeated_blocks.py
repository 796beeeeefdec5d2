"""Knows copies of an autotuner block by their bytes, so that they need only be counted."""

import bisect
from typing import NamedTuple

import stringzilla

from logtriage._limits import CONTEXT_BYTES, KIB, RECORD_BYTES
from logtriage.ingest.headers import HEADER_START
from logtriage.ingest.prefixes import strip_prefixes
from logtriage.ingest.records import Record
from logtriage.ingest.text import plain, shape_of
from logtriage.ingest.window import Window
from logtriage.reading.tally import Group
from logtriage.rules.matcher import Matcher

_LINES_BEFORE = 11
_KEPT = 2000
_PREFIX_BYTES = 100


def _text_of(line: bytes) -> bytes:
    """Without its header."""
    return line.partition(b"] ")[2] if line[:1] in b"2IWEF" else line


class Copy(NamedTuple):
    group: Group
    rank: str | None
    # The orders of its differences and of its op's line.
    differences: list[int]
    op: list[int]


class ValuelessBlocks:
    """A message and the line of its op, in a log without ranks. With no differences before them, they are all of it."""

    def __init__(self, window: Window, matcher: Matcher) -> None:
        self._window = window
        self._matcher = matcher
        self._known: dict[bytes, Group] = {}
        self._idle_shapes: set[bytes] = set()

    def _is_idle(self, shape: bytes) -> bool:
        """Whether text of this shape can hold no literal and name no rank."""
        if shape in self._idle_shapes:
            return True
        # What an escape such as #033 stands for is not in its shape.
        if b"#0" in shape or strip_prefixes(plain(shape.decode(errors="replace")))[1]:
            return False
        is_idle = self._matcher.finds_nothing_in(shape)
        if is_idle and len(self._idle_shapes) < _KEPT and len(shape) <= KIB:
            self._idle_shapes.add(shape)
        return is_idle

    def _split(self, start: int, end: int) -> tuple[bytes, bytes]:
        """This line and the next, parted where the header names its source file."""
        data = self._window.data
        path = max(start, data.rfind(b" ", start, max(start, data.rfind(b".cc:", start, end))))
        return data[start:path], data[path : data.find(b"\n", end + 2, end + RECORD_BYTES) + 1]

    def remember(self, message: Record, group: Group, op: Record) -> None:
        window = self._window
        start, end, _ = window.segment_at(message.order - window.base)
        is_next_line = op.order == window.base + window.data.find(b"\n", end) + 1
        if is_next_line and message.message.source and group.is_full and len(self._known) < _KEPT:
            self._known[self._split(start, end)[1]] = group

    def copy_at(self, start: int, raw: bytes) -> Copy | None:
        if not self._known:
            return None
        data, end = self._window.data, start + len(raw)
        before, text = self._split(start, end)
        group = self._known.get(text) if text else None
        if not group or stringzilla.rfind(data, b"Difference at", max(0, start - CONTEXT_BYTES), end) >= 0:
            return None
        if not self._is_idle(shape_of(before)):
            return None
        return Copy(group, None, [], [self._window.base + data.find(b"\n", end) + 1])


class RankedBlocks:
    """Every rank of a job prints the same blocks, interleaved.

    One is known by its rank's lines, from the previous block's message to the line after its own.
    """

    def __init__(self, window: Window) -> None:
        self._window = window
        self._ranks: dict[bytes, str | None] = {}
        self._messages: set[bytes] = set()
        # For each block: its group, and which of its lines were differences and which the op.
        self._known: dict[tuple[bytes, ...], tuple[Group, list[int], list[int]]] = {}
        self._indexed = b""
        self._starts: dict[int, dict[bytes, list[int]]] = {}

    def _starts_of(self, prefix: bytes) -> list[int]:
        """Where the window's lines with this prefix start."""
        data, size = self._window.data, len(prefix)
        if data is not self._indexed:
            self._indexed, self._starts = data, {}
        if size not in self._starts:
            by_prefix = self._starts[size] = {}
            start = 0
            for line in data.split(b"\n"):
                by_prefix.setdefault(line[:size], []).append(start)
                start += len(line) + 1
        return self._starts[size].get(prefix, [])

    def _lines(self, start: int, prefix: bytes) -> dict[int, bytes]:
        """By order, the last first. Empty if the previous message is not among them."""
        data, starts = self._window.data, self._starts_of(prefix)
        at, lines = bisect.bisect_left(starts, start), {}
        for begin in reversed(starts[max(0, at - _LINES_BEFORE - 1) : at + 2]):
            text = lines[self._window.base + begin] = _text_of(data[begin + len(prefix) : data.find(b"\n", begin)])
            if begin < start and text in self._messages:
                return lines
        return {}

    def remember(self, message: Record, group: Group, differences: list[Record], op: list[Record]) -> None:
        data, start = self._window.data, message.order - self._window.base
        header = HEADER_START.search(data, start, start + _PREFIX_BYTES)
        # Threads interleave within a rank, which only reading can sort out.
        if not header or message.message.thread or len(self._known) >= _KEPT:
            return
        prefix = data[start : header.start()]
        if len(self._ranks) + len(self._messages) < _KEPT:
            self._ranks[prefix] = message.message.rank
            self._messages.add(_text_of(data[header.start() : data.find(b"\n", start)]))
        lines = self._lines(start, prefix) if group.is_full else {}
        orders, own = list(lines), [record.order for record in (*differences, *op)]
        if differences and len(op) <= 1 and set(own) <= set(orders):
            places = [orders.index(order) for order in own]
            self._known[tuple(lines.values())] = group, places[: len(differences)], places[len(differences) :]

    def copy_at(self, start: int, raw: bytes) -> Copy | None:
        header = HEADER_START.search(raw, 0, _PREFIX_BYTES) if self._known else None
        prefix = raw[: header.start()] if header else b""
        if prefix not in self._ranks or _text_of(raw[len(prefix) :]) not in self._messages:
            return None
        lines = self._lines(start, prefix)
        if (known := self._known.get(tuple(lines.values()))) is None:
            return None
        orders = list(lines)
        return Copy(known[0], self._ranks[prefix], *([orders[place] for place in places] for places in known[1:]))
