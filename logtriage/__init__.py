"""Says whether an alarming TensorFlow, XLA or cuDNN message is benign or a real bug, why, and what to do.

The names in `__all__` are the public API. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING

from logtriage._version import __version__

if TYPE_CHECKING:
    from logtriage._api import triage
    from logtriage._errors import InputError, PatternError, TriageError
    from logtriage.live.capture import watch
    from logtriage.live.check import check
    from logtriage.live.compare import compare
    from logtriage.notebook import load_ipython_extension, unload_ipython_extension
    from logtriage.report.model import Finding, Report

__all__ = [
    "Finding",
    "InputError",
    "PatternError",
    "Report",
    "TriageError",
    "__version__",
    "check",
    "compare",
    "load_ipython_extension",
    "triage",
    "unload_ipython_extension",
    "watch",
]

# Imported on first use, so that `import logtriage` costs nothing.
_HOMES = {
    "Finding": "report.model",
    "InputError": "_errors",
    "PatternError": "_errors",
    "Report": "report.model",
    "TriageError": "_errors",
    "check": "live.check",
    "compare": "live.compare",
    "load_ipython_extension": "notebook",
    "triage": "_api",
    "unload_ipython_extension": "notebook",
    "watch": "live.capture",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
