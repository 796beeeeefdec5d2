"""Parses the convolution that XLA prints, as far as the log holds it."""

import functools
import re
from dataclasses import dataclass
from typing import Literal

from logtriage.numerics.activations import Activation
from logtriage.numerics.convolution import Convolution, Shape, Target, WindowDim
from logtriage.numerics.formats import FORMATS

Obstacle = Literal[
    "no_op", "cut_off", "malformed", "unsupported_type", "reordered_int8", "graph", "activation", "too_large"
]

_LARGEST_DIMENSION = 2**31
_LARGEST_BUFFER = 2**48
_SHAPE = re.compile(r"([a-z]\w*)\[([\d,]*)\](\{[\d,]*(?=[:}])|\{)?")
_TARGETS: dict[str, Target] = {
    "convBiasActivationForward": "bias_activation",
    "convForward": "forward",
    "convBackwardInput": "backward_input",
    "convBackwardFilter": "backward_filter",
    # The instruction's name comes first, so it survives a cut.
    "cudnn-conv-bw-input": "backward_input",
    "cudnn-conv-bw-filter": "backward_filter",
    "cudnn-conv-bias-activation": "bias_activation",
}
_ACTIVATIONS: dict[str, Activation] = {
    **dict.fromkeys(("0", "kNone"), "none"),
    **dict.fromkeys(("1", "kSigmoid"), "sigmoid"),
    **dict.fromkeys(("2", "kRelu"), "relu"),
    **dict.fromkeys(("3", "kRelu6"), "relu6"),
    **dict.fromkeys(("5", "kTanh"), "tanh"),
    **dict.fromkeys(("7", "kElu"), "elu"),
    **dict.fromkeys(("8", "kLeakyRelu"), "leaky_relu"),
}
_ALGORITHM = r"eng\d{1,6}\{[\w=,-]{0,200}\}|-?\d{1,6}(?:[+#]TC)?"
_ALGORITHMS = re.compile(rf"for({_ALGORITHM})vs({_ALGORITHM})")
_NUMBER = r"-?\d{1,20}(?:\.\d{1,20})?(?:e[-+]?\d{1,2})?"


class NotReplayableError(Exception):
    def __init__(self, obstacle: Obstacle) -> None:
        super().__init__(obstacle)
        self.obstacle = obstacle


@dataclass(frozen=True)
class PrintedOp:
    """None marks what the text does not say."""

    result: Shape
    operands: tuple[Shape, ...]
    has_all_operands: bool
    target: Target | None
    labels: tuple[str, str, str] | None
    window: tuple[WindowDim, ...] | None
    batch_groups: int
    result_scale: float | None
    side_scale: float | None
    activation: Activation | None
    leak: float | None
    # The text reaches the end of the instruction, so a missing setting has its default.
    is_whole: bool


def _squeeze(text: str) -> str:
    """Drop white space, which carries no meaning here and which wrapping moves."""
    return "".join(text.split()).replace("\\", "")


def parse_algorithms(text: str) -> tuple[str, str] | None:
    """The reference and the candidate."""
    found = _ALGORITHMS.findall(_squeeze(text))
    return (found[0][0], found[0][1]) if found else None


def _integers(text: str, separator: str) -> tuple[int, ...]:
    parts = text.split(separator) if text else []
    if any(len(part) > 18 for part in parts):
        raise NotReplayableError("too_large")
    return tuple(int(part) for part in parts)


def _parse_shape(found: re.Match[str]) -> Shape:
    dtype, dims, layout = found[1], _integers(found[2], ","), found[3]
    if dtype not in FORMATS or dtype == "tf32":
        raise NotReplayableError("unsupported_type")
    order = _integers(layout[1:], ",") if layout and layout != "{" else tuple(reversed(range(len(dims))))
    shape = Shape(dtype, dims, order)
    if not 1 <= len(dims) <= 6 or sorted(order) != list(range(len(dims))) or not shape.size:
        raise NotReplayableError("malformed")
    if max(dims) > _LARGEST_DIMENSION or shape.size > _LARGEST_BUFFER:
        raise NotReplayableError("too_large")
    return shape


def parse_window(text: str) -> tuple[WindowDim, ...]:
    fields = dict(re.findall(r"(size|stride|pad|lhs_dilate|rhs_dilate|rhs_reversal)=([-\dx_]*\d)", text))
    sizes = _integers(fields.get("size", ""), "x")
    rank = len(sizes)
    pads = [_integers(pair, "_") for pair in fields["pad"].split("x")] if "pad" in fields else [(0, 0)] * rank
    columns = [
        _integers(fields[name], "x") if name in fields else (default,) * rank
        for name, default in (("stride", 1), ("lhs_dilate", 1), ("rhs_dilate", 1), ("rhs_reversal", 0))
    ]
    window = tuple(
        WindowDim(size, stride, low, high, lhs, rhs, bool(flip))
        for size, (low, high), stride, lhs, rhs, flip in zip(sizes, pads, *columns, strict=True)
    )
    if not rank or any(min(d.size, d.stride, d.input_dilation, d.filter_dilation) < 1 for d in window):
        raise NotReplayableError("malformed")
    if any(abs(number) > 2**24 for dim in window for number in dim):
        raise NotReplayableError("too_large")
    return window


def _setting(config: str, name: str, value: str) -> str | None:
    """Keys were camelCase until TF 2.4. A value counts only if something follows it, as it may be cut."""
    found = re.search(rf'"{name.replace("_", "_?")}":"?({value})"?[,}}]', config, re.IGNORECASE)
    return found[1] if found else None


def _number(config: str, name: str) -> float | None:
    text = _setting(config, name, _NUMBER)
    return None if text is None else float(text)


def _parse(text: str) -> PrintedOp:
    # Metadata quotes the user's op, whose settings are not this instruction's.
    head = re.split("metadata=|backend_config=", text)[0]
    config = text.rpartition("backend_config=")[2] if "backend_config=" in text else ""
    if "convForwardGraph" in head:
        raise NotReplayableError("graph")
    if "?" in head.partition("dim_labels=")[2][:30] or _setting(config, "reordered_int8_nchw_vect", "true"):
        raise NotReplayableError("reordered_int8")
    before, call, after = head.partition("custom-call(")
    result = _SHAPE.search(before)
    if not result:
        raise NotReplayableError("malformed" if call else "no_op")
    operand_list, closed, _ = after.partition(")")
    operands = tuple(map(_parse_shape, list(_SHAPE.finditer(operand_list))[:4]))
    if len(operands) < 2:
        raise NotReplayableError("cut_off")
    window = re.search(r"window=\{([\w=-]*)\}", after)
    labels = re.search(r"dim_labels=([bf012]{3,5})_([oi012]{3,5})->([bf012]{3,5})", after)
    batch_groups = re.search(r"batch_group_count=(\d{1,9})", after)
    mode = _setting(config, "activation_mode", r"\w+")
    if mode is not None and mode not in _ACTIVATIONS:
        raise NotReplayableError("activation")
    return PrintedOp(
        result=_parse_shape(result),
        operands=operands,
        has_all_operands=bool(closed),
        target=next((target for name, target in _TARGETS.items() if name in head), None),
        labels=(labels[1], labels[2], labels[3]) if labels and len(labels[1]) == len(labels[3]) else None,
        window=parse_window(window[1]) if window else None,
        batch_groups=max(1, int(batch_groups[1])) if batch_groups else 1,
        result_scale=_number(config, "conv_result_scale"),
        side_scale=_number(config, "side_input_scale"),
        activation=_ACTIVATIONS[mode] if mode else None,
        leak=_number(config, "leakyrelu_alpha"),
        is_whole=bool(_ALGORITHMS.search(text)) or (config.count("{") == config.count("}") > 0),
    )


@functools.lru_cache(maxsize=64)  # each algorithm that mismatches prints the op again
def parse_op(text: str) -> PrintedOp:
    try:
        return _parse(_squeeze(text))
    except ValueError as error:
        raise NotReplayableError("malformed") from error


def format_shape(shape: Shape) -> str:
    return f"{shape.dtype}[{','.join(map(str, shape.dims))}]{{{','.join(map(str, shape.minor_to_major))}}}"


def format_op(op: Convolution) -> str:
    """The op as XLA would print it, built from parsed numbers alone. `parse_op` reads it back."""
    settings = {
        "size": [str(dim.size) for dim in op.window],
        "stride": [str(dim.stride) for dim in op.window],
        "pad": [f"{dim.pad_low}_{dim.pad_high}" for dim in op.window],
        "lhs_dilate": [str(dim.input_dilation) for dim in op.window],
        "rhs_dilate": [str(dim.filter_dilation) for dim in op.window],
        "rhs_reversal": [str(int(dim.reversed)) for dim in op.window],
    }
    defaults = {"size": "", "pad": "0_0", "rhs_reversal": "0"}
    window = " ".join(f"{k}={'x'.join(v)}" for k, v in settings.items() if set(v) != {defaults.get(k, "1")})
    groups = f", feature_group_count={op.feature_groups}" if op.feature_groups > 1 else ""
    groups += f", batch_group_count={op.batch_groups}" if op.batch_groups > 1 else ""
    target = next(name for name, target in _TARGETS.items() if target == op.target)
    mode = next(name for name, activation in _ACTIVATIONS.items() if activation == op.activation and name[0] == "k")
    return (
        f"({format_shape(op.result)}, u8[0]{{0}}) custom-call({', '.join(map(format_shape, op.operands))}), "
        f"window={{{window}}}, dim_labels={op.labels[0]}_{op.labels[1]}->{op.labels[2]}{groups}, "
        f'custom_call_target="__cudnn${target}", backend_config={{"conv_result_scale":{op.result_scale!r},'
        f'"activation_mode":"{mode}","side_input_scale":{op.side_scale!r},"leakyrelu_alpha":{op.leak!r}}}'
    )
