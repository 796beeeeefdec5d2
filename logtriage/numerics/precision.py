"""Which number format an array was computed in, and how far two healthy results in it can differ."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from logtriage.numerics.formats import FORMATS, Floats, lies_on_grid

# From coarsest to finest.
NUMPY_NAMES = {"bf16": "bfloat16", "f16": "float16", "f32": "float32", "f64": "float64"}
FORMAT_OF = {name: short for short, name in NUMPY_NAMES.items()}
INTEGER = "s32"

# True float32 arithmetic; FORMATS allows float32 the error of TF32.
_FLOAT32_ROUNDING = 1e-4
# The worst of millions of rounding errors is five or six times their root mean square.
_PEAK_TO_TYPICAL = 6
_TELLING_VALUES = 8
_SAMPLE = 4096


class Tolerance(NamedTuple):
    """Limits on the errors of an array, each relative to its value's magnitude."""

    typical: float
    worst: float


def tolerance_for(typical: float) -> Tolerance:
    return Tolerance(typical, _PEAK_TO_TYPICAL * typical)


def rounding_tolerance(name: str) -> Tolerance:
    return tolerance_for(_FLOAT32_ROUNDING if name == "f32" else FORMATS[name].healthy_error)


def coarsest(names: Iterable[str]) -> str:
    present = set(names)
    return next((name for name in ("bf16", "f16", "tf32", "f32", "f64") if name in present), INTEGER)


def widen(array: Any) -> Floats:
    """Any numbers in float64, with at least one axis. Complex ones get a last axis for their two parts."""
    values = np.stack([array.real, array.imag], axis=-1) if np.iscomplexobj(array) else np.atleast_1d(array)
    return values.astype(np.float64, copy=False)


def narrowed(values: Floats, stored: str, digits: int = 17) -> str:
    """A coarser format that the values were evidently cast up from, or else `stored`."""
    sample = values.ravel()[:: max(1, values.size // _SAMPLE)]
    telling = np.unique(sample[np.isfinite(sample) & (sample != np.rint(sample))])
    if len(telling) < _TELLING_VALUES:
        return stored
    for name in NUMPY_NAMES:
        number_format = FORMATS[name]
        if name == stored or 10.0**digits < 2.0 ** (number_format.bits + 6):
            break
        # Round numbers, such as eighths, lie on every grid without having been rounded to it.
        coarser = number_format._replace(bits=number_format.bits - 1)
        if lies_on_grid(telling, number_format, digits):
            return stored if lies_on_grid(telling, coarser, digits) else name
    return stored
