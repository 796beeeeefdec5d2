"""Rejoins lines that a terminal cut at a fixed width, or that a mail program folded at spaces."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable

from logtriage._limits import RECORD_BYTES
from logtriage.ingest.carriers.lines import Line, Lines, Stage, one_by_one
from logtriage.ingest.headers import EXCEPTION, PROGRESS, STAMPED
from logtriage.ingest.prefixes import strip_prefixes

_NARROWEST, _WIDEST = 40, 400
_WIDEST_FOLD = 132
_LINES_OF_A_MESSAGE = 6
_TERMINAL_WIDTHS = (79, 80, 100, 120, 132, 160)
# Python's time stamps have a comma, and a narrow fold parts a C++ header's stamp from its level.
_HEADER = rf"{STAMPED}|20\d\d-\d\d-\d\d [\d:.,]{{8,}} \w|[IWEF] \S*/\S|(?:WARNING|ERROR|INFO):\w|WARNING: All"
_RECORD_START = re.compile(rf'{_HEADER}|Traceback \(|File "|/\S+\.py:\d|=== Source|Killed$|``|[+|].*[+|]$')
# Looking ahead for a first character halves the time.
_LOGGED = re.compile(rf"(?=[2IWEF\[])(?:{_HEADER}|Error\b.{{0,30}}: |Warning: |\[\[\W*[Nn]ode)")
# No line ends like this of itself: between a header's level and its path, or in a word that needs another.
_CUT_HEADER = re.compile(r"(?:\d: [IWEF]|[IWEF]\d{4} [\d:.]+ +\d+) ?$")
_UNFINISHED = re.compile(r" (?:and|are|at|but|for|from|has|have|is|must|not|of|than|that|the|to|was|which|with) ?$")
_NEXT_WORD = re.compile(r" [a-z\d]")
# After a full stop, this is another message. Joined to a harmless one, it would be hidden.
_OTHER_WRITER = re.compile(r"[\[*/]|\S+: |Segmentation|Aborted|Terminated")
_PATH_OF_HEADER = re.compile(r"\S+\.cc:\d+\]")
_DIGITS = str.maketrans("123456789", "0" * 9)

# Gives what to put between a line and the next one, or None if the line really ends there.
Glue = Callable[[str, str], str | None]


def starts_record(text: str) -> bool:
    text = strip_prefixes(text)[0].lstrip()
    return not text or bool(_RECORD_START.match(text) or PROGRESS.match(text) or EXCEPTION.match(text))


def rejoin(lines: Lines, glue: Glue) -> Lines:
    joined: Line | None = None
    previous = ""
    for line in one_by_one(lines):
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
    before_space = (line.endswith("]") and following[0] == " ") or (line[-1].isalpha() and _NEXT_WORD.match(following))
    return bool(
        before_space
        or len(line.removeprefix("> ")) in _TERMINAL_WIDTHS
        or (line[-1].isdigit() and following[0].isdigit())
    )


def _hard_width(sample: list[str], narrowest: int, logged: set[int]) -> int | None:
    """A width at which different lines stop in the middle of a word."""
    cuts: dict[int, set[str]] = defaultdict(set)
    proven = set()
    for index, (line, following) in enumerate(itertools.pairwise(sample)):
        if not narrowest <= len(line) <= _WIDEST or starts_record(following) or _both_labelled(line, following):
            continue
        following = following.removeprefix("> ")
        if line.endswith(".") or following.startswith(("\t", "  ", "(", "%", " [")):
            continue
        is_table = ("   " in line.strip() and "   " in following) or line.endswith(("  ", "-+", " |"))
        if line[:20] == following[:20] or is_table or (index not in logged and PROGRESS.search(line)):
            continue
        if index in logged and _is_proof_of_wrapping(line, following):
            proven.add(len(line))
        if not following[0].isupper():
            cuts[len(line)].add(line[-20:].translate(_DIGITS))
    proven |= {width for width, endings in cuts.items() if len(endings) >= 2}
    return max(proven, key=lambda width: (len(cuts[width]), width), default=None)


def _is_folded(line: str, following: str, width: int) -> bool:
    """Whether the next line's first word would not have fitted."""
    if (
        not 0 < len(line) <= width
        or starts_record(following)
        or following[0].isspace()
        or (line.rstrip().endswith(".") and _OTHER_WRITER.match(following))
        or (_PATH_OF_HEADER.match(following) and not _CUT_HEADER.search(line))
        or _both_labelled(line, following)
    ):
        return False
    return len(line) + 1 + len(following.split(" ", 1)[0]) > width


def _is_folded_at(width: int, lines: list[str], least: float, may_be_cut: bool) -> bool:
    """A hard wrap reaches the width at every break, and falls between two words only by chance."""
    # By their endings, so that a repeated line counts once.
    sure: set[str] = set()
    full: set[str] = set()
    short = 0
    for line, following in itertools.pairwise(lines):
        ending = line[-20:].translate(_DIGITS)
        if not _is_folded(line, following, width):
            if len(line) == width and _NEXT_WORD.match(following):
                full.add(ending)
        elif len(line) < width - 1 and _CUT_HEADER.search(line):
            return True
        elif _UNFINISHED.search(line) and len(line) + line.endswith(" ") <= width:
            sure.add(ending)
            short += len(line) < width - 1
            least -= 1
        elif len(line) == width:
            full.add(ending)
        elif len(line) < width - 1 and not line.endswith(".") and _continues(line, following):
            short += 1
            sure |= {ending} if line.endswith(",") else set()
    enough = max(len(full) / 2, 1 if may_be_cut else 2)
    return short >= least and (short >= enough or len(sure) >= max(len(full), 1))


def _continues(line: str, following: str) -> bool:
    return following[0].islower() or following[0].isdigit() or line.endswith((":", "]", ",")) or line[-1].islower()


def _unfold(width: int, line: str, following: str) -> str | None:
    is_one_long_word = len(line) > width and " " not in line and not starts_record(following)
    if not is_one_long_word and not _is_folded(line, following, width):
        return None
    is_cut_word = len(line) == width and len(line.rpartition(" ")[2] + following.partition(" ")[0]) > width
    is_cut_word = is_cut_word and not _UNFINISHED.search(line)
    return "" if is_cut_word or line.endswith(" ") or (line.endswith("-") and not line.endswith(" -")) else " "


def _uncut(width: int, line: str, following: str) -> str | None:
    if len(line) not in (width, width - 1) or starts_record(following) or _both_labelled(line, following):
        return None
    # One short of the width: the copy trimmed a trailing space.
    return " " * (width - len(line))


def detect(sample: list[str]) -> Stage | None:
    # Prose around a pasted log may be longer than the terminal was; the log's own lines cannot be.
    logged = [index for index, line in enumerate(sample) if _LOGGED.search(line, 0, _WIDEST)]
    if not logged and 0 < len(sample) <= _LINES_OF_A_MESSAGE:
        logged = [0]
    longest = max((len(sample[index]) for index in logged), default=0)
    if not logged or longest > _WIDEST:
        return None
    hard = _hard_width(sample, max(longest, _NARROWEST), set(logged))
    lines = sample[logged[0] : logged[-1] + _LINES_OF_A_MESSAGE]
    soft = max((len(line) for line in lines if " " in line), default=0)
    if _NARROWEST <= soft <= _WIDEST_FOLD and _is_folded_at(soft, lines, len(logged) / 4, bool(hard)):
        glue = functools.partial(_unfold, soft)
    elif hard:
        glue = functools.partial(_uncut, hard)
    else:
        return None
    return lambda lines, _notes: rejoin(lines, glue)
