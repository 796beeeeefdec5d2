"""A finding while it is being worked out, and what every analyser may know about its run."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from logtriage._limits import LINES_PER_GROUP
from logtriage._terms import Confidence, Impact, Verdict
from logtriage.analysis.facts import Facts
from logtriage.analysis.options import Options
from logtriage.analysis.situations import situation_of
from logtriage.ingest.window import Position
from logtriage.model.replay import Op, Replay
from logtriage.model.report import Consequence, Finding, Snippet, Table
from logtriage.model.runs import Curve
from logtriage.reading.run import Run
from logtriage.reading.tally import Group
from logtriage.rules.catalogue import Catalogue
from logtriage.rules.roles import Role
from logtriage.rules.schema import Rule, Value, fill


@dataclass(frozen=True)
class Context:
    run: Run
    facts: Facts
    catalogue: Catalogue
    options: Options
    # These two belong to the whole log: its notes, and the work done so far, which limits are set against.
    notes: list[str]
    spent: Counter[str]
    # The loss went to NaN, ran away or stalled. Known to every analyser but the one that finds it out.
    failed_to_learn: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Case:
    """Changed only by `dataclasses.replace`. The fields that `Finding` also has mean the same."""

    group: Group
    # None for a message that no rule knows.
    rule: Rule | None = None
    verdict: Verdict
    impact: Impact
    confidence: Confidence
    title: str
    count: int
    positions: Sequence[Position]
    ranks: frozenset[str | None]
    runs: Sequence[int] = ()
    survived: bool = False
    evidence: Sequence[str] = ()
    table: Table | None = None
    explanation: str = ""
    advice: Sequence[str] = ()
    snippets: Sequence[Snippet] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    missing: Sequence[str] = ()
    excerpt: Sequence[str] = ()
    fields: Mapping[str, Value] = field(default_factory=dict)
    node: str | None = None
    frame: str | None = None
    consequences: Sequence[Consequence] = ()
    mechanism: str | None = None
    op: Op | None = None
    replay: Replay | None = None
    curve: Curve | None = None
    sources: Sequence[str] = ()
    # The rules whose findings fold under this one.
    explains: Sequence[str] = ()
    # What tells it from its rule's findings in other runs, where the title says too much.
    identity: Hashable = None

    @property
    def id(self) -> str:
        return self.group.event.rule

    @property
    def role(self) -> Role | None:
        return self.rule.role if self.rule else None

    def including(self, *copies: "Case", count: bool = True) -> "Case":
        """With other sightings of the same fault."""
        cases, is_fatal = (self, *copies), any(copy.impact == "fatal" for copy in copies)
        return replace(
            self,
            count=self.count + count * sum(copy.count for copy in copies),
            impact="fatal" if is_fatal else self.impact,
            survived=self.survived and not is_fatal,
            positions=[position for case in cases for position in case.positions][: 2 * LINES_PER_GROUP],
            ranks=frozenset(rank for case in cases for rank in case.ranks),
            runs=sorted({run for case in cases for run in case.runs}),
            node=next((case.node for case in cases if case.node), None),
            frame=next((case.frame for case in cases if case.frame), None),
            consequences=[consequence for case in cases for consequence in case.consequences],
        )

    def finding(self) -> Finding:
        places = sorted(set(self.positions), key=lambda position: (position.cell or 0, position.line))
        stored = {
            "rule": self.id,
            "lines": [place.line for place in places],
            "cells": [place.cell for place in places if place.cell is not None],
            "ranks": sorted(filter(None, self.ranks), key=lambda rank: (len(rank), rank)),
            "fields": {name: _storable(value) for name, value in self.fields.items()},
        }
        return Finding.model_validate({k: v for k, v in vars(self).items() if k in Finding.model_fields} | stored)


def _storable(value: Value) -> Value:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def merge_alike(cases: Iterable[Case], key: Callable[[Case], Hashable]) -> list[Case]:
    """The first case of each key, with the later ones included."""
    alike: dict[Hashable, list[Case]] = {}
    for case in cases:
        alike.setdefault(key(case), []).append(case)
    return [first.including(*later) if later else first for first, *later in alike.values()]


def bare_case(group: Group, verdict: Verdict, impact: Impact, confidence: Confidence, title: str) -> Case:
    """What a case takes from the log itself."""
    return Case(
        group=group,
        verdict=verdict,
        impact="fatal" if group.raised else impact,
        confidence=confidence,
        title=title,
        count=max(1, group.count),
        positions=group.positions,
        ranks=frozenset(group.ranks),
        evidence=[f"The line before it: {group.last_words}"] if group.last_words else [],
        excerpt=group.examples,
        fields=group.event.fields,
        node=group.node,
        frame=next((frame.text for frame in group.frames if not frame.is_library), None),
    )


def open_case(group: Group, context: Context) -> Case:
    """The finding that the pattern file alone gives."""
    written, fields = context.catalogue[group.event.rule], group.event.fields
    rule = written.applied_to(situation_of(group, context.facts))
    # A variant that finds a message harmless was not written about a crash.
    if group.raised and rule.calm and not written.calm:
        rule = written
    return replace(
        bare_case(group, rule.verdict, rule.impact, rule.confidence, fill(rule.title, fields)),
        rule=rule,
        explanation=fill(rule.explanation, fields),
        advice=[fill(step, fields) for step in rule.advice],
        snippets=[Snippet(**dict(rule.snippet))] if rule.snippet else [],
        settings=rule.settings,
        sources=rule.sources,
        explains=rule.explains,
    )
