"""Notes what known messages say about the set-up."""

from collections.abc import Sequence

from logtriage.ingest.records import Record
from logtriage.reading.reader import Reader
from logtriage.reading.run import Statement
from logtriage.rules.matcher import Match
from logtriage.rules.schema import can_fill, fill

_KEPT = 500


class FactReader(Reader):
    reads_everything = True

    def read(self, record: Record, matches: Sequence[Match]) -> None:
        run, message = self._run, record.message
        for rule, fields, _ in matches:
            for fact, template in rule.environment.items():
                if can_fill(template, fields) and len(run.statements) < _KEPT:
                    run.statements[Statement(fact, fill(template, fields), message.source_path)] = None
            if message.source_line and len(run.source_paths) + len(run.source_lines) < _KEPT:
                run.source_paths.add(message.source_path.replace("\\", "/"))
                # Of the platform's lines, only the device's has its number on record.
                if rule.role and (rule.role != "platform" or "gpu" in fields):
                    run.source_lines.add((rule.role, message.source_line))
