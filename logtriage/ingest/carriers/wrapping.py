"""Rejoins lines that a terminal cut at a fixed width, or that a mail program folded at spaces."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable

from logtriage._limits import RECORD_BYTES
from logtriage.ingest.carriers.lines import Line, Lines, Stage
from logtriage.ingest.headers import EXCEPTION, PROGRESS
from logtriage.ingest.prefixes import strip_prefixes

_NARROWEST, _WIDEST = 40, 400
_USUAL_WIDTHS = (72, 79, 80, 100, 120, 132, 160)
_HEADER = (
    r"20\d\d-\d\d-\d\d \d\d:\d\d:\d\d[.,\d]*:? \w|[IWEF]\d{4} \d\d:\d\d|[IWEF] \S*/\S"
    r"|(?:WARNING|ERROR|INFO):\w|WARNING: All"
)
_RECORD_START = re.compile(rf'{_HEADER}|Traceback \(|File "|/\S+\.py:\d|=== Source|Killed$|```')
_LOGGED = re.compile(rf"{_HEADER}|Error\b.{{0,30}}: |Warning: ")
_DIGITS = str.maketrans("123456789", "0" * 9)

# Gives what to put between a line and the next one, or None if the line really ends there.
Glue = Callable[[str, str], str | None]


def starts_record(text: str) -> bool:
    text = strip_prefixes(text)[0].lstrip()
    return not text or bool(_RECORD_START.match(text) or PROGRESS.match(text) or EXCEPTION.match(text))


def rejoin(lines: Lines, glue: Glue) -> Lines:
    joined: Line | None = None
    previous = ""
    for line in lines:
        between = glue(previous, line.text) if joined and len(joined.text) < RECORD_BYTES else None
        if joined and between is not None:
            quoted = previous.startswith("> ") and line.text.startswith("> ")
            joined = Line(joined.text + between + line.text[2 * quoted :], joined.position)
        else:
            if joined:
                yield joined
            joined = line
        previous = line.text
    if joined:
        yield joined


def _both_labelled(line: str, following: str) -> bool:
    """Launchers and viewers label whole lines, so a line with a label of its own is no continuation."""
    texts = line.removeprefix("> "), following.removeprefix("> ")
    return all(strip_prefixes(text)[0] != text for text in texts)


def _is_proof_of_wrapping(line: str, following: str) -> bool:
    """Whether this one line break is enough, as it must be when a single message was pasted."""
    if not _LOGGED.search(line):
        return False
    in_word = line[-1].isalpha() and following[0].islower() and ":" not in following.partition(" ")[0]
    after_header = line.endswith("]") and following[0] == " "
    return in_word or after_header or len(line) in _USUAL_WIDTHS or (line[-1].isdigit() and following[0].isdigit())


def _hard_width(sample: list[str], narrowest: int) -> int | None:
    """A width at which different lines stop in the middle of a word."""
    cuts: dict[int, set[str]] = defaultdict(set)
    proven = set()
    for line, following in itertools.pairwise(sample):
        if not narrowest <= len(line) <= _WIDEST or starts_record(following) or _both_labelled(line, following):
            continue
        following = following.removeprefix("> ")
        if line.endswith(".") or following.startswith(("\t", "  ", "(", "%")):
            continue
        if line[:20] == following[:20] or PROGRESS.search(line):
            continue
        if _is_proof_of_wrapping(line, following):
            proven.add(len(line))
        if not following[0].isupper():
            cuts[len(line)].add(line[-20:].translate(_DIGITS))
    proven |= {width for width, endings in cuts.items() if len(endings) >= 2}
    return max(proven, key=lambda width: (len(cuts[width]), width), default=None)


def _is_folded(line: str, following: str, width: int) -> bool:
    if starts_record(following) or following[0].isspace() or _both_labelled(line, following):
        return False
    return len(line) + 1 + len(following.split(" ", 1)[0]) > width


def detect(sample: list[str]) -> Stage | None:
    # Prose around a pasted log may be longer than the terminal was; the log's own lines cannot be.
    logged = [index for index, line in enumerate(sample) if _LOGGED.search(line, 0, _WIDEST)]
    longest = max((len(sample[index]) for index in logged), default=0)
    if not logged or longest > _WIDEST:
        return None
    if width := _hard_width(sample, max(longest, _NARROWEST)):

        def hard(line: str, following: str) -> str | None:
            if len(line) not in (width, width - 1) or starts_record(following) or _both_labelled(line, following):
                return None
            # One short of the width: the copy trimmed a trailing space.
            return " " * (width - len(line))

        return lambda lines, _notes: rejoin(lines, hard)
    fold = max(len(line) for line in sample[logged[0] : logged[-1] + 2] if " " in line or len(line) <= longest)
    folded = sum(_is_folded(sample[index], sample[index + 1], fold) for index in logged if index + 1 < len(sample))
    if _NARROWEST <= fold <= 132 and folded >= max(3, len(logged) / 2):
        return lambda lines, _notes: rejoin(lines, lambda line, after: " " if _is_folded(line, after, fold) else None)
    return None
