"""Computes one output element of many thousand ops at once, in float32.

The table's length is prime, so the values at start, start + step, start + 2 step, ... lie side by side in the table
reordered as table[x * step]. Every row and column of every operand is then one copy, and the sums go to BLAS.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from logtriage.numerics.matmul.op import Form, Many, Sizes, coordinates
from logtriage.numerics.operands import PERIOD, table

Singles = NDArray[np.float32]
# The most steps that one call may hold.
STEPS = 512
_PRIMITIVE_ROOT = 2
# Of one operand at a time, so that it stays in the processor's cache.
_VALUES_AT_ONCE = 2**17


class _Reordered:
    """The table in the order of each recent step, twice over, so that no run wraps."""

    def __init__(self, dtype: str) -> None:
        self.table = table(dtype).astype(np.float32)
        powers = np.ones(1, np.int64)
        while len(powers) < PERIOD - 1:
            powers = np.append(powers, powers * pow(_PRIMITIVE_ROOT, len(powers), PERIOD) % PERIOD)[: PERIOD - 1]
        # With logarithms to a primitive root, a reordering needs no multiplication and no remainder.
        self._logarithms = np.zeros(PERIOD, np.int64)
        self._logarithms[powers] = np.arange(PERIOD - 1)
        self._by_logarithm = np.tile(self.table[powers], 2)
        self._inverses = powers[-self._logarithms]
        self._rows = np.empty((STEPS, 2, PERIOD), np.float32)
        self._row_of = np.full(PERIOD, -1)
        self._used = 0

    def load(self, steps: list[Many]) -> None:
        wanted = np.concatenate([np.ravel(step) for step in steps]) % PERIOD
        if self._row_of[wanted].min() >= 0:
            return
        missing = set(wanted[self._row_of[wanted] < 0].tolist())
        if self._used + len(missing) > STEPS:
            self._row_of[:], self._used, missing = -1, 0, set(wanted.tolist())
        for step in missing:
            row = self._rows[self._used]
            self._by_logarithm[self._logarithms[step] :].take(self._logarithms, out=row[0], mode="clip")
            row[0, 0] = self.table[0]
            row[1] = row[0]
            self._row_of[step] = self._used
            self._used += 1

    def runs(self, start: Many, step: Many, length: int) -> tuple[NDArray[np.int64], Callable[[Many], Singles]]:
        """A place for each run, and what turns places into runs."""
        if isinstance(step, int) and step == 0:
            return np.atleast_2d(start % PERIOD), lambda places: self.table[places][..., None]
        step = step % PERIOD
        places = start % PERIOD * self._inverses[step] % PERIOD + self._row_of[step] * (2 * PERIOD)
        # NumPy copies an opaque item several times faster than a short row.
        items = np.ndarray(self._rows.size - length, f"V{4 * length}", self._rows, strides=(4,))
        return np.atleast_2d(places), lambda places: items[places].view(np.float32).reshape(*places.shape, length)


_reordered = functools.lru_cache(maxsize=1)(_Reordered)


def _sums(a: Singles, b: Singles) -> Singles:
    if a.shape[1] > b.shape[1]:
        a, b = b, a
    with np.errstate(invalid="ignore"):  # BLAS now and then raises this flag on finite operands
        if a.shape[1] == 1:
            sums: Singles = (b @ a.swapaxes(1, 2))[..., 0]
        elif a.shape[2] < 128:
            sums = np.einsum("ijk,ijk->ij", a, b)
        else:
            sums = (a[..., None, :] @ b[..., None])[..., 0, 0]
    return sums


def outputs(form: Form, sizes: Sizes, index: int) -> Singles:
    """The sizes are rows and columns that broadcast. An axis that has no influence on the result stays of length 1."""
    source, fusion, at = _reordered(form.dtype), form.fusion, coordinates(index, sizes)
    located = {name: form.locate(name, sizes, at) for name in ("abc" if fusion.operator else "ab")}
    source.load([step for _, step in located.values()])
    length = min(sizes.k, PERIOD)
    runs = {name: source.runs(start, step, length) for name, (start, step) in located.items()}
    epilogue = runs.pop("c", None) if fusion.subject == "y" else None
    repeats = np.float32(sizes.k // PERIOD) + (np.arange(length) < sizes.k % PERIOD) if sizes.k > PERIOD else None
    sums: Singles = np.empty(np.broadcast_shapes(*(places.shape for places, _ in runs.values())), np.float32)
    width = min(sums.shape[1], max(1, _VALUES_AT_ONCE // length))
    height = max(1, _VALUES_AT_ONCE // (length * width))
    for left in range(0, sums.shape[1], width):
        columns = slice(left, left + width)
        strip = {name: places[:, columns] if places.shape[1] > 1 else places for name, (places, _) in runs.items()}
        shared = {name: runs[name][1](places) for name, places in strip.items() if len(places) == 1}
        for top in range(0, len(sums), height):
            rows = slice(top, top + height)
            values = {name: shared[name] if name in shared else runs[name][1](strip[name][rows]) for name in runs}
            if fusion.subject != "y":
                values[fusion.subject] = fusion.apply(values[fusion.subject], values.get("c"))
            sums[rows, columns] = _sums(values["a"] if repeats is None else values["a"] * repeats, values["b"])
    if fusion.subject != "y":
        return sums
    finished: Singles = fusion.apply(sums, epilogue and epilogue[1](epilogue[0])[..., 0])
    return finished
