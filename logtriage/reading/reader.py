"""What every reader is to the loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from logtriage.ingest.records import Record
from logtriage.ingest.window import Window
from logtriage.reading.run import Run
from logtriage.reading.tally import Count
from logtriage.rules.matcher import Match, Matcher
from logtriage.rules.roles import Role

# What a reader returns for a line that says nothing, and for one whose repeats must each be read.
IGNORED = Count()
READ_EACH = Count()


@dataclass
class Reader:
    """Reads one concern of one run."""

    # It is offered the records that a rule with one of these roles wins, and those that hold one of these literals.
    roles: ClassVar[frozenset[Role]] = frozenset()
    literals: ClassVar[tuple[str, ...]] = ()
    reads_everything: ClassVar[bool] = False

    _run: Run
    _window: Window
    _matcher: Matcher

    def __post_init__(self) -> None:
        """Set up what it remembers from one record to the next."""

    def read(self, record: Record, matches: Sequence[Match]) -> Count | None:
        """None passes the record on. Otherwise, what counted it: a repeat of it may be counted there unread."""
        return None

    def skim(self, start: int, raw: bytes) -> bool:
        """In a flood, count this line of the window without parsing it, exactly as `read` would. False if unsure."""
        return False

    def advance(self, order: int) -> None:
        """The scan has come this far. For a reader that samples the window's text instead of waiting for records."""

    def end_output(self, order: int) -> None:
        """A notebook cell's output ends here, or the run's."""

    def close(self, order: int) -> None:
        """The run ends here."""
