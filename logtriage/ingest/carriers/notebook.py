"""Jupyter notebooks. Only outputs are read: source code quotes messages without their having happened."""

import re

from logtriage.ingest.carriers.json_tokens import DamagedJsonError, strings, unescape
from logtriage.ingest.carriers.lines import Line, Lines, StreamJoiner
from logtriage.ingest.streams import Chunks
from logtriage.ingest.text import strip_controls
from logtriage.ingest.window import Position

_START = re.compile(rb'\s*\{\s*"(?:cells"\s*:\s*\[|nbformat"\s*:|nbformat_minor"\s*:|metadata"\s*:\s*\{)')
_NOTEBOOK_KEY = re.compile(rb'"(?:cells|nbformat|kernelspec|colab|language_info|widgets)"\s*:')
_ERROR_LINE = re.compile(r"[\w.]+(:|$)")


def is_notebook(head: bytes) -> bool:
    return bool(_START.match(head) and _NOTEBOOK_KEY.search(head))


class _Output:
    """One entry of a cell's `outputs`. Its keys come in any order."""

    def __init__(self, cell: int, index: int) -> None:
        self.key = cell, index
        self.values: dict[str, str] = {}
        self.names_its_error = False

    def missing_error(self) -> str:
        """The exception, where the traceback does not end in it. Colab stores "ignored" for its text."""
        if "ename" not in self.values or self.names_its_error:
            return ""
        text = self.values.get("evalue", "")
        return f"{self.values['ename']}: {'' if text == 'ignored' else text}\n"


def _cell_lines(chunks: Chunks, notes: list[str]) -> Lines:
    joiner = StreamJoiner()
    output = _Output(0, 0)
    try:
        for path, raw in strings(chunks):
            match path:
                case ["cells", int(cell), "outputs", int(index), str(key), *_]:
                    pass
                case _:
                    continue
            if (cell + 1, index) != output.key:
                yield from joiner.add("error", output.missing_error(), Position(0, output.key[0]))
                if cell + 1 != output.key[0]:
                    yield from joiner.flush()
                output = _Output(cell + 1, index)
            if key in ("name", "ename", "evalue"):
                output.values[key] = unescape(raw)
            elif key == "text":
                yield from joiner.add(output.values.get("name", ""), unescape(raw), Position(0, cell + 1))
            elif key == "traceback":
                text = unescape(raw)
                output.names_its_error |= bool(_ERROR_LINE.match(strip_controls(text[:200])))
                yield from joiner.flush()
                yield from joiner.add("error", text + "\n", Position(0, cell + 1))
    except DamagedJsonError as problem:
        notes.append(f"The notebook's JSON is {problem}; its outputs were read as far as possible.")
    yield from joiner.flush()
    yield from joiner.add("error", output.missing_error(), Position(0, output.key[0]))


def outputs(chunks: Chunks, notes: list[str]) -> Lines:
    cell, number = None, 0
    for line in _cell_lines(chunks, notes):
        cell, number = line.position.cell, number + 1 if line.position.cell == cell else 1
        yield Line(line.text, Position(number, cell))
    if cell is None:
        notes.append("The notebook has no text outputs. Save it after running it, with its outputs.")
