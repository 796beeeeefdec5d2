"""Remembers where repeated lines were counted, so that later copies need no reading.

A line's pins are the numbers that decide where it is counted, such as a size in a rule's fields, or its rank. Lines
of one shape and with the same pinned numbers are copies.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from logtriage._limits import KIB
from logtriage.ingest.text import shape_of
from logtriage.reading.reader import READ_EACH
from logtriage.reading.tally import Count
from logtriage.rules.matcher import Matcher

# A date or a time is never a pin.
_NUMBER = re.compile(rb"20\d\d-\d\d-\d\d|\d\d:\d\d:[\d.,]+|(\d+)")
_SIGHTINGS_OF_A_SHAPE, _REPEATS_OF_A_COPY = 16, 4
_KEPT = 10_000
_LONGEST = 2 * KIB
_MOST_NUMBERS = 40
# Counts the lines that hold no literal.
SILENT = Count()


def pins_of(raw: bytes, meaning: Callable[[bytes], Hashable], literals: Iterable[bytes]) -> list[slice]:
    """The numbers that change the line's meaning, or could make it hold one of the literals, which are masked."""
    spans = [number.span() for number in _NUMBER.finditer(raw) if number[1]]
    if len(spans) > _MOST_NUMBERS:
        return [slice(spans[0][0], None)]
    shape, own = shape_of(raw), meaning(raw)
    held = [range(at, at + len(literal)) for literal in literals if (at := shape.find(literal)) >= 0]
    return [
        slice(start, end)
        for start, end in spans
        if any(end - 1 in span or start in span for span in held)
        or any(meaning(raw[:start] + digit * (end - start) + raw[end:]) != own for digit in (b"0", b"1", b"7"))
    ]


@dataclass
class _Copies:
    pins: list[slice]
    # By the pinned numbers.
    settled: dict[bytes, Count] = field(default_factory=dict)
    streaks: dict[bytes, tuple[Count, int]] = field(default_factory=dict)


class Repeats:
    """A line settles once it has gone to the same place several times in a row, and that place has seen enough."""

    def __init__(self, meaning: Callable[[bytes], Hashable], matcher: Matcher) -> None:
        self._meaning = meaning
        self._matcher = matcher
        # The settled shapes that have no pins.
        self.shapes: dict[bytes, Count] = {}
        self._pinned: dict[bytes, _Copies] = {}
        self._sightings: dict[bytes, int] = {}
        self._size = 0

    def clear(self) -> None:
        """For another run. What is known of pins stays true."""
        self.shapes.clear()
        self._pinned = {shape: _Copies(copies.pins) for shape, copies in self._pinned.items()}
        self._size = len(self._pinned)

    def counter(self, shape: bytes, raw: bytes) -> Count | None:
        copies = self._pinned.get(shape)
        return copies.settled.get(b"".join([raw[pin] for pin in copies.pins])) if copies else None

    def note(self, shape: bytes, raw: bytes, counter: Count) -> None:
        if counter is READ_EACH or len(shape) > _LONGEST or self._size >= _KEPT:
            return
        if (copies := self._pinned.get(shape)) is None:
            if len(self._sightings) >= _KEPT:
                self._sightings.clear()
            self._sightings[shape] = self._sightings.get(shape, 0) + 1
            if self._sightings[shape] >= _SIGHTINGS_OF_A_SHAPE:
                self._pinned[shape] = _Copies(pins_of(raw, self._meaning, self._matcher.masked_literals))
                self._size += 1
            return
        numbers = b"".join([raw[pin] for pin in copies.pins])
        previous, streak = copies.streaks.pop(numbers, (counter, 0))
        if len(copies.streaks) >= _KEPT // 10:
            copies.streaks.clear()
        if streak < _REPEATS_OF_A_COPY or previous is not counter or not counter.is_full:
            copies.streaks[numbers] = counter, streak + 1 if previous is counter else 1
            return
        self._size += 1
        if copies.pins:
            copies.settled[numbers] = counter
        else:
            self.shapes[shape] = counter

    def silence(self, shape: bytes) -> None:
        """Settle a shape at once, if its lines can hold no literal."""
        if len(shape) <= _LONGEST and self._size < _KEPT // 2 and self._matcher.finds_nothing_in(shape):
            self.shapes[shape] = SILENT
            self._size += 1
