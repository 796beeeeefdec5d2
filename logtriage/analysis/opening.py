"""The first and last step of judging a run: a case for each group of messages, and the house's advice on top."""

from collections.abc import Iterator
from dataclasses import replace

from logtriage.analysis.case import Case, Context, open_case
from logtriage.analysis.situations import situation_of
from logtriage.analysis.unknowns import unknown_case
from logtriage.reading.tally import UNKNOWN_WARNING, Group
from logtriage.rules.schema import Rule, fill


def _fitting_rule(group: Group, context: Context, refiners: list[Rule]) -> str | None:
    """The rule that explains this message in this run. None if the message then says nothing."""
    rule_id, situation = group.event.rule, situation_of(group, context.facts)
    if rule_id in context.catalogue and not (rule := context.catalogue[rule_id]).applies(situation):
        if not group.raised and rule.impact != "fatal":
            return None
        rule_id = "unknown-exception" if group.raised else "unknown-error"
    return next((rule.id for rule in refiners if rule_id in rule.refines and rule.applies(situation)), rule_id)


def open_cases(context: Context) -> Iterator[Case]:
    groups = [group for group in context.run.tally.groups if group.event.rule != UNKNOWN_WARNING]
    refiners = context.catalogue.having("refines") if any(group.raised for group in groups) else []
    for group in groups:
        if rule_id := _fitting_rule(group, context, refiners if group.raised else []):
            if rule_id != group.event.rule:
                # In place, since chained exceptions refer to each other's groups.
                group.event = replace(group.event, rule=rule_id)
            yield open_case(group, context) if rule_id in context.catalogue else unknown_case(group, context)


def with_house_advice(case: Case, context: Context) -> Case:
    """Comes last, since an analyser may replace a rule's advice."""
    steps = context.catalogue.house_advice.get(case.id, ())
    added = [fill(step.text, case.fields) for step in steps if step.applies(situation_of(case.group, context.facts))]
    return replace(case, advice=[*added, *case.advice]) if added else case
