"""Judges mismatches whose op the log lacks and `--hlo` supplies."""

import functools
from dataclasses import replace

from logtriage.analysis.autotuner.matmul_conclusion import conclude, other_ops
from logtriage.analysis.autotuner.records import event_of
from logtriage.analysis.autotuner.values import is_false_alarm
from logtriage.analysis.case import Case, Context
from logtriage.analysis.tuning.checks import REFERENCE
from logtriage.analysis.tuning.findings import with_rerun
from logtriage.analysis.tuning.older import Identified, identify
from logtriage.analysis.tuning.wording import op_of
from logtriage.numerics.fusion import library_calls
from logtriage.numerics.geometry import is_fully_printed
from logtriage.numerics.hlo import NotReplayableError, parse_algorithms, parse_op
from logtriage.reading.events import Mismatch

_FROM_THE_DUMP = "XLA does not print the op. This one, from the HLO dump, gives the logged values."


def _lacks_its_op(event: Mismatch) -> bool:
    try:
        return not is_fully_printed(parse_op(event.op))
    except NotReplayableError:
        return not is_false_alarm(event)


def _completed(case: Case, found: Identified) -> Case:
    """As if the log had printed the whole convolution."""
    algorithms = parse_algorithms(event_of(case).op)
    text = library_calls.convolution_text(found.rerun.op) + (" for {} vs {}".format(*algorithms) if algorithms else "")
    event = replace(event_of(case), tuner="conv", op=text)
    return replace(case, group=replace(case.group, event=event), frame=found.source_line)


def _finding(alike: list[tuple[Case, Identified]], trusts_references: bool, context: Context) -> Case:
    lead = min((found for _, found in alike), key=lambda found: found.rerun.worst.confidence != "proven")
    case = with_rerun(functools.reduce(Case.including, [case for case, _ in alike]), lead.rerun)
    others = list({found.rerun.op: found for _, found in alike if found.rerun.op is not lead.rerun.op}.values())
    names = [" at ".join(filter(None, [op_of(one.rerun).description, one.source_line])) for one in others]
    case = replace(
        case,
        replay=case.replay and case.replay.model_copy(update={"other_ops": [op_of(one.rerun) for one in others]}),
        evidence=[_FROM_THE_DUMP, *other_ops(names), *case.evidence],
        explanation=lead.rerun.worst.reproduction,
        node=lead.rerun.op.name,
        frame=lead.source_line,
    )
    return conclude(case, event_of(case).tuner, lead.rerun.worst.fault, trusts_references, False, context)


def judge_with_dump(cases: list[Case], context: Context) -> tuple[list[Case], list[Case]]:
    """The findings for matrix multiplications, one for each cause; and the cases that are still to be judged."""
    causes: dict[object, list[tuple[Case, Identified]]] = {}
    left: list[Case] = []
    for case in cases:
        found = identify(event_of(case), context) if _lacks_its_op(event_of(case)) else None
        if found and not library_calls.is_convolution(found.rerun.op):
            check, tuner = found.rerun.worst, event_of(case).tuner
            causes.setdefault((tuner, check.verdict, check.wrong, check.mechanism), []).append((case, found))
        else:
            left.append(_completed(case, found) if found else case)
    trusts_references = not any(event_of(case).differences and event_of(case).tuner != "conv" for case in left) and all(
        alike[0][1].rerun.worst.wrong != REFERENCE for alike in causes.values()
    )
    return [_finding(alike, trusts_references, context) for alike in causes.values()], left
