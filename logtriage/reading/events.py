"""Typed events: what a log said, before anything is concluded from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from logtriage.ingest.records import Record
from logtriage.ingest.window import Position
from logtriage.rules.schema import Value

Tuner = Literal["conv", "gemm", "triton", "unknown"]
TEXT_CHARS = 1000
PRINTED_DIFFERENCES = 10


@dataclass(frozen=True, kw_only=True)
class Event:
    rule: str
    text: str
    position: Position
    fields: dict[str, Value] = field(default_factory=dict)
    rank: str | None = None
    thread: str | None = None
    source: str | None = None
    source_line: int | None = None
    source_path: str = ""
    # For a problem, the lines that continue its message.
    continuation: str = ""


@dataclass(frozen=True, kw_only=True)
class Difference(Event):
    """One element at which two algorithms' outputs differ."""

    index: int
    first: float
    second: float
    # "A, expected B" rather than the older "A vs B".
    says_expected: bool


@dataclass(frozen=True, kw_only=True)
class Mismatch(Event):
    """The autotuner's verdict on one candidate, with the differences that were printed for it."""

    tuner: Tuner
    differences: Sequence[Difference] = ()
    # The instruction and the two algorithms, as far as the log holds them.
    op: str = ""


def describe(record: Record, rule: str, fields: dict[str, Value]) -> dict[str, Any]:
    """What every event takes from its record."""
    message = record.message
    return {
        "rule": rule,
        "text": message.text[:TEXT_CHARS],
        "position": record.position,
        "fields": fields,
        "rank": message.rank,
        "thread": message.thread,
        "source": message.source,
        "source_line": message.source_line,
        "source_path": message.source_path,
    }
