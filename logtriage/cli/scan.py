"""`tf-triage scan`."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated, Optional

import typer

from logtriage.cli import _options as options
from logtriage.cli._interrupts import INTERRUPTED
from logtriage.cli._output import StatusLine, stream
from logtriage.fleet.scan import scanning
from logtriage.fleet.summary import Counts
from logtriage.fleet.worker import Result, Settings
from logtriage.model.scan import Summary
from logtriage.render.scan import SCAN_FORMATS
from logtriage.rules.files import read_pattern_files


class _Tracker:
    """Counts rows on their way to the output. After Ctrl-C, the output is still finished."""

    def __init__(self, with_harmless: bool) -> None:
        self.interrupted = False
        self._counts = Counts()
        self._with_harmless = with_harmless

    def rows(self, results: Iterator[Result]) -> Iterator[str]:
        status = StatusLine()
        try:
            for result in results:
                status.close()
                yield from result.rows
                sys.stdout.flush()
                self._counts.merge(result.counts)
                rate = self._counts.logs / (time.monotonic() - status.start or 1)
                status.draw(f"read {self._counts.logs:,} logs, {rate:,.0f} a second")
        except KeyboardInterrupt:
            self.interrupted = True
        finally:
            status.close()

    def summary(self) -> Summary:
        summary = self._counts.summary(self._with_harmless)
        if self.interrupted:
            summary.notes.insert(0, "Interrupted: the remaining logs were not read.")
        return summary


def command(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Files, folders, globs, zip or tar bundles, or fsspec URLs.")
    ],
    format: options.ScanFormatOption = options.ScanFormat.text,
    show_all: Annotated[bool, typer.Option("--all", help="Rank harmless messages among the causes too.")] = False,
    ignore: options.IgnoreOption = None,
    fail_on: options.FailOnOption = options.FailOn.results_at_risk,
    patterns: options.PatternsOption = None,
    expect_gpu: options.ExpectGpuOption = False,
    redact: options.RedactOption = False,
    jobs: Annotated[
        Optional[int], typer.Option(min=1, metavar="N", help="Local processes. Default: one a core.")
    ] = None,
    scheduler: Annotated[Optional[str], typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
) -> None:
    """Read many logs: print a row for each, then their causes ranked by the number of logs.

    Exits 1 if a known problem stops some run or puts its results at risk, or else 2 if some log could not be read.
    """
    settings = Settings(format.value, read_pattern_files(patterns), frozenset(ignore or []), expect_gpu, redact)
    tracker = _Tracker(show_all)
    with scanning(paths, settings, jobs, scheduler) as results:
        stream(SCAN_FORMATS[format.value].document(tracker.rows(results), tracker.summary))
    raise typer.Exit(INTERRUPTED if tracker.interrupted else tracker.summary().exit_status(fail_on.value))
