"""Groups the messages that stand alone: those with a rule, and unknown errors and warnings."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from logtriage import _limits
from logtriage.ingest.headers import LONE_WARNING, Message
from logtriage.ingest.records import Record
from logtriage.reading import tracebacks
from logtriage.reading.events import TEXT_CHARS, Event, describe
from logtriage.reading.reader import IGNORED, READ_EACH, Reader
from logtriage.reading.tally import UNKNOWN_WARNING, Count, Tally
from logtriage.rules import unknown
from logtriage.rules.matcher import Match
from logtriage.rules.schema import fill

# An error's context is looked up until it is found, but not for every copy in a flood.
_CONTEXT_LOOKUPS = 12


class Subject(NamedTuple):
    """Which group a message belongs to."""

    rule: str
    key: Hashable
    match: Match | None = None

    @property
    def is_problem(self) -> bool:
        return not self.match.rule.calm if self.match else self.rule != UNKNOWN_WARNING

    @property
    def room(self) -> int:
        if self.match:
            return _limits.GROUPS_PER_RULE
        return _limits.UNKNOWN_ERROR_GROUPS if self.is_problem else _limits.UNKNOWN_WARNING_GROUPS


def known(match: Match) -> Subject:
    rule = match.rule
    if rule.calm or rule.role in ("difference", "platform"):
        return Subject(rule.id, None, match)
    return Subject(rule.id, repr(sorted(match.fields.items())) if rule.role else fill(rule.title, match.fields), match)


def subject_of(message: Message, match: Match | None) -> Subject | None:
    if match:
        return known(match)
    if unknown.is_error(message) or unknown.reports_failure(message):
        return Subject("unknown-error", unknown.template(message.text))
    if message.level == "warning":
        return Subject(UNKNOWN_WARNING, unknown.template(message.text))
    return None


def add(
    tally: Tally, record: Record, subject: Subject, count: int = 1, raised: bool = False, is_last: bool = True
) -> Count:
    message, match = record.message, subject.match
    is_fatal = raised or bool(match and match.rule.impact == "fatal")

    def event() -> Event:
        described = describe(record, subject.rule, match.fields if match else {})
        return Event(**described, continuation=record.continuation() if subject.is_problem else "")

    group = tally.group(subject.rule, subject.key, record.order, event, is_fatal and is_last, subject.room)
    if group is None:
        overflow = tally.overflow(subject.rule)
        overflow.count += count
        return overflow
    group.add(message.text[:TEXT_CHARS], message.rank, lambda: [record.position], count)
    group.raised |= raised
    if subject.is_problem and group.lookups[raised] < _CONTEXT_LOOKUPS:
        group.lookups[raised] += 1
        if not group.node:
            group.node, group.node_text = tracebacks.graph_context(record)
        if is_fatal and all(frame.is_library for frame in group.frames):
            group.frames = tracebacks.frames(record) or group.frames
    return group


class MessageReader(Reader):
    reads_everything = True

    def read(self, record: Record, matches: Sequence[Match]) -> Count:
        message = record.message
        if not message.text and message.level in ("warning", "error"):
            self._read_bare_header(record)
            return READ_EACH
        subject = subject_of(message, matches[0] if matches else None)
        return add(self._run.tally, record, subject) if subject else IGNORED

    def skim(self, start: int, raw: bytes) -> bool:
        """An unknown warning, once there is no room for more."""
        left_out = self._run.tally.left_out.get(UNKNOWN_WARNING)
        if left_out and LONE_WARNING.match(raw) and self._matcher.holds_only_a_header(raw):
            left_out.count += 1
            return True
        return False

    def _read_bare_header(self, header: Record) -> None:
        """Its text starts on the next line. A known text is read in its own turn; an unknown one takes this level."""
        lines = list(header.body(3))
        if lines and not any(self._matcher.matches(line.message, line.continuation) for line in lines):
            header.message = header.message._replace(text=lines[0].message.text)
            if subject := subject_of(header.message, None):
                add(self._run.tally, header, subject)
