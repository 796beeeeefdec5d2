"""Findings for what no rule knows. The unknown is never counted as harmless."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

from logtriage._limits import REGEX_SECONDS, REGEX_TIMEOUTS
from logtriage._terms import Impact, shorten
from logtriage.analysis.case import Case, Context, bare_case
from logtriage.analysis.situations import situation_of
from logtriage.model.report import Finding, Unrecognized
from logtriage.reading.run import Log, Run
from logtriage.reading.tally import UNKNOWN_WARNING, Group
from logtriage.rules.catalogue import Catalogue, engine_rule
from logtriage.rules.conditions import Situation
from logtriage.rules.roles import AutotunerRole
from logtriage.rules.schema import EngineRule, Step, Value, fill
from logtriage.rules.unknown import template

_TITLE_CHARS = 110


def _texts(rule: EngineRule, situation: Situation, house: Iterable[Step] = (), /, **fields: Value) -> dict[str, Any]:
    """The parts of a finding that an engine rule gives."""
    advice = [fill(step.text, fields) for step in (*house, *rule.steps) if step.applies(situation)]
    return {
        "title": fill(rule.title, fields),
        "explanation": fill(rule.explanation, fields),
        "advice": advice,
        "missing": rule.missing,
    }


def unknown_case(group: Group, context: Context) -> Case:
    rule = engine_rule(group.event.rule)
    start = shorten(group.event.text or "(no text)", _TITLE_CHARS)
    texts = _texts(rule, situation_of(group, context.facts), text=start)
    case = replace(bare_case(group, "undetermined", rule.impact, "unsure", ""), **texts)
    if case.id == "unknown-error" and group.raised:
        return replace(case, explanation="No rule knows this error, so its cause is not judged. It reports a failure.")
    return replace(case, excerpt=[]) if case.id == "traceback-cut-off" else case


def unrecognized(runs: list[Run]) -> list[Unrecognized]:
    alike: dict[str, list[Group]] = {}
    for group in (group for run in runs for group in run.tally.groups if group.event.rule == UNKNOWN_WARNING):
        alike.setdefault(template(group.event.text), []).append(group)
    warnings = [
        Unrecognized(
            text=first.event.text,
            count=first.count + sum(group.count for group in later),
            lines=[position.line for position in first.positions[:3]],
            cells=[position.cell for position in first.positions[:3] if position.cell is not None],
        )
        for first, *later in alike.values()
    ]
    return sorted(warnings, key=lambda warning: -warning.count)


def _left_out(runs: list[Run]) -> Counter[str]:
    return sum((Counter({rule: one.count for rule, one in run.tally.left_out.items()}) for run in runs), Counter())


def open_question(
    rule: str, title: str, explanation: str, advice: str, impact: Impact = "unknown", count: int = 1
) -> Finding:
    return Finding(
        rule=rule,
        verdict="undetermined",
        impact=impact,
        confidence="unsure",
        title=title,
        count=count,
        explanation=explanation,
        advice=[advice],
    )


def _gap(rule_id: str, catalogue: Catalogue, count: int = 1, **fields: Value) -> Finding:
    texts = _texts(engine_rule(rule_id), Situation(), catalogue.house_advice.get(rule_id, ()), **fields)
    return Finding(rule=rule_id, verdict="undetermined", impact="unknown", confidence="unsure", count=count, **texts)


def gaps(log: Log, runs: list[Run], catalogue: Catalogue) -> list[Finding]:
    """Findings for what could not be read at all."""
    findings = [
        _gap("rule-timeout", catalogue, count, rule=rule, seconds=f"{REGEX_SECONDS:g}", limit=REGEX_TIMEOUTS)
        for rule, count in log.timeouts.items()
    ]
    findings += [
        open_question(
            rule,
            "More autotuner mismatches than were kept",
            "These are past the limit on distinct mismatches, and were counted but not judged.",
            "Split the log, and read each part.",
            count=count,
        )
        for rule, count in _left_out(runs).items()
        if rule in catalogue and catalogue[rule].role in set(get_args(AutotunerRole)) - {"difference"}
    ]
    return findings if log.is_recognised else [*findings, _gap("no-log", catalogue)]


def left_out_notes(runs: list[Run], catalogue: Catalogue) -> list[str]:
    def kind(rule: str) -> str:
        if rule in catalogue and catalogue[rule].role == "difference":
            return "`Difference at` lines that no message followed"
        return "unknown warnings" if rule == UNKNOWN_WARNING else f"messages of the rule {rule}"

    return [
        f"{count:,} more {kind(rule)} were counted but not kept: the limit on distinct groups was reached."
        for rule, count in _left_out(runs).items()
    ]
