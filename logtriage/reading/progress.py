"""Keeps a bounded sample of a run's progress lines. Reading every step would make the scan slow.

It takes the first few hundred lines and then ever fewer, the end of each Keras epoch, the lines that lead up to a
loss that is not finite, and the last lines of the run. Where it looks depends only on offsets, never on chunks.
"""

import itertools
import re
from collections.abc import Sequence

from logtriage._limits import CONTEXT_BYTES, KIB, PROGRESS_LINES
from logtriage.ingest.headers import Message
from logtriage.ingest.records import Record, records_in
from logtriage.reading.boundaries import may_restart
from logtriage.reading.fits import sort_into_fits
from logtriage.reading.histories import parse_history
from logtriage.reading.progress_lines import HEADING, Mark, parse_bare_bar, parse_progress
from logtriage.reading.reader import IGNORED, READ_EACH, Reader
from logtriage.reading.tally import Count
from logtriage.rules.matcher import Match

_WORD = re.compile(rb"oss|poch")
_HEADING = re.compile(HEADING.pattern.encode())
_RESULT = b"loss: "
_SEARCHED_BYTES = 4 * KIB
_LINE_REACH = 400
# Past the first lines and bytes, it skips this share of what lies behind it.
_UNSKIPPED_LINES, _UNSKIPPED_BYTES, _SKIPPED_SHARE = 200, 256 * KIB, 32
_LINES_LEADING_UP = 30
_LOOK_BACKS = 40
_LAST_LINES = 8


class ProgressReader(Reader):
    roles = frozenset({"nan", "data-end"})
    literals = ("Epoch ", "oss': [", 'oss": [', "epoch,", "epoch;", "epoch\t")

    def __post_init__(self) -> None:
        self._marks, self._next = self._run.marks, self._run.start
        self._samples = self._headings = self._look_backs = 0
        self._looked_back_to: dict[str | None, int] = {}

    def _note(self, record: Record) -> Mark | None:
        if mark := self._marks.get(record.order) or parse_progress(record):
            self._marks[record.order] = mark
        return mark

    def _note_bare_bar(self, start: int, end: int) -> bool:
        if mark := parse_bare_bar(self._window, start, end):
            self._marks.setdefault(mark.order, mark)
        return bool(mark)

    def _look_back(self, record: Record, holding: bytes, lines: int, since: int = -1) -> None:
        for earlier in itertools.islice(record.before(holding, max(since, self._run.start - 1)), lines):
            self._note(earlier)

    def read(self, record: Record, matches: Sequence[Match]) -> Count | None:
        rank = record.message.rank
        if history := parse_history(record, max(0, 2 * PROGRESS_LINES - len(self._marks))):
            self._marks.update((mark.order, mark) for mark in history)
            return READ_EACH
        if matches:
            if matches[0].rule.role in self.roles and self._look_backs < _LOOK_BACKS:
                self._look_backs += 1
                self._note(record)
                self._look_back(record, b"oss", _LINES_LEADING_UP, self._looked_back_to.get(rank, -1))
                self._look_back(record, b"/Unknown", 1)
                self._looked_back_to[rank] = record.order
            return None
        if record.message.level != "none" or not record.message.text.startswith("Epoch "):
            return None
        if self._headings >= PROGRESS_LINES:
            return IGNORED
        self._note(record)
        self._headings += 1
        self._look_back(record, _RESULT, 1)
        return READ_EACH

    def skim(self, start: int, raw: bytes) -> bool:
        """An epoch's heading concerns no other reader, unless it may start a run."""
        heading = _HEADING.fullmatch(raw) if 0 < self._headings < PROGRESS_LINES else None
        if not heading or may_restart(self._run, text := raw.decode()) or self._matcher.catalogue.custom:
            return False
        window, order = self._window, self._window.base + start
        self.advance(order)
        epoch, epochs = map(int, heading.groups())
        self._marks[order] = Mark(order, window.position(start), None, epoch, epochs, is_heading=True)
        self._headings += 1
        floor = max(start - CONTEXT_BYTES, window.cell_span(start)[0], self._run.start - window.base)
        above = next(window.segments_before(start, floor, _RESULT), None)
        if not (above and self._note_bare_bar(*above)):
            self._look_back(Record([Message(text)], 0, window, start, start + len(raw)), _RESULT, 1)
        return True

    def advance(self, order: int) -> None:
        window = self._window
        while self._next < order:
            start = self._next - window.base
            end = start + _SEARCHED_BYTES
            if word := _WORD.search(window.data, start, end):
                start, end, _ = window.segment_at(word.start())
                end = min(end, word.start() + _LINE_REACH)
                start = max(start, word.start() - _LINE_REACH)
                if window.base + start not in self._marks and not self._note_bare_bar(start, end):
                    for record in records_in(window, start, end):
                        self._note(record)
                self._samples += 1
            behind = end + window.base - self._run.start
            is_thinning = self._samples > _UNSKIPPED_LINES or behind > _UNSKIPPED_BYTES
            self._next = end + window.base + is_thinning * behind // _SKIPPED_SHARE

    def end_output(self, order: int) -> None:
        offset = max(0, order - self._window.base - 1)
        recent = itertools.islice(reversed(self._marks.values()), _LINES_LEADING_UP)
        for rank in list({mark.rank: None for mark in recent})[:_LAST_LINES] or [None]:
            # The last line may lack its line feed, so look from just past it where that is still this output.
            end = offset + (order == self._window.base + len(self._window.data))
            last = Record([Message("", rank=rank)], 0, self._window, end, end)
            self._look_back(last, b"oss", _LINES_LEADING_UP)
            self._look_back(last, b"poch", _LAST_LINES)
            self._look_back(last, b"", _LAST_LINES)

    def close(self, order: int) -> None:
        self._run.fits = sort_into_fits(mark for mark in self._marks.values() if mark.order < order)
