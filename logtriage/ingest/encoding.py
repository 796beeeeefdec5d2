"""Brings any text encoding to bytes in which an ASCII literal can be searched."""

import codecs
import re

from logtriage._errors import InputError
from logtriage._limits import SAMPLE_BYTES
from logtriage.ingest.streams import Chunks, peek
from logtriage.ingest.text import LOOKALIKES, OCTAL_CONTROLS, likely_codec

_BOMS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_BINARY_FILES = {
    b"PK\x03\x04": "a zip file (`tf-triage scan` reads the logs in a bundle)",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"%PDF-": "a PDF file",
    b"\x7fELF": "a program",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array (`tf-triage compare` reads those)",
}
_NOT_IN_TEXT = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
_WIDE_RUN = re.compile(rb"(?:[ -~]\x00){24}")
_PROGRESS = re.compile(rb"\x08|/step|ETA:|it/s|s/it")


def _wide_encoding(sample: bytes) -> str | None:
    for bom, name in _BOMS:
        if sample.startswith(bom):
            return name
    half = len(sample) / 2
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if odd > 0.6 * half and even < 0.1 * half:
        return "utf-16-le"
    if even > 0.6 * half and odd < 0.1 * half:
        return "utf-16-be"
    return None


def _refuse_binary(sample: bytes) -> None:
    for signature, what in _BINARY_FILES.items():
        if sample.startswith(signature):
            raise InputError(f"the input is {what}, not a text log")
    if sample[257:262] == b"ustar":
        raise InputError("the input is a tar bundle, not a text log (`tf-triage scan` reads the logs in a bundle)")
    # Runs of NUL are no sign of binary: a crash or a log rotation leaves them in text files.
    body = sample.replace(b"\x00", b"")
    controls = len(body) - len(body.translate(None, _NOT_IN_TEXT))
    if controls > 0.05 * len(body) or (not body and len(sample) < SAMPLE_BYTES):
        raise InputError("the input is binary data, not a text log")


def _replace(chunks: Chunks, old: bytes, new: bytes) -> Chunks:
    held = b""
    for chunk in chunks:
        data = held + chunk
        partial = next((size for size in range(len(old) - 1, 0, -1) if data.endswith(old[:size])), 0)
        held = data[len(data) - partial :]
        yield data[: len(data) - partial].replace(old, new)
    yield held


def _replacements(sample: bytes) -> list[tuple[bytes, bytes]]:
    """What would hide a literal from the prefilter. Each costs a pass, so only those in the sample are made."""
    codec = likely_codec(sample)
    pairs = [(fancy.encode(codec, "ignore"), plain.encode()) for fancy, plain in LOOKALIKES.items()]
    if b"#015" in sample or b"#010" in sample:
        pairs += [(octal.encode(), control.encode()) for octal, control in OCTAL_CONTROLS.items()]
    if b"\x00" in sample and _WIDE_RUN.search(sample):  # PowerShell's >> appends UTF-16 to any file
        pairs += [(b"\x00", b""), (codecs.BOM_UTF16_LE, b"")]
    if b"\n" not in sample and (len(sample) < SAMPLE_BYTES or not _PROGRESS.search(sample)):
        pairs += [(b"\r", b"\n")]
    return [(old, new) for old, new in pairs if old and old in sample]


def searchable(chunks: Chunks) -> Chunks:
    sample, chunks = peek(chunks, SAMPLE_BYTES)
    if wide := _wide_encoding(sample):
        transcoded = (text.encode() for text in codecs.iterdecode(chunks, wide, "replace"))
        sample, chunks = peek(transcoded, SAMPLE_BYTES)
    if len(sample) < SAMPLE_BYTES and not sample.removeprefix(codecs.BOM_UTF8).strip():
        raise InputError("the input is empty (TensorFlow logs to stderr: capture it with 2>&1)")
    _refuse_binary(sample)
    for old, new in _replacements(sample):
        chunks = _replace(chunks, old, new)
    return chunks
