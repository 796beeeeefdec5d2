"""Reads the current autotuner's verbose log, its crash report and its logs dump."""

import itertools
import re
from collections.abc import Sequence

from logtriage._limits import MIB
from logtriage.ingest.records import Record
from logtriage.reading import messages
from logtriage.reading.contests import Contest, Kernel, PrintedOp, Sample, Values
from logtriage.reading.reader import READ_EACH, Reader
from logtriage.reading.tally import Count
from logtriage.rules.matcher import Match

KEPT_CHARS = 32 * MIB
_CONTEST_CHARS = 1000
_OP_LINES = 2000
_REPORT_LINES = 16
_CONFIG_LINES = 80
_NAME_CHARS = 200
_OP = "Getting config for HLO: "
_NUMBER = r"[-+]?(?:nan|inf|\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
# The bracket after the second number shows that it is whole.
_SAMPLE = re.compile(
    rf"(?:\[([\d, ]{{0,200}})\] \()?linear index (\d{{1,18}})\)?: actual ({_NUMBER}), expected ({_NUMBER}) \("
)
_KERNEL = re.compile(r"\{(\w+) : (?:goo\.gle/\w+ )?(?:\w+ )?(.*?) ?WRONG RESULTS")


def _values(report: str) -> Values | None:
    samples = {
        int(offset): Sample(int(offset), tuple(map(int, re.findall(r"\d+", at))), float(actual), float(expected))
        for at, offset, actual, expected in reversed(_SAMPLE.findall(report))
    }
    leaf = re.search(r"leaf index \{(\d{1,4})\}", report)
    elements = re.search(r"Mismatch count: \d+ / (\d{1,18}) ", report)
    tolerance = re.search(rf"Relative tolerance: ({_NUMBER})", report)
    values = Values(
        leaf=int(leaf[1]) if leaf else 0,
        elements=int(elements[1]) if elements else None,
        tolerance=float(tolerance[1]) if tolerance else None,
        samples=tuple(samples[offset] for offset in sorted(samples)),
    )
    return values if samples else None


def _kernel_name(record: Record) -> str:
    if named := _KERNEL.match(record.message.text):
        return f"{named[1]} {named[2]}"[:_NAME_CHARS]
    if not record.message.text.startswith("message: "):
        return ""
    # The logs dump has the configuration above the message, a setting to a line.
    settings: list[str] = []
    for line in itertools.islice(record.before(), _CONFIG_LINES):
        text = line.message.text
        if text.startswith("backend: "):
            return f"{text.removeprefix('backend: ')} {{ {' '.join(settings[::-1])} }}"[:_NAME_CHARS]
        settings += [text] if ": " in text and not text.startswith("kind: ") else []
    return ""


class TuningReader(Reader):
    roles = frozenset({"tuning"})

    def __post_init__(self) -> None:
        # A thread prints one contest's results without a break, though other threads may come between.
        self._current: dict[tuple[str | None, str | None], Contest] = {}
        self._chars = 0

    def read(self, record: Record, matches: Sequence[Match]) -> Count:
        text, thread = record.message.text, (record.message.rank, record.message.thread)
        messages.add(self._run.tally, record, messages.known(matches[0]))
        if text.startswith(_OP):
            self._read_op(record)
        elif text.startswith(("Output clustering", "Successfully compiled", "type_url")):
            self._current.pop(thread, None)
            if not text.startswith("Successfully"):
                self._contest(record)
        elif text.startswith("hlo_text"):
            self._contest(record).op_name = text.partition("%")[2].partition(" ")[0]
            del self._current[thread]
        elif text.startswith("kind: "):
            # Why a candidate could not run is no error of the program's, unless it is a kernel's fault.
            self._run.claimed.update(why.order for why in record.body(1) if "Redzone" not in why.message.text)
        elif not matches[0].rule.calm:
            self._read_disagreement(record, has_crashed=matches[0].rule.impact == "fatal")
        elif "FAILED: " not in text:
            self._contest(record)
        return READ_EACH

    def _has_room(self, chars: int) -> bool:
        self._chars += chars
        self._run.tuning.left_out += self._chars > KEPT_CHARS
        return self._chars <= KEPT_CHARS

    def _contest(self, record: Record) -> Contest:
        thread = record.message.rank, record.message.thread
        if thread not in self._current:
            self._current[thread] = Contest(record.order, record.message.rank, record.position)
            if self._has_room(_CONTEST_CHARS):
                self._run.tuning.contests.append(self._current[thread])
        return self._current[thread]

    def _read_op(self, record: Record) -> None:
        lines, depth = [record.message.text.removeprefix(_OP)], 0
        for line in record.body(_OP_LINES if lines[0].endswith("calls=") else 0):
            text = line.message.text
            if text.startswith(("%", "ROOT ", "(", "}")):
                lines.append(text)
                depth += text.endswith("{") - text.startswith("}")
                if not depth:
                    break
        if self._has_room(_CONTEST_CHARS + sum(map(len, lines))):
            self._run.tuning.ops.append(PrintedOp(record.order, record.message.rank, lines))

    def _read_disagreement(self, record: Record, has_crashed: bool) -> None:
        contest = self._contest(record)
        contest.has_disagreement = True
        contest.has_crashed |= has_crashed
        below = (line.message.text for line in record.body(_REPORT_LINES))
        # Without headers, the next kernel's report follows at once.
        own = itertools.takewhile(lambda text: "Output disagrees" not in text and "WRONG RESULTS" not in text, below)
        values = _values(" ".join([record.message.text, *own]))
        if values and self._has_room(_NAME_CHARS + _CONTEST_CHARS * (values not in contest.reports)):
            contest.reports.setdefault(values, []).append(Kernel(_kernel_name(record), record.position))
