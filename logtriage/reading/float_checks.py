"""Reads XLA's float check, which reports every op that a NaN passes through. Only the first says where it arose."""

import itertools
import re
from collections.abc import Iterator, Sequence

from logtriage.ingest.records import Record
from logtriage.reading import messages
from logtriage.reading.reader import Reader
from logtriage.reading.tally import Count, Group
from logtriage.reading.tracebacks import Frame
from logtriage.rules.matcher import Match

_FRAME = re.compile(r"(.+?):(\d+)(?::\d+)? \[(.*)\]")
_STACK_LINES = 200


def _frames(report: Record) -> Iterator[Frame]:
    """From the record that follows the report, innermost first."""
    for details in itertools.islice(report.after(), 1):
        for line in details.body(_STACK_LINES):
            if frame := _FRAME.fullmatch(line.message.text):
                yield Frame(frame[1], f"{frame[1]}, line {frame[2]}, in {frame[3]}")


class FloatCheckReader(Reader):
    literals = ("Float check: found",)

    def read(self, record: Record, matches: Sequence[Match]) -> Count | None:
        if not matches:
            return None
        group = messages.add(self._run.tally, record, messages.known(matches[0]))
        if isinstance(group, Group) and group.count == 1:
            group.node = str(matches[0].fields.get("op", "")) or None
            group.frames = list(_frames(record))
        return group
