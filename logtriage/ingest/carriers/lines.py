"""Lines that remember their place in the original file: what carrier stages take and give."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from logtriage._limits import CARRIER_LINE_CHARS, KIB, SAMPLE_BYTES
from logtriage.ingest.streams import Chunks
from logtriage.ingest.text import LOOKALIKES, decode
from logtriage.ingest.window import Origins, Position

_BATCH_CHARS = 256 * KIB
_OPEN_STREAMS = 64
_PLAIN = str.maketrans(dict(LOOKALIKES))


class Line(NamedTuple):
    text: str
    position: Position


Lines = Iterator[Line]
Stage = Callable[[Lines, list[str]], Lines]


def split_lines(chunks: Chunks) -> Lines:
    number = 1
    held = b""
    for chunk in chunks:
        *complete, held = (held + chunk).split(b"\n")
        for raw in complete:
            yield Line(decode(raw).removesuffix("\r"), Position(number))
            number += 1
        if len(held) > CARRIER_LINE_CHARS:
            # Cut between JSON records or progress updates where there are any.
            cut = max(held.rfind(b'{"'), held.rfind(b"\r"))
            cut = cut if cut > len(held) // 2 else len(held)
            yield Line(decode(held[:cut]), Position(number))
            held = held[cut:]
    if held:
        yield Line(decode(held), Position(number))


def sample_lines(lines: Lines) -> tuple[list[str], Lines]:
    head = []
    size = 0
    for line in lines:
        head.append(line)
        size += len(line.text) + 1
        if size >= SAMPLE_BYTES:
            break
    return [line.text[:SAMPLE_BYTES] for line in head], itertools.chain(head, lines)


def join_lines(lines: Lines, origins: Origins) -> Chunks:
    batch: list[str] = []
    size = 0
    for line in itertools.chain(lines, [None]):
        if line:
            origins.add(line.position)
            batch.append(line.text + "\n")
            size += len(line.text) + 16
        if size >= _BATCH_CHARS or not line:
            text = "".join(batch)
            if any(fancy in text for fancy in LOOKALIKES):
                text = text.translate(_PLAIN)
            yield text.encode("utf-8", "replace")
            batch, size = [], 0


class StreamJoiner:
    """Rebuilds lines from pieces of any size, keeping stdout and stderr apart."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[list[str], Position, int]] = {}

    def add(self, stream: str, text: str, position: Position) -> Lines:
        pieces, start, size = self._open.pop(stream, ([], position, 0))
        *complete, rest = text.split("\n")
        for piece in complete:
            yield Line("".join([*pieces, piece]).removesuffix("\r"), start)
            pieces, start, size = [], position, 0
        if rest or pieces:
            pieces.append(rest)
            self._open[stream] = pieces, start, size + len(rest) + 1
            # A progress bar never ends its line. Closing it at a redraw keeps a glued record's position exact.
            if rest.startswith(("\r", "\b")) and len(pieces) > 1:
                yield Line("".join(pieces[:-1]), start)
                self._open[stream] = [rest], position, len(rest)
            elif size > CARRIER_LINE_CHARS or len(self._open) > _OPEN_STREAMS:
                yield from self.flush()

    def flush(self) -> Lines:
        for pieces, start, _ in self._open.values():
            yield Line("".join(pieces), start)
        self._open.clear()
