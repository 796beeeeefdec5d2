"""The convolutions that a printed op could be: one if it is whole, a few if it is cut off."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from logtriage.numerics.activations import Activation
from logtriage.numerics.convolution import Convolution, Shape, Target, WindowDim
from logtriage.numerics.hlo import NotReplayableError, PrintedOp, parse_op
from logtriage.numerics.operands import Fill

MOST_GEOMETRIES = 64
_STRIDES = (1, 2, 3, 4)
_DILATIONS = (1, 2, 3, 4, 6, 8, 12, 16)


def _usual_labels(rank: int) -> Iterator[tuple[str, str, str]]:
    spatial = "012"[: rank - 2]
    for data in (f"bf{spatial}", f"b{spatial}f"):
        for kernel in (f"oi{spatial}", f"o{spatial}i", f"{spatial}io"):
            yield data, kernel, data


def _window_dims(sizes: tuple[int, ...], stride: int, dilation: int) -> list[WindowDim]:
    """No padding, the padding that keeps the size, and any even padding in between."""
    size, source, result = sizes
    if source == result == size == 1:
        return [WindowDim(1)]
    span = (size - 1) * dilation + 1
    needed = max(0, (result - 1) * stride + span - source)
    paddings = {(0, 0), (needed // 2, needed - needed // 2), ((needed + 1) // 2,) * 2, (span // 2,) * 2}
    dims = [WindowDim(size, stride, low, high, 1, dilation if size > 1 else 1) for low, high in sorted(paddings)]
    # Only the low padding moves the window, so one of each is enough.
    return list(
        {dim.pad_low: dim for dim in dims if dim.output_size(source) == result and dim.pad_high < span}.values()
    )


def _windows(op: Convolution) -> Iterator[tuple[WindowDim, ...]]:
    """Windows that fit the shapes, with one stride and one dilation wherever an axis leaves room for them."""
    axes = list(zip(*(op.buffer(role).dims[2:] for role in ("w", "x", "y")), strict=True))
    ratios = tuple(max(1, round(source / result)) for _, source, result in axes)
    strides = [ratios, tuple(size for size, _, _ in axes), *((stride,) * len(axes) for stride in _STRIDES)]
    for dilation in _DILATIONS:
        for steps in dict.fromkeys(strides) if dilation == 1 else [(1,) * len(axes)]:
            options = [_window_dims(axis, step, dilation) for axis, step in zip(axes, steps, strict=True)]
            yield from itertools.product(*options)


def _signatures(printed: PrintedOp) -> Iterator[tuple[Target, tuple[Shape, ...]]]:
    operands = printed.operands
    targets: tuple[Target, ...] = ("forward", "backward_filter", "backward_input")
    if len(operands) > 2:
        targets = ("bias_activation",)
    for target in (printed.target,) if printed.target else targets:
        yield target, operands
    if not printed.has_all_operands and printed.target in (None, "bias_activation"):
        result = printed.result
        biases = [(Shape(result.dtype, (size,), (0,)),) for size in {*result.dims[1:2], result.dims[-1]}]
        for bias in biases if len(operands) == 2 else [()]:
            yield "bias_activation", (*operands, *bias)
            yield "bias_activation", (*operands, *bias, result)


def _settings(printed: PrintedOp, op: Convolution) -> Iterator[Convolution]:
    is_open = op.target == "bias_activation" and not printed.is_whole
    activations: tuple[Activation, ...] = ("relu", "relu6") if is_open else ("none",)
    side_scale = printed.side_scale if printed.side_scale is not None else float(is_open and len(op.operands) == 4)
    for activation in (printed.activation,) if printed.activation else activations:
        yield replace(
            op,
            activation=activation,
            result_scale=1.0 if printed.result_scale is None else printed.result_scale,
            side_scale=side_scale,
            leak=printed.leak or 0.0,
        )


def _fitting(printed: PrintedOp) -> Iterator[Convolution]:
    rank = len(printed.result.dims)
    if not 3 <= rank <= 5:
        return
    all_labels = [printed.labels] if printed.labels else list(_usual_labels(rank))
    for (target, operands), labels in itertools.product(_signatures(printed), all_labels):
        kernel = printed.result if target == "backward_filter" else operands[1]
        if len(kernel.dims) != rank or sorted(labels[1]) != sorted("oi" + "012"[: rank - 2]):
            continue
        bare = tuple(WindowDim(kernel.dims[labels[1].index(axis)]) for axis in "012"[: rank - 2])
        op = Convolution(target, operands, printed.result, labels, printed.window or bare, printed.batch_groups)
        if op.is_consistent():
            for window in [printed.window] if printed.window else _windows(op):
                yield from _settings(printed, replace(op, window=window))


def is_fully_printed(printed: PrintedOp) -> bool:
    has_settings = printed.is_whole or printed.target != "bias_activation" or printed.activation is not None
    return bool(printed.target and printed.labels and printed.window and has_settings)


@functools.lru_cache(maxsize=64)
def geometries(printed: PrintedOp) -> Sequence[Convolution]:
    """The plainest first."""
    found = sorted(dict.fromkeys(_fitting(printed)), key=lambda op: (op.window[-1].filter_dilation, op.feature_groups))
    if not found:
        raise NotReplayableError("malformed" if is_fully_printed(printed) else "cut_off")
    return found[:MOST_GEOMETRIES]


def convolution_from(hlo: str, fill: Fill = "standard") -> Convolution:
    """The op that a report stores."""
    return replace(geometries(parse_op(hlo))[0], fill=fill)
