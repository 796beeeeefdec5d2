"""A cuDNN convolution as XLA describes it. Window and labels always describe the forward op x, w -> y."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from logtriage.numerics.activations import Activation
from logtriage.numerics.operands import Fill

Target = Literal["forward", "bias_activation", "backward_input", "backward_filter"]
Role = Literal["x", "w", "y", "bias", "side"]

# The buffers in the order in which the autotuner fills them: operands, then the result.
_ROLES: dict[Target, tuple[Role, ...]] = {
    "forward": ("x", "w", "y"),
    "bias_activation": ("x", "w", "bias", "side", "y"),
    "backward_input": ("y", "w", "x"),
    "backward_filter": ("x", "y", "w"),
}


class Shape(NamedTuple):
    dtype: str
    dims: tuple[int, ...]
    minor_to_major: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def strides(self) -> tuple[int, ...]:
        strides = [0] * len(self.dims)
        stride = 1
        for axis in self.minor_to_major:
            strides[axis] = stride
            stride *= self.dims[axis]
        return tuple(strides)


class WindowDim(NamedTuple):
    size: int
    stride: int = 1
    pad_low: int = 0
    pad_high: int = 0
    input_dilation: int = 1
    filter_dilation: int = 1
    reversed: bool = False

    def output_size(self, input_size: int) -> int:
        padded = (input_size - 1) * self.input_dilation + 1 + self.pad_low + self.pad_high
        return (padded - (self.size - 1) * self.filter_dilation - 1) // self.stride + 1


class Buffer(NamedTuple):
    """A buffer with its axes in canonical order: batch, feature, spatial; or out, in, spatial for the filter."""

    dtype: str
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    # Where in the operand table its first element comes from.
    offset: int


@dataclass(frozen=True)
class Convolution:
    target: Target
    operands: tuple[Shape, ...]
    result: Shape
    # Of x, w and y, such as ("bf01", "oi01", "bf01").
    labels: tuple[str, str, str]
    window: tuple[WindowDim, ...]
    batch_groups: int = 1
    result_scale: float = 1.0
    side_scale: float = 0.0
    activation: Activation = "none"
    leak: float = 0.0
    fill: Fill = "standard"

    @property
    def roles(self) -> tuple[Role, ...]:
        roles = _ROLES[self.target]
        return (*roles[: len(self.operands)], roles[-1])

    @cached_property
    def _buffers(self) -> dict[Role, Buffer]:
        return {role: self._describe(role) for role in self.roles}

    def buffer(self, role: Role) -> Buffer:
        return self._buffers[role]

    def _describe(self, role: Role) -> Buffer:
        shapes = (*self.operands, self.result)
        position = self.roles.index(role)
        shape, offset = shapes[position], sum(earlier.size for earlier in shapes[:position])
        if role == "bias":
            return Buffer(shape.dtype, (shape.size,), (1,), offset)
        labels = self.labels[{"x": 0, "w": 1}.get(role, 2)]
        axes = [labels.index(label) for label in ("oi" if role == "w" else "bf") + "012"[: len(self.window)]]
        strides = shape.strides
        return Buffer(shape.dtype, tuple(shape.dims[axis] for axis in axes), tuple(strides[a] for a in axes), offset)

    @property
    def output(self) -> Buffer:
        return self.buffer(self.roles[-1])

    @property
    def feature_groups(self) -> int:
        return self.buffer("x").dims[1] // self.buffer("w").dims[1]

    @property
    def term_grid(self) -> tuple[int, int]:
        """One output element sums images x positions (backward filter), or channels x filter taps."""
        w, y = self.buffer("w"), self.buffer("y")
        if self.target == "backward_filter":
            return y.dims[0], math.prod(y.dims[2:])
        groups = self.feature_groups * self.batch_groups
        return w.dims[0] // groups if self.target == "backward_input" else w.dims[1], math.prod(w.dims[2:])

    def is_consistent(self) -> bool:
        rank = len(self.window) + 2
        if len(self.operands) not in ((3, 4) if self.target == "bias_activation" else (2,)):
            return False
        shapes = dict(zip(self.roles, (*self.operands, self.result), strict=True))
        if any(len(shape.dims) != rank for role, shape in shapes.items() if role != "bias"):
            return False
        spatial = "012"[: rank - 2]
        if [sorted(labels) for labels in self.labels] != [sorted(axes + spatial) for axes in ("bf", "oi", "bf")]:
            return False
        x, w, y = (self.buffer(role).dims for role in ("x", "w", "y"))
        return (
            x[0] == y[0] * self.batch_groups
            and x[1] % w[1] == 0
            and w[0] == y[1]
            and w[0] % (self.feature_groups * self.batch_groups) == 0
            and w[2:] == tuple(dim.size for dim in self.window)
            and ("bias" not in shapes or shapes["bias"].size == y[1])
            and ("side" not in shapes or shapes["side"].dims == self.result.dims)
        )
