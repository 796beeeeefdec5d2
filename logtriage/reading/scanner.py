"""Walks the text at the prefilter's speed, and hands the loop only the lines that need reading.

A line that has settled (see `repeats`) is only counted, and so is one that a reader can skim. Where most lines are
such repeats, a whole window is counted at once. Every way gives the counts and verdicts of reading each line.
"""

import contextlib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable

from logtriage._limits import KIB, RECORD_BYTES, SAMPLE_BYTES
from logtriage.ingest.headers import HEADER_START, STAMP_CHARS, Message
from logtriage.ingest.prefilter import Prefilter, Search, build_prefilter
from logtriage.ingest.records import records_in
from logtriage.ingest.streams import CHUNK_BYTES, Chunks, peek
from logtriage.ingest.text import shape_of
from logtriage.ingest.window import DENSE_BYTES_PER_LINE, LEAD_BYTES, Origins, Window
from logtriage.reading.loop import LITERALS, Loop
from logtriage.reading.reader import IGNORED
from logtriage.reading.repeats import SILENT, Repeats
from logtriage.reading.run import Log
from logtriage.reading.tally import Count
from logtriage.rules.catalogue import Catalogue
from logtriage.rules.matcher import Matcher

_LONGEST_PREFIX = 48
_COMMON = 16
_CACHED_SHAPE_BYTES = KIB
# A shape's years start with 00.
_HEADER_IN_SHAPE = re.compile(HEADER_START.pattern.replace(b"20", b"00"))


def _without_bar(shape: bytes, first_literal: int) -> bytes:
    """A progress bar before a header holds no literal, yet would make every line's shape differ."""
    stamp = shape.rfind(b" ", 0, first_literal) - STAMP_CHARS
    header = _HEADER_IN_SHAPE.search(shape, stamp, first_literal) if stamp > 0 else None
    return shape[header.start() :] if header and header.start() > _LONGEST_PREFIX else shape


_without_short_bar = functools.lru_cache(maxsize=4096)(_without_bar)


class _Scanner:
    def __init__(self, window: Window, matcher: Matcher, loop: Loop, search: Search) -> None:
        self._window = window
        self._prefilter = matcher.prefilter
        self._search = search
        self._loop = loop
        self._settled = Repeats(loop.meaning, matcher)
        self._resume = 0
        self._repeats = 0
        self.cut_lines = 0

    def read(self, start: int, stop: int) -> None:
        window = self._window
        while (cell_end := window.cell_span(start)[1]) <= stop and cell_end < len(window.data):
            self._read_range(start, cell_end)
            if self._loop.end_cell(window.base + cell_end):
                self._settled.clear()
            start = cell_end
        self._read_range(start, stop)

    def _read_range(self, start: int, stop: int) -> None:
        expected, self._repeats = self._repeats, 0
        data = self._window.data
        first, last = data.find(b"\n", start, stop) + 1, data.rfind(b"\n", start, stop)
        if expected * DENSE_BYTES_PER_LINE > stop - start and 0 < first < last:
            self._read_candidates(start, first)
            self._read_dense(first, last, expected)
            start = last
        self._read_candidates(start, stop)
        self._loop.advance(self._window.base + stop)

    def _read_dense(self, start: int, stop: int, expected: int) -> None:
        """`expected` is how many lines of the previous range needed only counting."""
        data = self._window.data
        shapes = shape_of(data[start:stop]).split(b"\n")
        counts = Counter(shapes)
        for shape in counts.keys() - self._settled.shapes.keys():
            if counts[shape] > _COMMON:
                self._settled.silence(shape)
        settled = {shape: self._settled.shapes[shape] for shape in counts.keys() & self._settled.shapes.keys()}
        unsettled = counts.keys() - settled.keys() - {b""}
        repeats = sum(counts[shape] for shape in settled)
        if len(shapes) - repeats - counts[b""] > max(repeats, 2 * expected):
            self._read_candidates(start, stop)
            return
        self._repeats += sum(counts[shape] for shape, counter in settled.items() if counter is not SILENT)
        run, counted = self._loop.run, stop
        if unsettled:
            ends = list(itertools.accumulate(map(len, shapes)))
            for index in list(itertools.compress(itertools.count(), map(unsettled.__contains__, shapes))):
                end = start + ends[index] + index
                begin = end - len(shapes[index])
                if end - begin > RECORD_BYTES // 2 or not self._count(begin, shapes[index], data[begin:end]):
                    self._read_candidates(begin, end)
                if self._loop.run is not run:
                    del shapes[index + 1 :]
                    counts, counted = Counter(shapes), end
                    break
        for shape, counter in settled.items():
            counter.count += counts[shape]
        self._place_last_lines(shapes, {shape: settled[shape] for shape in settled.keys() & counts}, counted)
        self._read_candidates(counted, stop)

    def _place_last_lines(self, shapes: list[bytes], counters: dict[bytes, Count], stop: int) -> None:
        """Tell each counter where the last of its lines starts. These lines end at `stop`."""
        unplaced, offset = {*counters.values()} - {SILENT}, self._window.base + stop + 1
        for shape in itertools.takewhile(lambda _: unplaced, reversed(shapes)):
            offset -= len(shape) + 1
            if (counter := counters.get(shape, SILENT)) in unplaced:
                counter.last = max(counter.last, offset)
                unplaced.remove(counter)

    def _count(self, start: int, shape: bytes, raw: bytes) -> bool:
        """Count a line whose shape alone does not settle it, if its numbers do or a reader can skim it."""
        if counter := self._settled.counter(shape, raw[-len(shape) :]):
            counter.count += 1
            counter.last = self._window.base + start
        else:
            for skim in self._loop.skims:
                if skim(start, raw):
                    break
            else:
                return False
        self._repeats += 1
        return True

    def _read_candidates(self, start: int, stop: int) -> None:
        window, settled = self._window, self._settled.shapes
        data, segment_at = window.data, window.segment_at
        resume = self._resume - window.base
        for offset in self._search(data, start, stop):
            if offset < resume:
                continue
            begin, resume, was_cut = segment_at(offset)
            raw = data[begin:resume]
            shape = shape_of(raw)
            if offset - begin > STAMP_CHARS and shape not in settled:
                trim = _without_short_bar if len(shape) <= _CACHED_SHAPE_BYTES else _without_bar
                shape = trim(shape, offset - begin)
            if counter := settled.get(shape):
                counter.count += 1
                counter.last = window.base + begin
                self._repeats += 1
            elif not self._count(begin, shape, raw):
                self._read_line(shape, begin, resume)
            if was_cut:
                self.cut_lines += 1
                resume -= LEAD_BYTES  # a message that the cut split is read again, whole
        self._resume = resume + window.base

    def _is_silent(self, message: Message) -> bool:
        is_ordinary = message.level in ("none", "info") and not message.source
        return is_ordinary and not self._prefilter.present(message.text.encode())

    def _read_line(self, shape: bytes, start: int, end: int) -> None:
        records = records_in(self._window, start, end)
        # A progress bar that a message is glued to says no more than one that stands alone.
        if len(records) > 1 and self._is_silent(records[0].message):
            del records[0]
        run = self._loop.run
        counters = [self._loop.read(record) for record in records]
        if self._loop.run is not run:
            self._settled.clear()
        if counters and all(counter is IGNORED for counter in counters[:-1]):
            self._settled.note(shape, self._window.data[end - len(shape) : end], counters[-1])


def scan(
    chunks: Chunks,
    origins: Origins | None,
    catalogue: Catalogue,
    log: Log,
    engine: Callable[[tuple[bytes, ...]], Prefilter] = build_prefilter,
    step: int = CHUNK_BYTES // 2,
    large_file: str | None = None,
) -> None:
    """Read the whole text into `log`. A second process helps to search the `large_file` that it comes from."""
    window, matcher = Window(origins), Matcher(catalogue, engine, LITERALS)
    loop = Loop(log, window, matcher)
    searching: contextlib.AbstractContextManager[Search] = contextlib.nullcontext(matcher.prefilter.starts)
    if large_file and not origins:
        from logtriage.ingest.search_ahead import search_ahead

        head, chunks = peek(chunks, SAMPLE_BYTES)
        searching = search_ahead(large_file, head, window, matcher.prefilter.starts, max(map(len, matcher.literals)))
    with searching as search:
        scanner = _Scanner(window, matcher, loop, search)
        for start, stop in window.slide(chunks, step):
            if not window.base + start:
                loop.run.first = window.position(0)
            scanner.read(start, stop)
    loop.close(window.base + len(window.data))
    log.timeouts = matcher.timeouts
    log.notes += [*window.notes(), *matcher.prefilter.notes]
    if scanner.cut_lines:
        log.notes.append(
            f"Lines longer than {RECORD_BYTES // KIB} KiB were read in {scanner.cut_lines:,} parts around known "
            "phrases; a message in one may be cut short or counted twice."
        )
