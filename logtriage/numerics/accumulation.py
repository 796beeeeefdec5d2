"""Simulates a running sum that is kept in the op's own precision, in the orders that real kernels use."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from logtriage.numerics.elements import TILE, Element
from logtriage.numerics.formats import Floats, Format, round_to, rounding_noise

_TILES = (8, 16, 32, 64, 128, 256)
_NATIVE = {"f16": np.float16, "f32": np.float32}
_BATCH = 4096


class Order(NamedTuple):
    """What each addition adds: an exact sum over a row, a column or `size` consecutive terms."""

    unit: Literal["row", "column", "tile"]
    size: int = 1


def _add_up(total: float, addends: Floats, number_format: Format) -> float:
    if native := _NATIVE.get(number_format.name):
        with np.errstate(over="ignore"):
            return float(np.cumsum(np.concatenate([[total], addends]).astype(native), dtype=native)[-1])
    bits = number_format.bits
    for addend in round_to(addends, number_format).tolist():
        mantissa, exponent = math.frexp(total + addend)
        total = math.ldexp(round(mantissa * 2**bits), exponent - bits)
    return total


def running_sum(addends: Floats, number_format: Format) -> float:
    """Add non-negative numbers one by one, rounding each and every partial total."""
    total = 0.0
    largest = float(addends.max(initial=0.0))
    for start in range(0, len(addends), _BATCH):
        total = _add_up(total, addends[start : start + _BATCH], number_format)
        half_step = math.ldexp(0.5, math.frexp(total)[1] - number_format.bits)
        if math.isinf(total) or (total and largest < half_step):  # nothing can change it any more
            break
    return total


def partial_sums(element: Element) -> Iterator[tuple[Order, Floats]]:
    yield Order("row"), element.row_sums
    yield Order("column"), element.column_sums
    if element.terms is not None:
        yield Order("tile", 1), element.terms.ravel()
    for size in _TILES:
        yield (
            Order("tile", size),
            np.add.reduceat(element.tile_sums, np.arange(0, len(element.tile_sums), size // TILE)),
        )


def zero_mean_error(additions: int, number_format: Format) -> float:
    """The typical relative error of the same running sum over zero-mean data, such as gradients.

    Each addition errs in proportion to the total so far, whose variance grows linearly: on average half the final.
    """
    return min(1.0, rounding_noise(number_format) * math.sqrt((additions + 1) / 2))
