"""The true values of some sums of products, and the mechanism that best accounts for a side that strays from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logtriage.numerics.accumulation import running_sum
from logtriage.numerics.formats import FORMATS, Floats, lies_on_grid, printing_error, round_to, spacing
from logtriage.numerics.mechanisms import POINTS_TO_FIT, Fit, Hypothesis, dropped_terms, measure, scalings
from logtriage.numerics.operands import PERIOD, table

_FLOAT32_ROUNDING = 1e-5
_TILES = (1, 8, 16, 32, 64, 128, 256)
# A running sum depends on the order of its additions, so a simulated one only comes close.
_ORDER_TOLERANCE = {"f16": 8e-3, "bf16": 3e-2}
# A fitted mechanism has to reproduce the values' variation, and not only their level.
_SHARE_OF_VARIATION = 0.3


@dataclass(frozen=True, eq=False)
class Truth:
    indices: Sequence[int]
    exact: Floats
    dtype: str
    # The products that each point adds up, a row for each point.
    terms: Floats | None = None
    # What errors are measured against, if terms can cancel.
    magnitude: Floats | None = None
    # Turns sums of terms into outputs.
    finish: Callable[[Floats], Floats] | None = None

    @property
    def _scale(self) -> Floats:
        return np.abs(self.exact) if self.magnitude is None else self.magnitude

    def _outputs(self, sums: Floats) -> Floats:
        if self.finish:
            return self.finish(sums)
        assert self.terms is not None
        outputs: Floats = sums + (self.exact - self.terms.sum(axis=1))
        return outputs

    def _measure(self, hypothesis: Hypothesis, values: Floats) -> Fit:
        finite = np.where(np.isfinite(values), values, 0.0)
        allowance = 0.5 * spacing(finite, FORMATS[self.dtype]) + printing_error(finite)
        return measure(hypothesis, values, self._scale, allowance)

    def error(self, values: Floats) -> float:
        """The largest relative error, beyond what storing and printing the values accounts for."""
        return self._measure(Hypothesis("rounding", self.exact), values).worst

    def is_right(self, values: Floats) -> bool:
        return self.error(values) <= FORMATS[self.dtype].healthy_error

    @cached_property
    def _accumulations(self) -> list[Hypothesis]:
        if self.terms is None:
            return []
        found = []
        for name in (name for name in _ORDER_TOLERANCE if self.dtype in (name, "f32")):
            for tile in _TILES:
                parts = np.add.reduceat(self.terms, np.arange(0, self.terms.shape[1], tile), axis=1)
                if parts.shape[1] > 1:
                    sums = np.array([running_sum(row, FORMATS[name]) for row in parts])
                    details: dict[str, float | str] = {"format": name, "size": tile, "additions": parts.shape[1]}
                    found.append(Hypothesis("low_precision_accumulation", self._outputs(sums), details))
        return found

    def _accumulations_like(self, values: Floats) -> list[Hypothesis]:
        """A narrow running sum leaves its result on the narrow format's grid."""
        if not any(lies_on_grid(values, FORMATS[name]) for name in _ORDER_TOLERANCE):
            return []
        return [one for one in self._accumulations if lies_on_grid(values, FORMATS[str(one.details["format"])])]

    def may_be_accumulation(self, values: Floats) -> bool:
        """Whether the values lie among what the simulated 16-bit running sums give."""
        if self.terms is None:
            return self.dtype in _ORDER_TOLERANCE and self.error(values) < 0.5
        reached = np.array([self.exact, *(one.predicted for one in self._accumulations_like(values))])
        slack = _ORDER_TOLERANCE.get(self.dtype, 0.0) * np.abs(self.exact)
        inside = (values >= reached.min(axis=0) - slack) & (values <= reached.max(axis=0) + slack)
        return len(reached) > 1 and bool(np.all(inside))

    def _unwritten(self, values: Floats) -> Hypothesis | None:
        if np.all(values == 0):
            return Hypothesis("unwritten", values, {"holds": "zeros"})
        if len(values) < POINTS_TO_FIT or self.dtype not in ("f32", "f64", "f16", "bf16"):
            return None
        filled, steps = table(self.dtype), np.array([(index - self.indices[0]) % PERIOD for index in self.indices])
        for start in np.flatnonzero(np.abs(filled - values[0]) <= 1.01 * printing_error(values[:1])):
            if np.all(np.abs(filled[(start + steps) % PERIOD] - values) <= 1.01 * printing_error(values)):
                return Hypothesis("unwritten", values, {"holds": "operands"})
        return None

    def _simulated(self, values: Floats) -> Iterator[Hypothesis]:
        yield from self._accumulations_like(values)
        yield from scalings(self.exact, values)
        if self.terms is not None:
            yield Hypothesis("bias_dropped", sums := self.terms.sum(axis=1))
            if len(values) >= POINTS_TO_FIT:
                yield from dropped_terms(
                    "term", self.terms.T, lambda lost: self._outputs(sums - lost), values, self._scale, _TILES
                )

    def _reproduces(self, fit: Fit, values: Floats, gap: float) -> bool:
        if fit.mechanism == "low_precision_accumulation":
            return fit.worst <= _ORDER_TOLERANCE[str(fit.hypothesis.details["format"])] and fit.error <= 0.35 * gap
        variation = float(values.std() / np.abs(self.exact).mean()) if fit.hypothesis.is_fitted else np.inf
        close = fit.worst <= max(FORMATS[self.dtype].healthy_error, _FLOAT32_ROUNDING)
        return close and fit.error <= min(0.35 * gap, _SHARE_OF_VARIATION * variation)

    def fault(self, values: Floats) -> Hypothesis:
        if self.is_right(values):
            is_tf32 = self.dtype == "f32" and self.error(values) > _FLOAT32_ROUNDING
            return Hypothesis("tf32" if is_tf32 else "rounding", self.exact)
        if not np.all(np.isfinite(values)):
            overflows = np.any(np.abs(self.exact) > 0.99 * FORMATS[self.dtype].largest)
            return Hypothesis("overflow" if overflows else "non_finite", round_to(self.exact, FORMATS[self.dtype]))
        if unwritten := self._unwritten(values):
            return unwritten
        gap = self._measure(Hypothesis("rounding", self.exact), values).error
        with np.errstate(all="ignore"):
            fits = [self._measure(hypothesis, values) for hypothesis in self._simulated(values)]
            fits = [fit for fit in fits if self._reproduces(fit, values, gap)]
        # Some count of dropped terms lands near any running sum, so it has to be clearly closer.
        best = min(fits, key=lambda fit: (fit.raw_error + 1e-6) * (2 if fit.hypothesis.is_fitted else 1), default=None)
        return best.hypothesis if best else Hypothesis("unexplained", self.exact)
