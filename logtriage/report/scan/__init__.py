"""The result of a scan, and a module for each of its formats."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from logtriage.report.scan.model import ScannedLog, Summary


class ScanFormat(Protocol):
    def row(self, log: ScannedLog) -> str:
        """Runs on a worker, so that the client has only to pass text on."""

    def document(self, rows: Iterable[str], summary: Callable[[], Summary]) -> Iterator[str]:
        """The output, piece by piece. `summary` is complete once `rows` is exhausted."""


def scan_format(name: str) -> ScanFormat:
    return importlib.import_module(f"{__name__}.{name}_format")
