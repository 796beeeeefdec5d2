"""Computes single output elements of a convolution in float64, without building any tensor."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from logtriage.numerics.activations import activate
from logtriage.numerics.convolution import Buffer, Convolution
from logtriage.numerics.formats import Floats
from logtriage.numerics.operands import PERIOD, Fill, table

Indices = NDArray[np.int64]
_BLOCK_TERMS = 2**18
# Sums longer than this are not kept term by term.
KEPT_TERMS = 2**18
# The shortest run of terms that a tensor core adds at once.
TILE = 8


class _Factor(NamedTuple):
    """The term at (row, column) takes values[first + row * step + columns[column]] from this operand's table."""

    values: Floats
    first: int
    step: int
    columns: Indices

    def of(self, rows: Indices) -> Floats:
        starts = (self.first + rows * self.step) % PERIOD
        return self.values.take(starts[:, None] + self.columns)


@dataclass(frozen=True)
class Element:
    """The terms of one output element. Rows are images or channels; columns are positions or filter taps."""

    row_sums: Floats
    column_sums: Floats
    # Sums of TILE consecutive terms, row after row.
    tile_sums: Floats
    terms: Floats | None
    # Computes the terms again, a few rows at a time.
    blocks: Callable[[], Iterator[Floats]]
    bias: float
    side: float
    # What the buffer held before any kernel ran.
    initial: float


@functools.cache
def _doubled(dtype: str, fill: Fill) -> Floats:
    """Two periods, so that the sum of two reduced indices needs no second remainder."""
    return np.tile(table(dtype, fill), 2)


def _coordinates(buffer: Buffer, index: int) -> list[int]:
    return [index // stride % size for size, stride in zip(buffer.dims, buffer.strides, strict=True)]


def _grid(axes: Sequence[Indices], buffer: Buffer) -> Indices:
    """Table offsets of every combination of spatial coordinates."""
    offsets = np.zeros(1, np.int64)
    for coordinates, stride in zip(axes, buffer.strides[2:], strict=True):
        offsets = np.add.outer(offsets, coordinates % PERIOD * (stride % PERIOD)).ravel()
    return offsets % PERIOD


def _factor(
    op: Convolution, buffer: Buffer, major: Indices | int, minor: Indices | int, axes: list[Indices]
) -> _Factor:
    first, second = np.asarray(
        buffer.offset % PERIOD + major * (buffer.strides[0] % PERIOD) + minor * (buffer.strides[1] % PERIOD)
    )
    return _Factor(_doubled(buffer.dtype, op.fill), first, second - first, _grid(axes, buffer))


def _spatial(op: Convolution, at: list[int]) -> tuple[list[Indices], list[Indices], list[Indices], Floats]:
    """For each axis, the x, w and y coordinates of every term; and 1 for each term that lies inside x and y."""
    xs, ws, ys = [], [], []
    inside = np.ones(1)
    sizes = zip(op.buffer("x").dims[2:], op.buffer("y").dims[2:], strict=True)
    for dim, fixed, (x_size, y_size) in zip(op.window, at[2:], sizes, strict=True):
        if op.target == "backward_filter":
            y = np.arange(y_size, dtype=np.int64)
            tap = np.full_like(y, dim.size - 1 - fixed if dim.reversed else fixed)
        else:
            tap = np.arange(dim.size, dtype=np.int64)
            y = np.full_like(tap, fixed)
        if op.target == "backward_input":
            x = np.full_like(tap, fixed)
            y, remainder = np.divmod(x * dim.input_dilation + dim.pad_low - tap * dim.filter_dilation, dim.stride)
        else:
            x, remainder = np.divmod(y * dim.stride + tap * dim.filter_dilation - dim.pad_low, dim.input_dilation)
        valid = (remainder == 0) & (x >= 0) & (x < x_size) & (y >= 0) & (y < y_size)
        inside = np.multiply.outer(inside, valid).ravel()
        xs.append(x)
        ws.append(dim.size - 1 - tap if dim.reversed else tap)
        ys.append(y)
    return xs, ws, ys, inside


def _factors(op: Convolution, at: list[int]) -> tuple[_Factor, _Factor, Floats]:
    x, w, y = op.buffer("x"), op.buffer("w"), op.buffer("y")
    xs, ws, ys, inside = _spatial(op, at)
    outputs_per_group = w.dims[0] // (op.feature_groups * op.batch_groups)
    rows = np.arange(2, dtype=np.int64)  # rows are evenly spaced, and there may be millions
    if op.target == "backward_input":
        batch_group, image = divmod(at[0], y.dims[0])
        feature_group, channel = divmod(at[1], w.dims[1])
        outputs = (batch_group + feature_group) * outputs_per_group + rows
        return _factor(op, y, image, outputs, ys), _factor(op, w, outputs, channel, ws), inside
    output = at[0] if op.target == "backward_filter" else at[1]
    group = output // outputs_per_group
    first_image, first_channel = (group * y.dims[0], 0) if op.batch_groups > 1 else (0, group * w.dims[1])
    if op.target == "backward_filter":
        return _factor(op, x, first_image + rows, first_channel + at[1], xs), _factor(op, y, rows, output, ys), inside
    return _factor(op, x, first_image + at[0], first_channel + rows, xs), _factor(op, w, output, rows, ws), inside


def sums_of_runs(values: Floats, size: int) -> Floats:
    """The sum of each `size` consecutive values, and of any rest. `np.add.reduceat` takes several times as long."""
    if size == 1:
        return values
    whole = len(values) // size * size
    sums: Floats = values[:whole].reshape(-1, size) @ np.ones(size)
    return np.append(sums, values[whole:].sum()) if whole < len(values) else sums


def _blocks(op: Convolution, at: list[int]) -> Iterator[Floats]:
    left, right, inside = _factors(op, at)
    # A multiple of TILE rows, where that fits, keeps tiles aligned across blocks.
    step = _BLOCK_TERMS // len(inside) // TILE * TILE or 1
    for start in range(0, count := op.term_grid[0], step):
        rows = np.arange(start, min(start + step, count), dtype=np.int64)
        block = left.of(rows)
        block *= right.of(rows)
        block *= inside
        yield block


def _value(op: Convolution, buffer: Buffer, at: list[int]) -> float:
    index = buffer.offset + sum(coordinate * stride for coordinate, stride in zip(at, buffer.strides, strict=True))
    return float(table(buffer.dtype, op.fill)[index % PERIOD])


def element(op: Convolution, index: int) -> Element:
    """The element at a physical index of the result."""
    at = _coordinates(op.output, index)
    rows, columns = op.term_grid
    keeps_terms = rows * columns <= KEPT_TERMS
    row_sums, tile_sums, kept = [], [], []
    column_sums = np.zeros(columns)
    for block in _blocks(op, at):
        row_sums.append(block.sum(axis=1))
        column_sums += block.sum(axis=0)
        tile_sums.append(sums_of_runs(block.ravel(), TILE))
        if keeps_terms:
            kept.append(block)
    return Element(
        row_sums=np.concatenate(row_sums),
        column_sums=column_sums,
        tile_sums=np.concatenate(tile_sums),
        terms=np.concatenate(kept) if kept else None,
        blocks=functools.partial(_blocks, op, at),
        bias=_value(op, op.buffer("bias"), at[1:2]) if "bias" in op.roles else 0.0,
        side=_value(op, op.buffer("side"), at) if "side" in op.roles else 0.0,
        initial=_value(op, op.output, at),
    )


class Elements:
    """Some elements of one op, and the op's epilogue."""

    def __init__(self, op: Convolution, indices: Sequence[int]) -> None:
        self.op = op
        self.each = [element(op, index) for index in indices]
        self.sums = np.array([one.row_sums.sum() for one in self.each])
        self.bias = np.array([one.bias for one in self.each])
        self.side = op.side_scale * np.array([one.side for one in self.each])
        self.before_activation: Floats = op.result_scale * self.sums + self.side + self.bias
        self.exact = self.activate(self.before_activation)
        # Errors are measured against this. Operands are never negative, so only the scales have signs.
        self.magnitude: Floats = abs(op.result_scale) * self.sums + np.abs(self.side) + self.bias

    def activate(self, values: Floats) -> Floats:
        return activate(values, self.op.activation, self.op.leak)

    def finish(self, sums: Floats) -> Floats:
        """The outputs, had the sums been these. The last axis runs over the elements."""
        return self.activate(self.op.result_scale * sums + self.side + self.bias)
