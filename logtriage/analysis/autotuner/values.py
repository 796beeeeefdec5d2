"""Judges a mismatch that cannot be rerun, as far as its values allow."""

import statistics
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logtriage.analysis.autotuner import matmul_remedies
from logtriage.analysis.autotuner.describe import number
from logtriage.analysis.autotuner.remedies import DOCTOR, SETTLE
from logtriage.analysis.autotuner.traits import has, may_have
from logtriage.analysis.case import Case, Context
from logtriage.model.report import Table
from logtriage.numerics.formats import FORMATS, Floats, lies_on_grid
from logtriage.numerics.mechanisms import POINTS_TO_FIT, Mechanism
from logtriage.numerics.operands import PERIOD
from logtriage.numerics.precision import NUMPY_NAMES
from logtriage.reading.events import Mismatch, Tuner

_SUBJECTS: dict[Tuner, str] = {
    "conv": "Two cuDNN convolution algorithms",
    "gemm": "Two matrix multiplication algorithms",
    "triton": "A Triton matrix multiplication and its reference",
    "unknown": "Two GPU algorithms",
}
_FATES: dict[Tuner, str] = {
    "conv": "XLA may still use either algorithm.",
    "gemm": "XLA may still use either algorithm.",
    "triton": "XLA discards a Triton candidate that mismatches, so this run is unharmed if the reference is right, "
    "which is unchecked.",
    "unknown": "Whether XLA may still use the candidate depends on the message that is missing.",
}


class _Symptom(NamedTuple):
    """Something that rounding cannot do."""

    side: int
    mechanism: Mechanism
    what: str


def _symptom(first: Floats, second: Floats) -> _Symptom | None:
    for side, (values, other) in enumerate(((first, second), (second, first))):
        if not np.all(np.isfinite(other)):
            continue
        near_overflow = np.abs(other).max() > FORMATS["f16"].largest / 4
        if not np.all(np.isfinite(values)) and not near_overflow:
            return _Symptom(side, "non_finite", "NaN or infinity")
        if np.mean(values == 0) > 0.5 and np.all(other != 0):
            return _Symptom(side, "unwritten", "zeros")
    return None


def _leaning(first: Floats, second: Floats) -> str:
    if not np.all(np.isfinite(first) & np.isfinite(second)):
        return "It leans to overflow: a value that is not finite stands beside very large ones."
    gaps = np.abs(first / 2 - second / 2) / np.maximum(np.maximum(np.abs(first), np.abs(second)) / 2, 1e-300)
    size = f"The values differ by {' to '.join(dict.fromkeys(f'{gap:.0%}' for gap in (gaps.min(), gaps.max())))}."
    both = np.concatenate([first, second])
    if len(first) < POINTS_TO_FIT:
        return f"{size} They are too few to lean either way."
    if np.all(np.abs(gaps - 0.5) < 0.003):
        return f"{size} It leans to a bug: one side is twice the other throughout, as if a sum were added twice."
    if statistics.median(gaps) > 0.6 and gaps.std() > 0.1:  # np.median would import numpy.ma
        return f"{size} It leans to a bug: one side looks unrelated to the other."
    if grid := next((name for name in ("bf16", "f16") if lies_on_grid(both, FORMATS[name])), None):
        return f"{size} It leans to precision loss: they are {NUMPY_NAMES[grid]} numbers, in which long sums drift."
    if both.min() < 0 < both.max():
        return f"{size} It leans to precision loss: they have both signs, and cancellation magnifies rounding."
    if np.abs(both).min() > 1e6 and gaps.std() < 0.01:
        return f"{size} It leans to precision loss: a float32 running sum stalls evenly like this in the millions."
    return f"{size} It leans to a bug: float32 sums of this size do not round that far apart."


def is_false_alarm(event: Mismatch) -> bool:
    """Two BLAS algorithms that agree for exactly the table's length show where the filling stopped."""
    return event.tuner in ("gemm", "unknown") and bool(event.differences) and event.differences[0].index == PERIOD


def _without_values(case: Case, tuner: Tuner, context: Context) -> Case:
    case = replace(
        case,
        title=f"{_SUBJECTS[tuner]} disagree, and the log lacks their values",
        explanation=f"Without the values, rounding cannot be told from a bug. {_FATES[tuner]}",
    )
    if tuner == "triton" and (remedy := matmul_remedies.for_missing_values(context.facts)):
        return replace(case, advice=remedy.advice, settings=remedy.settings)
    return replace(case, missing=["the `Difference at` lines just before the mismatch message"])


def _by_values(case: Case, event: Mismatch) -> Case:
    tuner, subject = event.tuner, _SUBJECTS[event.tuner]
    first = np.array([difference.first for difference in event.differences])
    second = np.array([difference.second for difference in event.differences])
    columns = ["candidate", "reference"] if tuner in ("gemm", "triton") else ["first", "second"]
    rows = [[str(one.index), number(one.first), number(one.second)] for one in event.differences]
    case = replace(case, table=Table(columns=["index", *columns], rows=rows))
    symptom = _symptom(first, second)
    if not symptom:
        explanation = f"{_leaning(first, second)} That is no proof. {_FATES[tuner]}"
        return replace(case, title=f"{subject} disagree, and the op cannot be rerun", explanation=explanation)
    culprit = columns[symptom.side] + ("" if tuner in ("gemm", "triton") else " algorithm")
    may_be_discarded = tuner == "unknown" or (tuner, culprit) == ("triton", "candidate")
    fate = "XLA rejects the kernels that differ from it." if culprit == "reference" else _FATES[tuner]
    return replace(
        case,
        verdict="real_bug",
        impact="unknown" if may_be_discarded else "results_at_risk",
        confidence="likely",
        mechanism=symptom.mechanism,
        title=f"{subject} disagree: the {culprit} gives {symptom.what}",
        explanation=f"Rounding does not turn ordinary values into {symptom.what}. {fate}",
    )


def _with_false_alarms(case: Case, event: Mismatch, context: Context) -> Case:
    """Some releases compare memory that they never filled, which can hold anything."""
    facts, unproven = context.facts, replace(case, verdict="undetermined", impact="unknown", confidence="unsure")
    upgrade = "On ROCm, upgrade to jaxlib 0.4.35 or later and see whether it is still logged."
    if is_false_alarm(event):
        return replace(
            case,
            verdict="environment",
            impact="none",
            confidence="likely",
            mechanism=None,
            title="A false alarm: XLA compared part of a buffer that it had not filled",
            explanation=f"The algorithms agree on the first {PERIOD} elements, the length of XLA's table of inputs. "
            "ROCm builds refilled a buffer only that far, until XLA commit b54cac1928.",
            advice=[upgrade],
        )
    if event.tuner == "unknown" and may_have(facts, "bare_differences"):
        warning = (
            "jaxlib 0.7.2 prints such lines with no message, from inputs that it never filled: they prove nothing."
        )
        advice = ["If this is jaxlib 0.7.2, upgrade to 0.9.0 or later, which fills its inputs.", DOCTOR]
        missing = [f"unless this is jaxlib 0.7.2, {text}" for text in case.missing]
        missing = [] if has(facts, "bare_differences") else missing
        title = f"{_SUBJECTS['unknown']} disagree, perhaps on inputs that were never filled"
        return replace(unproven, title=title, explanation=warning, advice=advice, missing=missing, mechanism=None)
    if not may_have(facts, "rocm_false_alarms") or facts.backend not in (None, "ROCm"):
        return case
    warning = "On ROCm, jaxlib 0.4.27 to 0.4.34 raises false mismatches, and this log fits one of those releases."
    case = unproven if facts.backend == "ROCm" or event.tuner == "gemm" else case
    return replace(case, explanation=f"{case.explanation} {warning}", advice=[upgrade, *case.advice])


def judge_values(case: Case, event: Mismatch, context: Context) -> Case:
    tuner = event.tuner
    advice = [SETTLE, DOCTOR] if tuner == "conv" else matmul_remedies.for_unknown_op(tuner, context.facts).advice
    missing = ["the message after the last `Difference at` line, which names the op"] * (tuner == "unknown")
    case = replace(case, advice=advice, settings={}, excerpt=[], missing=missing)
    if not event.differences:
        return _without_values(case, tuner, context)
    return _with_false_alarms(_by_values(case, event), event, context)
