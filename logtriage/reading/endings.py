"""Notes how a run's process ended: from the lines of a shell or a scheduler, or from its exit status."""

import re
import signal
from collections.abc import Sequence

from logtriage._terms import Outcome
from logtriage.ingest.records import Record, records_in
from logtriage.reading.events import TEXT_CHARS, Event
from logtriage.reading.messages import add, known
from logtriage.reading.reader import Reader
from logtriage.reading.run import Ending, Run
from logtriage.reading.tally import Group
from logtriage.rules.catalogue import Catalogue
from logtriage.rules.matcher import Match
from logtriage.rules.schema import Rule, Value

_KEPT = 100
_CTRL_C = re.compile(r"(?:^|[\d\]] ?|/step ?)(?:\^C)+$")
# Room for a shell's prompt after it.
_LAST_BYTES = 200
# Python reports a signal as its negative, a shell as 128 more, and PBS as 256 more.
_SIGNALS: dict[int, Outcome] = {2: "interrupted", 9: "killed", 15: "killed"}
_OUTCOME_OF_CODE = {code: how for number, how in _SIGNALS.items() for code in (-number, 128 + number, 256 + number)}


def _outcome(rule: Rule, fields: dict[str, Value]) -> Outcome | None:
    if rule.ends and fields.get("signal") in ("SIGINT", "2"):
        return "interrupted"
    if rule.role == "exit-code" and isinstance(code := fields.get("code"), int):
        return _OUTCOME_OF_CODE.get(code, rule.ends)
    return rule.ends


class EndingReader(Reader):
    reads_everything = True

    def read(self, record: Record, matches: Sequence[Match]) -> None:
        # Not only the winner counts: a line about memory may also be the one that reports the kill.
        outcome = next((_outcome(rule, fields) for rule, fields, _ in matches if rule.ends), None)
        if outcome and len(self._run.endings) < _KEPT:
            self._run.endings.append(Ending(record.order, outcome))
        if outcome == "crashed" and matches[0].rule.follows_any_failure:
            group, above = add(self._run.tally, record, known(matches[0]), count=0), next(record.before(), None)
            if isinstance(group, Group) and not group.last_words and above and not above.message.indented:
                group.last_words = above.message.text[:TEXT_CHARS]

    def end_output(self, order: int) -> None:
        """^C is looked for only here: as a literal, two bytes would slow the search of every log by a third."""
        window, end = self._window, order - self._window.base
        floor = max(end - _LAST_BYTES, window.cell_span(max(0, end - 1))[0], self._run.start - window.base)
        if (found := window.data.rfind(b"^C", floor, end)) < 0:
            return
        rules = self._matcher.catalogue.with_role("ctrl-c")
        for record in records_in(window, *window.segment_at(found)[:2]):
            if rules and _CTRL_C.search(record.message.text):
                add(self._run.tally, record, known(Match(rules[0], {}, 0)))


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), str(number))


def add_exit_status(run: Run, status: int, catalogue: Catalogue) -> None:
    """`status` is negative for a signal, as `subprocess` gives it."""
    run.exit_status = status
    order = 2**62
    if not status:
        run.endings.append(Ending(order, "finished"))
        return
    name = signal_name(-status)
    fields: dict[str, Value] = {"signal": name} if status < 0 else {"code": status}
    rules = [rule for rule in catalogue.having("signal") if status < 0 and rule.signal == name]
    rules += catalogue.with_role("signal" if status < 0 else "exit-code")
    run.endings.append(Ending(order, (_outcome(rules[0], fields) if rules else None) or "unknown"))
    if rules:  # a rule of the user's may have taken its place
        event = Event(rule=rules[0].id, text="", position=run.last, fields=fields)
        if group := run.tally.group(event.rule, None, order, lambda: event, keep=True):
            group.add("", None, list)
