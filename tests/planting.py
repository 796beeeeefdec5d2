"""Writes autotuner blocks for ops with a planted fault, from whole tensors and plain loops.

Nothing here uses the replay's index arithmetic, so it can serve as a reference for it.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from logtriage.numerics.activations import activate
from logtriage.numerics.convolution import Convolution, Shape, WindowDim
from logtriage.numerics.formats import FORMATS, round_to
from logtriage.numerics.hlo import format_op
from logtriage.numerics.operands import PERIOD, table

TARGETS = ("forward", "bias_activation", "backward_input", "backward_filter")
REFERENCE, CANDIDATE = "eng20{k2=2,k4=1}", "eng15{k5=1,k6=0}"
PICKER = "2024-03-01 10:00:00.000001: E external/local_xla/xla/service/gpu/conv_algorithm_picker.cc"
MESSAGE = (
    "Results mismatch between different convolution algorithms. This is likely a bug/unexpected loss of precision."
)


def _shape(rng, dtype, labels, sizes, plain):
    order = list(range(len(labels)))[::-1] if plain else rng.permutation(len(labels)).tolist()
    return Shape(dtype, tuple(sizes[label] for label in labels), tuple(order))


def random_op(rng, target=None, dtype=None, plain=False, batch=None, channels=None):
    """With `plain`, only what a framework's usual layers produce."""
    pick = lambda options: options[rng.integers(len(options))]  # noqa: E731
    target, dtype = target or pick(TARGETS), dtype or pick(["f16", "bf16", "f32", "f64"])
    rank = 2 if plain else pick([1, 2, 2, 3])
    spatial = "012"[:rank]
    groups, batch_groups = (1, 1) if plain else pick([(1, 1), (1, 1), (2, 1), (3, 1), (1, 2)])
    window, x_sizes, y_sizes = [], {}, {}
    for axis in spatial:
        size = pick([1, 2, 3, 3])
        if plain:
            dim = window[0] if window else WindowDim(3, pick([1, 2]), *[pick([0, 1])] * 2)
        else:
            pads = pick([0, 0, 1, 2, -1]), pick([0, 1, 2])
            dim = WindowDim(size, pick([1, 1, 2, 3]), *pads, pick([1, 1, 1, 2]), pick([1, 1, 2]), pick([False, True]))
        x_sizes[axis] = int(rng.integers(7, 11))
        y_sizes[axis] = dim.output_size(x_sizes[axis])
        window.append(dim)
    images, inputs = batch or int(rng.integers(2, 6)), channels or int(rng.integers(2, 6))
    outputs = groups * batch_groups * int(rng.integers(3, 7))
    if plain:
        labels = pick([("bf01", "oi01", "bf01"), ("b01f", "o01i", "b01f"), ("b01f", "01io", "b01f")])
    else:
        labels = tuple("".join(rng.permutation(list(axes + spatial))) for axes in ("bf", "oi", "bf"))
    x = _shape(rng, dtype, labels[0], {"b": images * batch_groups, "f": inputs * groups, **x_sizes}, plain)
    taps = {axis: dim.size for axis, dim in zip(spatial, window, strict=True)}
    w = _shape(rng, dtype, labels[1], {"o": outputs, "i": inputs, **taps}, plain)
    y = _shape(rng, dtype, labels[2], {"b": images, "f": outputs, **y_sizes}, plain)
    operands, result = {"backward_input": ((y, w), x), "backward_filter": ((x, y), w)}.get(target, ((x, w), y))
    op = Convolution(target, operands, result, labels, tuple(window), batch_groups)
    if target != "bias_activation":
        return op
    op = replace(op, operands=(x, w, Shape(dtype, (outputs,), (0,))), activation="relu")
    if plain:
        return op
    op = replace(op, result_scale=pick([1.0, 1.0, 0.5, -1.0]), leak=0.2)
    op = replace(op, activation=pick(["none", "relu", "relu6", "elu", "leaky_relu"]))
    return pick([op, replace(op, operands=(*op.operands, y), side_scale=pick([1.0, 2.0]))])


def _to_canonical(op, role):
    shape = (*op.operands, op.result)[op.roles.index(role)]
    labels = op.labels[{"x": 0, "w": 1}.get(role, 2)]
    in_memory = [labels[axis] for axis in reversed(shape.minor_to_major)]
    order = [in_memory.index(label) for label in ("oi" if role == "w" else "bf") + "012"[: len(op.window)]]
    return [shape.dims[axis] for axis in reversed(shape.minor_to_major)], order


def tensors(op):
    """Every buffer as the autotuner fills it, with its axes as batch, feature, spatial."""
    found, offset = {}, 0
    for role, shape in zip(op.roles, (*op.operands, op.result), strict=True):
        flat = table(shape.dtype, op.fill)[(offset + np.arange(shape.size)) % PERIOD]
        offset += shape.size
        if role == "bias":
            found[role] = flat.reshape(-1, *[1] * len(op.window))
        else:
            dims, order = _to_canonical(op, role)
            found[role] = flat.reshape(dims).transpose(order)
    return found


def flatten(op, values):
    return values.transpose(np.argsort(_to_canonical(op, op.roles[-1])[1])).ravel()


def sums(op, buffers):
    """The convolution, one (output position, filter tap) pair at a time."""
    x, w, y = (buffers[role] for role in "xwy")
    result = np.zeros_like(buffers[op.roles[-1]])
    groups = op.feature_groups * op.batch_groups
    per_group = w.shape[0] // groups
    for out, tap in itertools.product(np.ndindex(y.shape[2:]), np.ndindex(w.shape[2:])):
        dilated = [
            o * d.stride + t * d.filter_dilation - d.pad_low for o, t, d in zip(out, tap, op.window, strict=True)
        ]
        at = [position / dim.input_dilation for position, dim in zip(dilated, op.window, strict=True)]
        if not all(position.is_integer() and 0 <= position < n for position, n in zip(at, x.shape[2:], strict=True)):
            continue
        tap = [dim.size - 1 - t if dim.reversed else t for t, dim in zip(tap, op.window, strict=True)]
        for group in range(groups):
            part = lambda size, group=group: slice(group * size, (group + 1) * size)  # noqa: E731
            lead = (part(y.shape[0]), slice(None)) if op.batch_groups > 1 else (slice(None), part(w.shape[1]))
            xi, wi, yi = (
                (*lead, *map(int, at)),
                (part(per_group), slice(None), *tap),
                (slice(None), part(per_group), *out),
            )
            if op.target == "backward_input":
                result[xi] += y[yi] @ w[wi]
            elif op.target == "backward_filter":
                result[wi] += y[yi].T @ x[xi]
            else:
                result[yi] += x[xi] @ w[wi].T
    return result


def output(op, fault=None):
    """The flat result in float64, as a kernel with this fault would compute it."""
    buffers = tensors(op)
    if fault == "terms_dropped":  # the loop over images or channels stops early
        role, axis = {"backward_filter": ("y", 0), "backward_input": ("y", 1)}.get(op.target, ("w", 1))
        buffers[role] = kept = buffers[role].copy()
        rows = op.term_grid[0]
        lost = np.arange(kept.shape[axis]) % rows >= rows - math.ceil(rows / 3)
        np.moveaxis(kept, axis, 0)[lost] = 0
    values = op.result_scale * sums(op, buffers)
    values += op.side_scale * buffers.get("side", 0) * (fault != "side_input_dropped")
    values += buffers.get("bias", 0) * {"bias_dropped": 0, "bias_doubled": 2}.get(fault, 1)
    values = activate(values, "none" if fault == "activation_skipped" else op.activation, op.leak)
    planted = {
        "activation_added": lambda: np.clip(values, 0, 6),
        "scaled": lambda: values * 1.37,
        "unwritten": lambda: buffers[op.roles[-1]],
        "non_finite": lambda: np.full_like(values, np.nan),
    }
    return flatten(op, planted.get(fault, lambda: values)())


def failing(first, second, tolerance=0.1):
    with np.errstate(invalid="ignore"):
        passes = np.abs(first - second) / (np.maximum(np.abs(first), np.abs(second)) + 1) < tolerance
    return np.flatnonzero(~passes)[:10]


def block(hlo, indices, first, second, line=705):
    differences = [
        f"E0000 00:00:1709287200.000001 41 buffer_comparator.cc:1137] Difference at {index}: {a:g}, expected {b:g}\n"
        for index, a, b in zip(indices, first, second, strict=True)
    ]
    return f"{''.join(differences)}{PICKER}:{line}] {MESSAGE}\n{hlo} for {REFERENCE} vs {CANDIDATE}\n"


def planted_log(op, fault, wrong_first, tolerance=0.1):
    """The block that XLA would print, or None if it would notice fewer than six differences."""
    number_format = FORMATS[op.result.dtype]
    sides = [round_to(output(op, None), number_format), round_to(output(op, fault), number_format)]
    first, second = sides[::-1] if wrong_first else sides
    indices = failing(first, second, tolerance)
    return block(format_op(op), indices, first[indices], second[indices]) if len(indices) >= 6 else None
