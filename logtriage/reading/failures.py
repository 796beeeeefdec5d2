"""Reads tracebacks, exceptions, fatal lines and other lines that report a failure, whether or not a rule knows why."""

import re
from collections.abc import Sequence

from logtriage._limits import CONTEXT_BYTES, RANKS_PER_GROUP
from logtriage.ingest.headers import EXCEPTION, TRACEBACK, Message
from logtriage.ingest.records import Record
from logtriage.reading import tracebacks
from logtriage.reading.events import TEXT_CHARS
from logtriage.reading.messages import Subject, add, known
from logtriage.reading.reader import READ_EACH, Reader
from logtriage.reading.tally import Count, Group
from logtriage.reading.wrapped import explain_failure, match_alone
from logtriage.rules import unknown
from logtriage.rules.matcher import Match

_HEADER = re.escape(TRACEBACK)
_WHOLE_TRACEBACK = re.compile(rf"{_HEADER}:\r?\n(?:  [^\n]*\n){{1,200}}{EXCEPTION.pattern}".encode())
_BEFORE_A_TRACEBACK = re.compile(rf"{EXCEPTION.pattern}: [ -~]*[!-9;-~]\r?\n{_HEADER}".encode())


class FailureReader(Reader):
    reads_everything = True
    literals = ("Execution of replica",)

    def __post_init__(self) -> None:
        self._last_exception: dict[str | None, tuple[int, Group | None]] = {}
        self._last_ignored = -CONTEXT_BYTES

    def read(self, record: Record, matches: Sequence[Match]) -> Count | None:
        message, match = record.message, matches[0] if matches else None
        if TRACEBACK in message.text:
            self._read_traceback(record)
            return READ_EACH
        if "Exception ignored" in message.text:
            self._last_ignored = record.order
            return READ_EACH
        if message.level in ("exception", "fatal"):
            return self._read_failure(record, match)
        if unknown.reports_failure(message) and not (match and match.rule.impact != "fatal"):
            subject = known(match) if match else Subject("unknown-error", unknown.template(message.text))
            group = add(self._run.tally, record, subject, raised=True)
            if isinstance(group, Group):
                group.caught = True
            return group
        return None

    def skim(self, start: int, raw: bytes) -> bool:
        """The header of a whole traceback; and an unknown exception, once there is no room for more."""
        data, tally = self._window.data, self._run.tally
        if self._last_exception and _WHOLE_TRACEBACK.match(data, start):
            return True
        left_out = tally.left_out.get("unknown-exception")
        if not left_out or self._window.base + start < self._last_ignored + CONTEXT_BYTES:
            return False
        if not _BEFORE_A_TRACEBACK.match(data, start):
            return False
        text = " ".join(raw.decode().split())
        is_known = self._matcher.matches(Message(text, "exception"))
        is_new = not is_known and ("unknown-exception", unknown.template(text)) not in tally
        left_out.count += is_new
        return is_new

    def _read_traceback(self, header: Record) -> None:
        rank = header.message.rank
        exception = tracebacks.ending(header)
        if exception is None:
            previous_order, previous = self._last_exception.get(rank, (-1, None))
            # The head of a chain already says what went wrong.
            if not (previous and tracebacks.is_chained(header, previous_order)):
                add(self._run.tally, header, Subject("traceback-cut-off", None), raised=True)
        elif exception.message.level != "exception":  # named like no other exception, so nothing else reads it as one
            self._read_failure(exception, match_alone(self._matcher, exception))

    def _read_failure(self, record: Record, match: Match | None) -> Count:
        message = record.message
        line, match = explain_failure(self._matcher, record, match)
        previous_order, previous = self._last_exception.get(message.rank, (-1, None))
        ignored = message.level != "fatal" and tracebacks.was_ignored(record, previous_order)
        rule = "unknown-error" if ignored else "unknown-fatal" if message.level == "fatal" else "unknown-exception"
        subject = known(match) if match else Subject(rule, unknown.template(line.message.text))
        read_in_its_own_turn = line is not record and (match or line.message.level == "exception")
        raised = not ignored and not (match and match.rule.covers_exception)
        is_last = TRACEBACK not in next(record.after(), record).message.text
        group = add(self._run.tally, line, subject, 0 if read_in_its_own_turn else 1, raised, is_last)
        if message.level != "fatal" and not message.indented and isinstance(group, Group):
            if previous and previous is not group and tracebacks.is_chained(record, previous_order):
                group.raised_after = previous
            if not group.is_full:
                logged = tracebacks.logged_with(record, previous_order)
                group.caught = bool(logged or (group.raised_after and group.raised_after.caught))
                group.last_words = group.last_words or logged[:TEXT_CHARS]
            if len(self._last_exception) >= RANKS_PER_GROUP:
                self._last_exception.clear()
            self._last_exception[message.rank] = record.order, group
        return group if line is record and raised and not tracebacks.is_wrapper(record) else READ_EACH
