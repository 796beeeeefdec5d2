"""The one loop: each record goes to the readers of the current run, until one takes it."""

from collections.abc import Hashable

from logtriage._limits import RUNS
from logtriage.ingest.headers import PROGRESS, TRACEBACK, parse_line
from logtriage.ingest.records import Record
from logtriage.ingest.window import Position, Window
from logtriage.reading import tracebacks
from logtriage.reading.blocks import BlockReader
from logtriage.reading.boundaries import Boundary, first_line_of_start
from logtriage.reading.endings import EndingReader
from logtriage.reading.facts import FactReader
from logtriage.reading.failures import FailureReader
from logtriage.reading.float_checks import FloatCheckReader
from logtriage.reading.messages import MessageReader, subject_of
from logtriage.reading.progress import ProgressReader
from logtriage.reading.reader import IGNORED, READ_EACH, Reader
from logtriage.reading.run import Log, Run
from logtriage.reading.tally import Count
from logtriage.reading.ticket.reader import TicketReader
from logtriage.reading.tuning import TuningReader
from logtriage.reading.wrapped import match_rejoined
from logtriage.rules.matcher import Matcher
from logtriage.rules.unknown import template

READERS: tuple[type[Reader], ...] = (
    FactReader,
    EndingReader,
    BlockReader,
    TuningReader,
    FloatCheckReader,
    ProgressReader,
    FailureReader,
    MessageReader,
    TicketReader,
)
LITERALS = tuple(literal for reader in READERS for literal in reader.literals)
_TOO_MANY_RUNS = f"Only {RUNS} runs are told apart: the last of them stands for all later ones."


class Loop:
    def __init__(self, log: Log, window: Window, matcher: Matcher) -> None:
        self._log = log
        self._window = window
        self._matcher = matcher
        self._open(Run(1))

    def _open(self, run: Run) -> None:
        self.run = run
        self._log.runs.append(run)
        self._readers = [reader(run, self._window, self._matcher) for reader in READERS]
        self._samplers = [reader for reader in self._readers if type(reader).advance is not Reader.advance]
        self.skims = [reader.skim for reader in self._readers[::-1] if type(reader).skim is not Reader.skim]
        self._boundary = Boundary(run)

    def advance(self, order: int) -> None:
        for reader in self._samplers:
            reader.advance(order)

    def end_cell(self, order: int) -> bool:
        """Whether the next cell of this notebook ran in another kernel, and so starts a run."""
        window, offset = self._window, order - self._window.base
        if window.kernel(offset) != window.kernel(offset - 1):
            self._split_at(order, window.position(offset))
            return True
        for reader in self._readers:
            reader.end_output(order)
        return False

    def close(self, order: int) -> None:
        for reader in self._readers:
            reader.end_output(order)
            reader.close(order)
        if self._window.data:
            self.run.last = self._window.position(max(0, order - self._window.base - 1))
        self._log.is_recognised |= bool(
            self.run.fits or self.run.tally.groups or (self.run.ticket and self.run.ticket.can_be_answered)
        )

    def read(self, record: Record) -> Count:
        """Take in a record. Returns what counted it: a repeat may be counted there, unless it is `READ_EACH`."""
        message = record.message
        self.advance(record.order)
        self._log.has_cpp_lines = self._log.has_cpp_lines or (message.source or "").endswith(".cc")
        if record.order in self.run.claimed:
            return READ_EACH  # a copy of it may stand alone
        if tracebacks.is_source_code(record):
            return IGNORED
        matches = self._matcher.matches(message, record.continuation)
        if better := match_rejoined(self._matcher, record, matches[0] if matches else None):
            matches = [better, *matches]
        if not self._log.is_recognised:
            is_logged = message.level != "none" or message.has_header or TRACEBACK in message.text
            self._log.is_recognised = bool(is_logged or matches or PROGRESS.match(message.text))
        if self._boundary.is_crossed_by(record, matches):
            first = first_line_of_start(record, self._matcher)
            self._split_at(first.order, first.position)
            self._boundary.is_crossed_by(record, matches)
        role, holds = matches[0].rule.role if matches else None, message.text.__contains__
        for reader in self._readers:
            is_offered = reader.reads_everything or role in reader.roles or any(map(holds, reader.literals))
            if is_offered and (counted := reader.read(record, matches)):
                return READ_EACH if matches and matches[0].rule.startup else counted
        return IGNORED

    def _split_at(self, order: int, position: Position) -> None:
        if position == self.run.first:
            return
        if len(self._log.runs) < RUNS:
            self.close(order)
            self._open(Run(len(self._log.runs) + 1, order, position))
        else:
            self._log.notes[:] = dict.fromkeys([*self._log.notes, _TOO_MANY_RUNS])

    def meaning(self, raw: bytes) -> Hashable:
        """What decides where a line's last message is counted, as far as the line alone shows."""
        for message in parse_line(raw)[-1:]:
            match = next(iter(self._matcher.matches(message)), None)
            subject = subject_of(message, match)
            if message.level in ("exception", "fatal") and not match:
                return message.rank, template(message.text)
            names_ranks = subject and subject.is_problem and not (match and match.rule.role == "difference")
            return message.rank if names_ranks else None, subject and subject[:2]
        return None
