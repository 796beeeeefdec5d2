"""Decides from a replay's measurements which side is wrong, how, and how sure that is."""

from dataclasses import dataclass, replace

import numpy as np

from logtriage._terms import Confidence, Verdict
from logtriage.numerics.formats import spacing
from logtriage.numerics.mechanisms import POINTS_TO_FIT, PRECISION_MECHANISMS, Fit, Mechanism
from logtriage.numerics.replay import POINTS_TO_CONFIRM, Replay, Side

# With fewer points, a parameter that is fitted to noisy sums can match them exactly by luck.
_POINTS_TO_OVERRULE = 6
# A match counts as exact if it is off by less than this share of the format's spacing.
_EXACT = 0.15


@dataclass(frozen=True)
class Diagnosis:
    replay: Replay
    verdict: Verdict
    confidence: Confidence
    mechanism: Mechanism
    # 0 for the first number, 1 for the second.
    wrong: int | None = None
    fit: Fit | None = None
    rival: Fit | None = None
    # A side matches the CPU, or a mechanism in which nothing was fitted, so the op was rebuilt correctly.
    is_confirmed: bool = True


def _is_exact(fit: Fit, replay: Replay) -> bool:
    """As close as the healthy side is to the CPU. A logic fault has no noise of its own; atomic additions do."""
    step = float(np.mean(spacing(replay.expected, replay.format) / np.maximum(replay.elements.magnitude, 1e-300)))
    healthy = min((side.to_exact.error for side in replay.sides if side.is_right), default=0.0)
    return fit.error <= max(_EXACT * step, 2 * healthy, 1e-6)


def _is_rival(other: Fit, best: Fit, replay: Replay) -> bool:
    if other.hypothesis.is_fitted and best.hypothesis.is_fitted and _is_exact(other, replay):
        return True
    # A parameter that was fitted to give the very same values is the same fault in disguise.
    if other.hypothesis.is_fitted and np.allclose(other.hypothesis.predicted, best.hypothesis.predicted, 1e-5, 0):
        return False
    return not best.beats(other)


def _diagnose_side(replay: Replay, wrong: int) -> Diagnosis:
    side = replay.sides[wrong]
    points = len(side.values)
    fits = [fit for fit in side.fits if side.reproduced_by(fit)]
    if not fits and not np.all(np.isfinite(side.values)):
        return Diagnosis(replay, "real_bug", "proven", "non_finite", wrong)
    precision = next((fit for fit in fits if fit.mechanism in PRECISION_MECHANISMS), None)
    best = _best_fit(side, fits, precision, replay)
    if best is None and side.within_reach_of_accumulation:
        return Diagnosis(replay, "undetermined", "unsure", "unexplained", wrong)
    if best is None:
        return Diagnosis(replay, "real_bug", "likely", "unexplained", wrong)
    rival = next((fit for fit in fits if fit is not best and _is_rival(fit, best, replay)), None)
    if best.hypothesis.is_fitted and precision and points < _POINTS_TO_OVERRULE:
        return Diagnosis(replay, "undetermined", "unsure", best.mechanism, wrong, best, precision)
    is_coarse = best.hypothesis.is_fitted and replay.format.name == "bf16" and side.within_reach_of_accumulation
    confidence: Confidence = "likely" if rival or is_coarse or points < 2 else "proven"
    verdict: Verdict = "benign_precision" if best is precision else "real_bug"
    return Diagnosis(replay, verdict, confidence, best.mechanism, wrong, best, rival)


def _best_fit(side: Side, fits: list[Fit], precision: Fit | None, replay: Replay) -> Fit | None:
    """Some scale or count of dropped terms always lands near an accumulation error, so it must match exactly."""
    for fit in fits:
        if not fit.hypothesis.is_fitted or _is_exact(fit, replay):
            return fit
        if not precision and not side.within_reach_of_accumulation:
            return fit
    return None


def _anchors(diagnosis: Diagnosis) -> bool:
    """Whether this match could not have come from an op that was rebuilt wrongly."""
    fit = diagnosis.fit
    return bool(fit and not fit.hypothesis.is_fitted and fit.mechanism not in ("unwritten", "activation_added"))


def diagnose(replay: Replay) -> Diagnosis:
    strays = [index for index, side in enumerate(replay.sides) if not side.is_right]
    if not strays:
        return Diagnosis(replay, "benign_precision", "proven", "rounding")
    can_be_confirmed = len(strays) == 1 or len(replay.indices) >= POINTS_TO_FIT
    found = [_diagnose_side(replay, index) for index in strays if can_be_confirmed]
    if len(found) == 1:
        return found[0]
    if not any(map(_anchors, found)):
        return Diagnosis(replay, "undetermined", "unsure", "unexplained", is_confirmed=False)

    def severity(diagnosis: Diagnosis) -> tuple[int, bool, float]:
        error = replay.sides[diagnosis.wrong or 0].to_exact.error
        order = ("benign_precision", "undetermined", "real_bug").index(diagnosis.verdict)
        return order, diagnosis.mechanism == "overflow", error

    worst = max(found, key=severity)
    # Neither side is the true value, so one match has to vouch for both the op and the fault.
    is_sure = all(diagnosis.confidence == "proven" for diagnosis in found)
    return worst if is_sure or worst.confidence != "proven" else replace(worst, confidence="likely")


def _misfit(diagnosis: Diagnosis) -> tuple[int, float]:
    """Lower for a reading of the op that explains both sides with less freedom."""
    fit = diagnosis.fit
    freedom = (
        0 if diagnosis.mechanism in ("rounding", "non_finite") else 2 if not fit else int(fit.hypothesis.is_fitted)
    )
    return freedom, min(side.to_exact.raw_error for side in diagnosis.replay.sides)


def choose(diagnoses: list[Diagnosis]) -> Diagnosis | None:
    """Of several readings of a cut-off op, the one that the values confirm; None if they confirm none or clash."""
    confirmed = [one for one in diagnoses if one.is_confirmed and len(one.replay.indices) >= POINTS_TO_CONFIRM]
    confirmed = [one for one in confirmed if any(side.is_right for side in one.replay.sides)]
    if not confirmed:
        return None
    best = min(confirmed, key=_misfit)
    freedom, error = _misfit(best)
    close = [other for other in confirmed if _misfit(other)[0] == freedom and _misfit(other)[1] <= 2 * error + 1e-6]
    if any((other.wrong, other.verdict) != (best.wrong, best.verdict) for other in close):
        return None
    if best.mechanism == "unexplained" and best.verdict == "real_bug" and len(best.replay.indices) < POINTS_TO_FIT:
        return None
    is_ambiguous = any(other.mechanism != best.mechanism for other in close)
    return replace(best, confidence="likely") if is_ambiguous and best.confidence == "proven" else best
