"""The whole path from bytes to report."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from logtriage.analysis.assemble import build_report
from logtriage.analysis.options import Options
from logtriage.ingest.prefilter import build_prefilter
from logtriage.ingest.reader import read_text
from logtriage.ingest.streams import Chunks
from logtriage.model.report import Finding, Report
from logtriage.reading.endings import add_exit_status
from logtriage.reading.loop import LITERALS
from logtriage.reading.run import Log
from logtriage.reading.scanner import scan
from logtriage.rules.catalogue import Catalogue
from logtriage.rules.matcher import Matcher
from logtriage.rules.schema import Rule


@contextlib.contextmanager
def warming_up(catalogue: Catalogue) -> Iterator[None]:
    """Shortens a process's first reading. Hyperscan compiles without the GIL, so other work can be done meanwhile."""
    compiling = threading.Thread(target=Matcher, args=(catalogue, build_prefilter, LITERALS))
    compiling.start()
    for model in (Rule, Finding, Report):
        model.model_rebuild()
    yield
    compiling.join()


def triage_chunks(
    chunks: Chunks,
    catalogue: Catalogue,
    source: str | None,
    options: Options,
    exit_status: Callable[[], int] | None = None,
) -> Report:
    """`exit_status` is asked, once the chunks have ended, how the program that wrote them did."""
    catalogue.require(*options.ignore)
    log = Log()
    scan(*read_text(chunks, log.notes), catalogue, log, large_file=options.large_file)
    if exit_status:
        add_exit_status(log.runs[-1], exit_status(), catalogue)
    return build_report(log, catalogue, source, options)
