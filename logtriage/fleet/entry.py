"""One log to be read: plain data, which can be sent to another process or machine."""

import os
from typing import IO, Any, NamedTuple, cast

from logtriage._errors import TriageError


class Entry(NamedTuple):
    name: str
    # An absolute path or an fsspec URL.
    location: str = ""
    size: int = 0
    # Its place in the bundle at `location`.
    member: int | None = None
    # The log itself, where a worker could not open it, or only at great cost.
    data: bytes | None = None
    error: str | None = None


def is_url(path: str) -> bool:
    return "://" in path


def printable(name: str) -> str:
    """A file's name may be any bytes, and a report is Unicode."""
    return os.fsencode(name).decode("utf-8", "replace")


def reason(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError):
        return "No such file or directory"
    return printable(getattr(error, "strerror", None) or str(error) or type(error).__name__)


def file_system(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    try:
        from fsspec.core import url_to_fs
    except ImportError as error:
        raise TriageError("reading a URL needs fsspec: install tf-triage with its extra [cluster]") from error
    try:
        return cast(tuple[Any, str], url_to_fs(url))
    except (ImportError, ValueError) as error:
        raise TriageError(f"cannot read {url.partition('://')[0]}:// URLs: {error}") from error


def open_location(location: str) -> IO[bytes]:
    if not is_url(location):
        return open(location, "rb")
    system, path = file_system(location)
    return cast(IO[bytes], system.open(path, "rb"))
