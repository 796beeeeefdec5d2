"""Number formats, emulated in float64. NumPy has no bfloat16 or TF32."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Format(NamedTuple):
    name: str
    # Significant bits, the implicit one included; 0 for integers.
    bits: int
    smallest_normal_exponent: int
    largest: float
    # How far a healthy GPU kernel strays, relative to the sum of its terms' magnitudes: two to three times the
    # largest error measured through cuDNN (docs/verdicts.md). For f32 that allows TF32.
    healthy_error: float


FORMATS = {
    number_format.name: number_format
    for number_format in (
        Format("f16", 11, -14, 65504.0, 3e-3),
        Format("bf16", 8, -126, 3.3895313892515355e38, 1e-2),
        Format("tf32", 11, -126, 3.4011621342146535e38, 2e-3),
        Format("f32", 24, -126, 3.4028234663852886e38, 2e-3),
        Format("f64", 53, -1022, 1.7976931348623157e308, 1e-9),
        Format("s8", 0, 0, 127.0, 0.0),
        Format("s32", 0, 0, 2147483647.0, 0.0),
    )
}


def spacing(values: Floats, number_format: Format) -> Floats:
    """The distance between neighbouring numbers of the format, at each value."""
    if not number_format.bits:
        return np.ones_like(values)
    exponents = np.where(values == 0, -2000, np.frexp(values)[1] - 1)
    steps: Floats = np.ldexp(
        1.0, np.maximum(exponents, number_format.smallest_normal_exponent) - number_format.bits + 1
    )
    return steps


def round_to(values: Floats, number_format: Format) -> Floats:
    """Round to nearest, ties to even. Floats overflow to infinity; integers saturate, as they do in cuDNN."""
    if not number_format.bits:
        return np.clip(np.rint(values), -number_format.largest - 1, number_format.largest)
    step = spacing(values, number_format)
    with np.errstate(all="ignore"):
        rounded = np.rint(values / step) * step
    return np.where(np.abs(rounded) > number_format.largest, np.copysign(np.inf, values), rounded)


def printing_error(values: Floats, digits: int = 6) -> Floats:
    """The most that printing to so many significant digits can have changed each value."""
    usable = np.isfinite(values) & (values != 0)
    decade = np.floor(np.log10(np.abs(np.where(usable, values, 1.0))))
    return np.where(usable, 0.5 * 10.0 ** (decade - digits + 1), 0.0)


def lies_on_grid(values: Floats, number_format: Format, digits: int = 6) -> bool:
    """Whether every finite value could be a number of this format, printed to `digits`."""
    finite = values[np.isfinite(values)]
    return bool(np.all(np.abs(round_to(finite, number_format) - finite) <= 1.01 * printing_error(finite, digits)))


def rounding_noise(number_format: Format) -> float:
    """The root-mean-square relative error of one rounding, for mantissas spread as real data's are."""
    return math.sqrt(1 / (8 * math.log(2))) * 2.0**-number_format.bits
