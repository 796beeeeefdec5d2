"""`triage`: the whole path from bytes to report."""

import contextlib
import io
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, Literal

from logtriage._errors import InputError, TriageError
from logtriage.analysis.assemble import build_report
from logtriage.ingest.reader import read_text
from logtriage.ingest.streams import CHUNK_BYTES, Chunks, read_chunks
from logtriage.report.model import Report
from logtriage.rules.catalogue import Catalogue, StrPath, load_catalogue
from logtriage.rules.matcher import Matcher
from logtriage.rules.scanner import scan
from logtriage.rules.tally import Tally

Log = str | bytes | os.PathLike[str] | IO[bytes] | IO[str]
_LONGEST_PATH = 1000
_LOG_NAME = re.compile(r"[\w./\\:~-]+\.(?:log|txt|out|err|json|ipynb|csv|gz|bz2|xz|zst)")


def triage_chunks(
    chunks: Chunks,
    catalogue: Catalogue,
    source: str | None = None,
    ignore: Collection[str] = (),
    expect_gpu: bool = False,
) -> Report:
    catalogue.require(*ignore)
    tally = Tally()
    text, origins = read_text(chunks, tally.notes)
    scan(text, origins, Matcher(catalogue), tally)
    return build_report(tally, catalogue, source, ignore, expect_gpu)


def _encoded(stream: IO[str]) -> Chunks:
    while text := stream.read(CHUNK_BYTES // 4):
        yield text.encode("utf-8", "replace")


def _names_a_file(text: str) -> bool:
    """A mistyped name must be an error, not a log in which nothing is found."""
    if len(text) > _LONGEST_PATH or "\n" in text:
        return False
    return os.path.isfile(text) or bool(_LOG_NAME.fullmatch(text))


@contextlib.contextmanager
def open_log(log: Log) -> Iterator[tuple[Chunks, str | None]]:
    """The log's bytes and its name."""
    if isinstance(log, str) and _names_a_file(log):
        log = Path(log)
    try:
        if isinstance(log, os.PathLike):
            with open(log, "rb") as file:
                yield read_chunks(file), os.fsencode(log).decode("utf-8", "replace")
        elif isinstance(log, str):
            yield _encoded(io.StringIO(log, newline="")), None
        elif isinstance(log, bytes | bytearray):
            yield read_chunks(io.BytesIO(log)), None
        elif not hasattr(log, "read"):
            raise TriageError(f"expected a path, text, bytes or an open file, not {type(log).__name__}")
        else:
            yield (_encoded(log) if isinstance(log.read(0), str) else read_chunks(log)), None  # type: ignore[arg-type]
    except OSError as error:
        name = os.fspath(log) if isinstance(log, os.PathLike) else "the input"
        raise InputError(f"cannot read {name}: {error.strerror or error}") from error


def triage(
    log: Log,
    *,
    patterns: StrPath | Iterable[StrPath] = (),
    ignore: str | Iterable[str] = (),
    expect_gpu: bool = False,
    rerun: Literal["tensorflow"] | None = None,
) -> Report:
    """Read a log and say what it means.

    `log` is a `pathlib.Path`, an open file, bytes, or text. A one-line string that names an existing file is read
    as that file, so pass text from an untrusted source as bytes.
    `patterns` are folders of your own rules, and `ignore` the ids of rules to leave out. With `expect_gpu`,
    running on the CPU is fatal. `rerun="tensorflow"` also runs each flagged op through TensorFlow's CPU kernels.

    Raises `InputError` if the log is empty or unreadable, and `PatternError` if a pattern file is broken.
    """
    catalogue = load_catalogue([patterns] if isinstance(patterns, str | os.PathLike) else patterns)
    if rerun:
        from logtriage.live.rerun import require_framework

        require_framework(rerun)
    with open_log(log) as (chunks, source):
        report = triage_chunks(
            chunks, catalogue, source, {ignore} if isinstance(ignore, str) else set(ignore), expect_gpu
        )
    if rerun:
        from logtriage.live.rerun import add_reruns

        add_reruns(report)
    return report
