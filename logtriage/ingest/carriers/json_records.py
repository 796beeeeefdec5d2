"""A JSON object for each piece of the log: Kaggle's download and live stream, Docker, Colab's app.log."""

import json
import re
from collections.abc import Iterator
from typing import Any

from logtriage._limits import CARRIER_LINE_CHARS, JSON_DEPTH
from logtriage.ingest.carriers.json_tokens import unescape
from logtriage.ingest.carriers.lines import Line, Lines, Stage, StreamJoiner
from logtriage.ingest.prefixes import strip_prefixes

# The first two hold any piece of a stream; the others hold whole messages.
_PIECES = ("data", "log")
_MESSAGES = ("msg", "message", "textPayload")
_OPENING = re.compile(r'\s*(?:data: ?)?[\[,\s]*(?=\{(?:\s*"|\s*$))')
_SEPARATOR = re.compile(r"[\[\],\s]*")
_PAYLOAD = re.compile(r'"(?P<key>data|log|msg|message|textPayload)"\s*:\s*"(?P<text>[^"\\]*(?:\\.[^"\\]*)*)')
_SIGNATURE = re.compile(r'"(?:stream_name|log|msg|message|textPayload)"\s*:\s*"')
_LEVEL_PREFIXES = {"ERROR": "ERROR: ", "CRITICAL": "ERROR: ", "FATAL": "FATAL: ", "WARNING": "WARNING: "}
_DAMAGED = (
    f"Some JSON records are truncated, invalid or nested over {JSON_DEPTH} deep; "
    "their text was read as far as possible."
)
_decode = json.JSONDecoder(strict=False).raw_decode


def _json_part(text: str) -> str | None:
    if "{" not in text:
        return None
    text = strip_prefixes(text)[0]
    opening = _OPENING.match(text)
    return text[opening.end() :] if opening else None


def detect(sample: list[str]) -> Stage | None:
    for index, text in enumerate(sample):
        part = _json_part(text)
        if part and _SIGNATURE.search(" ".join(sample[index : index + 8]) if part.strip() == "{" else part):
            return _unwrap
    return None


def _one_record_a_line(lines: Lines) -> Lines:
    """Undo pretty-printing."""
    held: list[Line] = []
    size = depth = 0
    for line in lines:
        bare = line.text.strip()
        if not held and bare not in ("{", "[{", ",{"):
            yield line
            continue
        held.append(line)
        size += len(bare) + 1
        depth += bare.endswith("{") - bare.startswith("}")
        if depth <= 0:
            yield Line(" ".join(part.text.strip() for part in held), held[0].position)
        elif size > CARRIER_LINE_CHARS:
            yield from held
        else:
            continue
        held, size, depth = [], 0, 0
    if held and _SIGNATURE.search(cut_off := " ".join(part.text.strip() for part in held)):
        yield Line(cut_off, held[0].position)
    else:
        yield from held


def _objects(text: str, notes: list[str]) -> Iterator[dict[str, Any]]:
    offset = 0
    while offset < len(text):
        try:
            value, offset = _decode(text, offset)
        except (ValueError, RecursionError):
            salvaged = list(_PAYLOAD.finditer(text, offset))
            if (salvaged or text.startswith('{"', offset)) and _DAMAGED not in notes:
                notes.append(_DAMAGED)
            yield from ({payload["key"]: unescape(payload["text"]) + "\n"} for payload in salvaged)
            return
        if isinstance(value, dict):
            yield value
        offset = gap.end() if (gap := _SEPARATOR.match(text, offset)) else offset


def _payload(record: dict[str, Any]) -> str | None:
    for key in _PIECES:
        if isinstance(text := record.get(key), str):
            return text
    for key in _MESSAGES:
        if isinstance(text := record.get(key), str):
            # Only Python's own level is kept: Colab's and Cloud Logging's label the stream, not the message.
            return _LEVEL_PREFIXES.get(str(record.get("levelname")), "") + text.removesuffix("\n") + "\n"
    return None


def _unwrap(lines: Lines, notes: list[str]) -> Lines:
    joiner = StreamJoiner()
    first = None
    delivered = cursor = 0
    array_is_open = False
    for line in _one_record_a_line(lines):
        bare = line.text.strip()
        part = _json_part(line.text)
        records = [(record, text) for record in _objects(part or "", notes) if (text := _payload(record)) is not None]
        if bare == "[" or (records and bare.startswith("[{")):
            array_is_open = True
        if bare == "]" or (records and bare.endswith("]")):
            array_is_open = False
        if not records and bare not in ("", "[", "]"):
            yield line
        for record, text in records:
            if bare.startswith("data:"):
                # Kaggle's live stream starts again from its first record after a reconnect.
                cursor = 1 if record == first else cursor + 1
                first = first or record
                if cursor <= delivered:
                    continue
                delivered = cursor
            yield from joiner.add(str(record.get("stream_name") or record.get("stream")), text, line.position)
    yield from joiner.flush()
    if array_is_open and _DAMAGED not in notes:
        notes.append("The JSON array is truncated: the end of the log is missing.")
