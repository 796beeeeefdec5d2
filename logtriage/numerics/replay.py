"""Reruns the logged elements of a convolution, and measures both logged sides against every mechanism."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logtriage.numerics.accumulation import ORDERS, addends, running_sum
from logtriage.numerics.conv_faults import accumulations, faults
from logtriage.numerics.convolution import Convolution
from logtriage.numerics.elements import TILE, Elements
from logtriage.numerics.formats import FORMATS, Floats, printing_error, round_to, spacing
from logtriage.numerics.geometry import geometries
from logtriage.numerics.hlo import NotReplayableError, PrintedOp
from logtriage.numerics.mechanisms import POINTS_TO_FIT, Fit, Hypothesis, measure, rank

TERMS_PER_ELEMENT = 2**25
TERMS_PER_AXIS = 2**22
TERMS_PER_OP = 2**27
# cuDNN adds up a bf16 input gradient in bf16 even when healthy.
_BF16_INPUT_GRADIENT_ERROR = 3e-2
# Atomic additions land in any order, so a simulated order can only come close.
_ORDER_TOLERANCE = {"f16": 8e-3, "bf16": 3e-2, "f32": 2e-3}
_ORDER_DEVIATIONS = 4
# A geometry is tried in full only if a side comes this close to it.
_PLAUSIBLE = 0.05
# One value can match a wrong reading of the op by luck.
POINTS_TO_CONFIRM = 2


class Budget:
    """The number of terms that may still be computed."""

    def __init__(self, terms: int) -> None:
        self.terms = terms

    def spend(self, terms: int) -> None:
        if terms > self.terms:
            raise NotReplayableError("too_large")
        self.terms -= terms


class Side:
    """One algorithm's logged values."""

    def __init__(self, replay: "Replay", values: Floats) -> None:
        self._replay = replay
        self.values = values
        finite = np.where(np.isfinite(values), values, 0.0)
        self._allowance = 0.5 * spacing(finite, replay.format) + printing_error(finite)
        self.to_exact = self._measure(Hypothesis("rounding", replay.expected))
        self.is_right = self.to_exact.worst <= replay.healthy_error

    def _measure(self, hypothesis: Hypothesis) -> Fit:
        return measure(hypothesis, self.values, self._replay.elements.magnitude, self._allowance)

    @cached_property
    def fits(self) -> list[Fit]:
        """The best variant of each mechanism, closest first, whether or not it reproduces the values."""
        replay = self._replay
        hypotheses = [*faults(replay.elements, self.values), *replay.accumulations]
        if not replay.format.bits:
            limits = -replay.format.largest - 1, replay.format.largest
            hypotheses = [replace(one, predicted=np.clip(one.predicted, *limits)) for one in hypotheses]
        return rank(hypotheses, self.values, replay.elements.magnitude, self._allowance)

    def reproduced_by(self, fit: Fit) -> bool:
        replay = self._replay
        if fit.mechanism == "low_precision_accumulation":
            tolerance = replay.order_tolerance(fit.hypothesis)
        elif fit.mechanism == "unwritten":
            tolerance = 0.0
        elif fit.mechanism == "scaled":  # its factor comes from values that were rounded and printed
            tolerance = max(replay.healthy_error, 1e-5 if replay.format.bits else 0.05)
        else:
            tolerance = replay.healthy_error
        # It must also account for most of the gap, not merely lie within tolerance of both.
        return fit.worst <= tolerance and fit.error <= 0.35 * self.to_exact.error

    @cached_property
    def within_reach_of_accumulation(self) -> bool:
        """Whether the values lie among the simulated orders' results, and are about as even."""
        replay = self._replay
        if not replay.accumulations or not np.all(np.isfinite(self.values)):
            return False
        scale = np.maximum(replay.elements.magnitude, 1e-300)
        reached = np.nan_to_num([replay.expected, *(one.predicted for one in replay.accumulations)], posinf=1e9)
        errors, seen = (reached - replay.expected) / scale, (self.values - replay.expected) / scale
        slack = _ORDER_TOLERANCE[replay.format.name]
        # Not simulated: a float32 accumulator that truncates loses up to this much, which shows in millions of terms.
        truncation = math.prod(replay.op.term_grid) * 2.0 ** -FORMATS["f32"].bits
        lowest = np.minimum(errors.min(axis=0), -truncation)
        inside = np.all((seen >= lowest - slack) & (seen <= errors.max(axis=0) + slack))
        return bool(inside and seen.std() <= 3 * errors.std(axis=1).max() + slack)


class Replay:
    def __init__(
        self, op: Convolution, indices: Sequence[int], first: Sequence[float], second: Sequence[float]
    ) -> None:
        self.op = op
        self.indices = list(indices)
        self.format = FORMATS[op.result.dtype]
        self.elements = Elements(op, indices)
        # An integer result saturates by design, while a float that overflows is wrong.
        self.expected = self.elements.exact if self.format.bits else round_to(self.elements.exact, self.format)
        is_loose = op.target == "backward_input" and self.format.name == "bf16"
        self.healthy_error = _BF16_INPUT_GRADIENT_ERROR if is_loose else self.format.healthy_error
        self.sides = Side(self, np.array(first, np.float64)), Side(self, np.array(second, np.float64))

    @cached_property
    def accumulations(self) -> list[Hypothesis]:
        return accumulations(self.elements)

    def order_tolerance(self, accumulation: Hypothesis) -> float:
        """How far the same sum may land if its additions come in another sequence."""
        least = _ORDER_TOLERANCE[self.format.name]
        order = next(one for one in ORDERS if one == (accumulation.details["unit"], accumulation.details["size"]))
        kept = (parts for one in self.elements.each if (parts := addends(one, order)) is not None)
        backwards = np.array([running_sum(parts[::-1], self.format) for parts in kept])
        if not backwards.size:
            return least
        spread = measure(accumulation, self.elements.finish(backwards), self.elements.magnitude, np.zeros(1)).error
        return min(max(least, _ORDER_DEVIATIONS * spread), 4 * least)


@dataclass(frozen=True)
class Points:
    indices: Sequence[int]
    first: Sequence[float]
    second: Sequence[float]


def _replay(op: Convolution, points: Points, budget: Budget, most_points: int = 10) -> Replay:
    terms = math.prod(op.term_grid)
    if terms > TERMS_PER_ELEMENT or max(op.term_grid) > TERMS_PER_AXIS:
        raise NotReplayableError("too_large")
    # A sum is kept for each row and column as for each tile, which matters where one axis is nearly all of the op.
    cost = terms + TILE * sum(op.term_grid)
    count = min(len(points.indices), most_points, max(POINTS_TO_FIT, TERMS_PER_OP // cost))
    budget.spend(cost * count)
    return Replay(op, points.indices[:count], points.first[:count], points.second[:count])


def _older_fills(op: Convolution) -> Iterator[Convolution]:
    if op.operands[0].dtype == "bf16":
        yield replace(op, fill="f16_bits")
    elif op.operands[0].dtype in ("f16", "f32"):
        yield replace(op, fill="constant")


def _is_plausible(op: Convolution, points: Points, budget: Budget) -> bool:
    replay = _replay(op, points, budget, 1)
    replay.elements.each.clear()  # its sides refer back to it, so its sums would wait for the cycle collector
    return any(side.to_exact.worst <= _PLAUSIBLE for side in replay.sides)


def replays(printed: PrintedOp, points: Points, budget: Budget) -> Iterator[Replay]:
    """The plainest reading of the op, then every other geometry and operand fill that comes near a side."""
    if max(points.indices) >= printed.result.size:
        raise NotReplayableError("malformed")
    plainest, *others = geometries(printed)
    first = _replay(plainest, points, budget)
    yield first
    if len(points.indices) < POINTS_TO_CONFIRM:
        return
    candidates = list(others)
    if not any(side.is_right for side in first.sides):
        candidates += [filled for op in (plainest, *others) for filled in _older_fills(op)]
    for op in candidates:
        try:
            if _is_plausible(op, points, budget):
                yield _replay(op, points, budget)
        except NotReplayableError:
            continue
