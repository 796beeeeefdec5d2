"""Printing what is too long to hold."""

import os
import sys
from collections.abc import Iterable

import typer

_BROKEN_PIPE = 141


def stream(pieces: Iterable[str]) -> None:
    """Print in UTF-8 unless to a console. If the reader has gone, as `head` does, stop the work as well."""
    if hasattr(sys.stdout, "reconfigure") and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        for piece in pieces:
            sys.stdout.write(piece)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_BROKEN_PIPE) from None
