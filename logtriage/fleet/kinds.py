"""Tells one log from many. The bare command asks at start-up, so this imports little."""

import os

from logtriage._errors import InputError
from logtriage.ingest.streams import decompress, peek, read_chunks

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_BUNDLE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
_TAR_MAGIC = slice(257, 262)


def has_bundle_name(name: str) -> bool:
    return name.lower().endswith(_BUNDLE_SUFFIXES)


def is_bundle(path: str) -> bool:
    """By content: a ticket system may rename an attachment. A pipe is left unread."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            head = peek(decompress(read_chunks(file, 4096), []), _TAR_MAGIC.stop)[0]
    except (OSError, InputError):
        return False
    return head.startswith(ZIP_MAGIC) or head[_TAR_MAGIC] == b"ustar"


def has_wildcard(path: str) -> bool:
    return any(mark in path for mark in "*?[")


def is_glob(path: str) -> bool:
    return has_wildcard(path) and not os.path.lexists(path)


def needs_scan(path: str) -> bool:
    return "://" in path or os.path.isdir(path) or is_glob(path) or is_bundle(path)
