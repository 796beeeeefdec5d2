"""`tf-triage redact`."""

import sys
from pathlib import Path
from typing import Annotated

from logtriage.cli import _options as options
from logtriage.cli._output import emit, stream
from logtriage.ingest.sources import named, open_log
from logtriage.rules.catalogue import load_catalogue
from logtriage.support.redaction.logs import redact_log
from logtriage.support.redaction.redactor import Redactor


def command(
    log: Annotated[Path, options.log_argument("A log in any carrier.")] = Path("-"),
    patterns: options.PatternsOption = None,
) -> None:
    """Print a log as plain text, with placeholders for its names, addresses and secrets.

    Detection is by form, and can miss things: read the result before you publish it.
    """
    notes: list[str] = []
    redactor = Redactor(load_catalogue(patterns))
    with open_log(named(log)) as (chunks, _):
        stream(redact_log(chunks, redactor, notes))
    for note in notes:
        emit(f"Note: {note}", sys.stderr)
