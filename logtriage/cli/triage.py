"""The bare command: read one log."""

import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from logtriage._api import open_log, triage_chunks
from logtriage._errors import InputError, TriageError
from logtriage._version import __version__
from logtriage.cli import _options as options
from logtriage.cli._output import emit, print_report
from logtriage.cli._reading import Reading
from logtriage.report.model import Report
from logtriage.rules.catalogue import load_catalogue

_INTERRUPTED = 130


class Rerun(str, Enum):
    tensorflow = "tensorflow"


def _print_version(wanted: bool) -> None:
    if wanted:
        emit(f"tf-triage {__version__}")
        raise typer.Exit


def _read(path: Path | None, patterns: list[Path], ignore: list[str], expect_gpu: bool) -> tuple[Report, bool]:
    """The report, and whether Ctrl-C cut it short."""
    catalogue = load_catalogue(patterns)
    if path is None and sys.stdin is None:
        raise InputError("there is no input: name a file")
    with open_log(path or sys.stdin.buffer) as (chunks, source):
        reading = Reading(path.stat().st_size if path else None)
        try:
            with reading.watching():
                report = triage_chunks(reading.follow(chunks), catalogue, source, ignore, expect_gpu)
        except InputError:
            if reading.interrupted:
                raise typer.Exit(_INTERRUPTED) from None
            raise
    if reading.interrupted:
        report.notes.insert(0, f"Interrupted after {reading.bytes_read:,} bytes: the rest of the log was not read.")
    return report, reading.interrupted


def command(
    context: typer.Context,
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="Default: standard input.")] = None,
    format: options.FormatOption = options.Format.text,
    show_all: options.AllOption = False,
    ignore: options.IgnoreOption = None,
    fail_on: options.FailOnOption = options.FailOn.results_at_risk,
    patterns: options.PatternsOption = None,
    expect_gpu: options.ExpectGpuOption = False,
    rerun: Annotated[
        Rerun | None, typer.Option(help="Also run each flagged op through this framework's CPU kernels.")
    ] = None,
    _version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Read a TensorFlow, XLA or cuDNN log, rerun a flagged op on the CPU, and say what it means.

    Exits 0 if no known problem stops the run or puts its results at risk, 1 if one does, and 2 if the input or the
    usage is wrong.
    """
    if not files and sys.stdin and sys.stdin.isatty():
        emit(context.get_help(), sys.stderr)
        raise typer.Exit(2)
    if files and len(files) > 1:
        raise TriageError("give one file")
    if rerun:
        from logtriage.live.rerun import add_reruns, require_framework

        require_framework(rerun.value)
    path = files[0] if files and str(files[0]) != "-" else None
    report, interrupted = _read(path, patterns or [], ignore or [], expect_gpu)
    if rerun and not interrupted:
        add_reruns(report)
    print_report(report, format.value, show_all)
    raise typer.Exit(_INTERRUPTED if interrupted else report.exit_status(fail_on.value))
