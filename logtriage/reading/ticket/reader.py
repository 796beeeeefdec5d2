"""Reads the lines that no logger wrote, in an input that is short enough to be a ticket."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from logtriage._limits import TICKET_BYTES
from logtriage.ingest.headers import PROGRESS, TRACEBACK, parse_line
from logtriage.reading.reader import Reader
from logtriage.reading.run import Statement
from logtriage.reading.ticket.contents import Line, Pair, Stated, Ticket
from logtriage.rules.schema import Fact

_LINE = re.compile(rb"[^\r\n]+")
# Most lines of a log, told without parsing them.
_LOGGED = re.compile(rb"\.(?:cc|py):\d+\]|/step|\bINFO\b|\bDEBUG\b")
_WORD = re.compile(rb"[A-Za-z]{3}")
# A program wrote the line that comes more often than this with other numbers.
_MOST_REPEATS = 20
_LONGEST_LINE = 4000
_HAS_SETUP = re.compile(
    r"(?:tensor ?flow|\btf|jax|keras|cuda|cudnn|driver|rocm)[^\n]{0,60}\n?[^\n]{0,12}\d\.\d|\bgpu\b"
)
_HAS_SIDES = re.compile(r"[cgt]pu|eager|predict|xla|jit|tf\.function|metal|lite|[ahpv]100|[rg]tx")
_PERSONAL = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b[ ']\w|\b(?i:please help|any ideas?|anyone|thanks)\b")
_TITLE = re.compile(r"(?:Title|Subject|Re): |#+ |.*(?:\?|#\d+)$")
_COMPLAINT = re.compile(
    r"(?<!no )(?<!without )(?<!any )\b(?:errors?|problems?|issues?(?! type)|fail\w*|crash\w*|hangs?|freezes"
    r"|di(?:es|ed)|slow|stuck|broken?|empty|killed|cannot|(?:does|did|is|ca|wo)n'?t|(?:does|did|is) not|no gpu"
    r"|only the cpu)\b"
)
_OUTPUTS = r"(?:results?|outputs?|predictions?|values|numbers|loss(?:es)?|accuracy|logits|gradients|embeddings)"
_WRONG = r"wrong|incorrect|garbage|nonsens\w+|inconsistent|different"
_WRONG_RESULTS = re.compile(
    rf"(?<!no )\b(?:{_WRONG}|differing)(?: \w+){{0,2}} {_OUTPUTS}\b"
    rf"|\b{_OUTPUTS}(?: (?!not\b|never\b)\w[\w()]*(?:\.[\w()]+)?){{0,7}} "
    rf"(?:{_WRONG}|differs?|disagree|do(?:es)?(?:n't| not) (?:match|agree))\b"
)
_HIDING = re.compile(
    r"tf_cpp_min_log_level\W{1,8}(?:to )?[23]|\b(?:hid(?:e|ing)|suppress\w*|silenc\w+|ignor\w+|mut(?:e|ing)|turn off"
    r"|filter out)(?: \w+){0,3} (?:warnings?|messages?|logs?|it|them)\b"
)
_HALVES = {"f16": r"(?<!b)(?:float|fp)16|half[ -]precision", "bf16": r"bfloat16|bf16", "": r"(?<!dtype=)(?:float|fp)32"}
_BACKENDS = {"tensorflow-metal": "Metal", "tensorflow-rocm": "ROCm", "rocm": "ROCm"}
_FACTS: dict[str, tuple[Fact, str]] = {
    "tensorflow": ("framework", "TensorFlow "),
    "jax": ("framework", "JAX "),
    "keras": ("keras", ""),
    "gpu": ("gpu", ""),
    "compute_capability": ("compute_capability", ""),
    "driver": ("driver", ""),
    "cuda": ("cuda", ""),
    **dict.fromkeys(["cudnn", "nvidia-cudnn-cu11", "nvidia-cudnn-cu12", "nvidia-cudnn-cu13"], ("cudnn", "")),
}


def _statements(setup: Mapping[str, Stated], is_whole_list: bool) -> Iterator[Statement]:
    for name, stated in setup.items():
        if name in _FACTS:
            yield Statement(_FACTS[name][0], _FACTS[name][1] + stated.value)
        elif name in _BACKENDS:
            yield Statement("backend", _BACKENDS[name])
    if is_whole_list and "driver" in setup and not any("cudnn" in name for name in setup):
        yield Statement("cudnn", "not among the packages")


def _first(pattern: re.Pattern[str], lines: Sequence[Line], text: str) -> Line | None:
    found = pattern.search(text)
    return lines[text.count("\n", 0, found.start())] if found else None


class TicketReader(Reader):
    def close(self, order: int) -> None:
        window = self._window
        if not window.base and order >= len(window.data) <= TICKET_BYTES:
            self._read(*self._prose())

    def _prose(self) -> tuple[list[Line], bool]:
        """The lines, and whether any others were logged."""
        lines, has_log = [], False
        shapes: Counter[bytes] = Counter()
        for found in _LINE.finditer(self._window.data):
            raw = found[0][:_LONGEST_LINE]
            shape = raw.translate(None, b"0123456789")
            shapes[shape] += 1
            # The rows of an array are alike too, but hold no word.
            if (shapes[shape] > _MOST_REPEATS and _WORD.search(shape)) or _LOGGED.search(raw):
                has_log = True
                continue
            for message in parse_line(raw):
                text = message.text
                if message.has_header or text == TRACEBACK or PROGRESS.match(text):
                    has_log = True
                # Lines that the capture adds describe this very process, which evidently runs.
                elif not text.startswith(('File "', "tf-triage: ")):
                    is_aligned = b"  " in raw.strip() or b"\t" in raw
                    lines.append(Line(text, self._window.position(found.start()), is_aligned, message.level != "none"))
        return lines, has_log

    def _read(self, lines: list[Line], has_log: bool) -> None:
        said = [line for line in lines if not line.is_message]
        text = "\n".join(line.text for line in said).lower()
        quotes = {line.position for line in lines if _PERSONAL.search(line.text)}
        if lines and lines[0].position.line <= 2 and (quotes or _TITLE.match(lines[0].text)):
            quotes.add(lines[0].position)
        halves = [name for name, words in _HALVES.items() if re.search(words, text)]
        pairs = self._pairs(said) if _HAS_SIDES.search(text) else []
        if pairs and not has_log:
            self._run.fits.clear()  # "CPU loss: 0.5" is no progress line
        self._run.ticket = Ticket(
            has_log=has_log or bool(self._run.fits),
            quotes=quotes,
            setup=self._setup(said) if _HAS_SETUP.search(text) else {},
            pairs=pairs,
            precision=halves[0] or None if len(halves) == 1 else None,
            complaint=_first(_COMPLAINT, said, text),
            wrong_results=_first(_WRONG_RESULTS, said, text),
            hiding=_first(_HIDING, said, text),
        )

    def _setup(self, lines: list[Line]) -> dict[str, Stated]:
        from logtriage.reading.ticket.setups import read_setup  # most logs need neither reader's regexes

        setup, is_whole_list = read_setup(lines)
        # What the program logged is what it used.
        logged = {statement.fact for statement in self._run.statements}
        self._run.statements |= {one: None for one in _statements(setup, is_whole_list) if one.fact not in logged}
        return setup

    def _pairs(self, lines: list[Line]) -> list[Pair]:
        from logtriage.reading.ticket.pairs import read_pairs

        return read_pairs(lines)
