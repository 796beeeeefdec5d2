"""Fits out-of-memory advice to the sizes in the log."""

import math
import re

from logtriage.analysis.case import Case, Context
from logtriage.analysis.shapes import corruption
from logtriage.rules.schema import show

_GIB = 2**30
_ITEM_BYTES = {"half": 2, "bfloat16": 2, "double": 8, "int64": 8, "uint8": 1, "int8": 1, "bool": 1, "complex64": 8}
# Beyond any single accelerator.
_ABSURD = 300 * _GIB
_LARGEST_BATCH = 8192
_MOSTLY_FREE = 0.2
_WEIGHT_NODE = re.compile(
    r"(?i)adam|rmsprop|momentum|initializer|random_?uniform|truncated_?normal|assign|/kernel|embeddings"
)
_ACTIVATION_NODE = re.compile(r"^(?!.*grad).*(?:MatMul|Softmax|Conv|Relu|BatchNorm)")
_GROWTH = (
    "The framework reserves nearly all GPU memory first. Set TF_FORCE_GPU_ALLOW_GROWTH=true (for JAX, "
    "XLA_PYTHON_CLIENT_PREALLOCATE=false), and close other processes on the GPU; many reporters confirm this."
)


def _merged(cases: list[Case]) -> Case:
    """All lines of one failure, led by the first that gives a shape."""
    leader = next((case for case in cases if "shape" in case.finding.fields), cases[0])
    for case in cases:
        if case is not leader:
            leader.include(case)
            leader.finding.fields = {**case.finding.fields, **leader.finding.fields}
    return leader


def _requested_bytes(case: Case) -> float | None:
    fields = case.finding.fields
    if isinstance(shape := fields.get("shape"), list):
        return min(math.prod(filter(None, shape)) * _ITEM_BYTES.get(str(fields.get("dtype")), 4), 2**100)
    amount = re.match(r"(\d{1,30}(?:\.\d+)?)\.? ?([KMGTPE]?)", str(fields.get("amount", "")))
    return float(amount[1]) * 1024 ** " KMGTPE".index(amount[2] or " ") if amount else None


def _readable(size: float) -> str:
    return f"{size / _GIB:,.2f} GiB" if size >= _GIB else f"{size / 2**20:,.1f} MiB"


def _is_weight(shape: list[int | None], node: str) -> bool:
    if _WEIGHT_NODE.search(node):
        return True
    return len(shape) == 2 and (shape[0] or 0) > _LARGEST_BATCH and not _ACTIVATION_NODE.match(node)


def _first_step(case: Case, size: float | None) -> str | None:
    shape = case.finding.fields.get("shape")
    if isinstance(shape, list) and _is_weight(shape, case.finding.node or "") and (size or 0) > 50 * 2**20:
        case.finding.evidence.append(
            f"{show(shape)} looks like a weight or its optimiser state, whatever the batch is."
        )
        return "Shrink that layer: pool instead of flattening before it, or use fewer units or a smaller vocabulary."
    if size and size > _ABSURD:
        case.revise(verdict="user_error", explanation="No device has that much memory.")
        case.finding.advice.clear()
        return "Look for an accidental broadcast, such as [n] against [n, 1], or a whole data set passed as one batch."
    if case.finding.rule == "host-oom":
        return None
    if "Dst tensor" in case.group.event.text:
        case.finding.evidence.append(
            "`Dst tensor is not initialized` means that there was no room for a copy on the GPU."
        )
        return (
            "If it fails in fit() or predict(), feed the arrays in batches, since Keras copies them whole. If it fails "
            "while loading weights, the model does not fit: use half precision or a larger GPU."
        )
    return "Use a smaller batch or smaller inputs, or mixed precision."


def _judge_exhaustion(case: Case, context: Context) -> None:
    shape = case.finding.fields.get("shape")
    for dimension in filter(None, shape if isinstance(shape, list) else []):
        suspicion = corruption.suspect(dimension, None, corruption.circumstances(case, context))
        if suspicion and suspicion.verdict == "real_bug":
            corruption.apply(case, suspicion)
            return
    if size := _requested_bytes(case):
        case.finding.title += f" on a request for {_readable(size)}"
    if step := _first_step(case, size):
        case.finding.advice.insert(0, step)


def _judge_handle(case: Case, reports: list[Case]) -> None:
    free, total = (reports[0].finding.fields[name] for name in ("free", "total")) if reports else (0, 0)
    if isinstance(free, int) and isinstance(total, int) and 0 < total < 2**60 and free <= total:
        case.finding.evidence.append(f"{_readable(free)} of {_readable(total)} was free ({free / total:.0%}).")
        if free / total > _MOSTLY_FREE:
            case.finding.title += ", although memory is free"
            case.revise(explanation="Memory is not the cause, which leaves the driver and the library's version.")
            return
        case.finding.title += ", because GPU memory is full"
    elif case.finding.fields.get("status") == "CUDNN_STATUS_NOT_INITIALIZED":  # usually an old driver
        case.finding.advice.append(_GROWTH)
        return
    case.finding.advice.insert(0, _GROWTH)


def analyse(cases: list[Case], context: Context, _notes: list[str]) -> list[Case]:
    by_rule: dict[str, list[Case]] = {}
    for case in cases:
        by_rule.setdefault(case.finding.rule, []).append(case)
    reports = by_rule.pop("free-memory-report", [])
    leaders = [_merged(own) for own in by_rule.values()]
    handles = [case for case in leaders if case.finding.rule.endswith("-handle")]
    for case in leaders:
        if case in handles:
            _judge_handle(case, reports)
        else:
            _judge_exhaustion(case, context)
    if not handles:
        return leaders + ([_merged(reports)] if reports else [])
    for report in reports:
        handles[0].include(report, count=False)
    return leaders
