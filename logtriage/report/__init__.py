"""Private. The report model and one renderer for each format."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from logtriage._errors import TriageError

if TYPE_CHECKING:
    from logtriage.report.model import Report

# Each names a module with `render(report, show_all)`, which is imported only when it is used.
FORMATS = ("text", "json", "markdown", "html")


def render(report: "Report", format: str = "text", show_all: bool = False) -> str:
    if format not in FORMATS:
        raise TriageError(f"there is no format '{format}'; choose from {', '.join(FORMATS)}")
    renderer: Callable[[Report, bool], str] = importlib.import_module(f"{__name__}.{format}_format").render
    return renderer(report, show_all)
