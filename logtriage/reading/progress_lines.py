"""Parses one line of training progress, as Keras, tqdm, Estimator and hand-written loops print it."""

import functools
import re
from typing import NamedTuple

from logtriage.ingest.headers import Message, parse_line
from logtriage.ingest.records import Record
from logtriage.ingest.text import shape_of
from logtriage.ingest.window import Position, Window

NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d{1,3})?|\.\d+|(?:nan|inf)(?![a-z]))"
_CHARS = 600
HEADING = re.compile(r"Epoch (\d{1,9})/(\d{1,9})")
_EARLY_STOP = re.compile(r"Epoch \d+: early stopping|^Early stopping (?:at|after|triggered)")
_COUNTER = r"[\s:=#\[\"']{0,4}(\d{1,12})(?![\d.]*\.\d)(?: ?(?:/|of) ?(\d{1,12}))?"
_EPOCH = re.compile(rf"(?i)(?<![a-z_])epoch{_COUNTER}")
_STEP = re.compile(rf"(?i)(?<![a-z/])(?:step|iter|iteration|batch){_COUNTER}")
_KERAS_BAR = re.compile(r"(?:(\d{1,12})/(?:(\d{1,12})|Unknown) (?:[\[━]|- \d|\d)|- \d+s - )")
_TQDM_BAR = re.compile(r"\| ?(\d{1,12})/(\d{1,12}) \[")
_ABSL_STEP = re.compile(r"\[(\d{1,12})\] ")
# A name such as d_loss or val_loss is another quantity.
_LOSS = re.compile(
    r"(?i)(?<![\w/-])(?<!val )(?<!valid )(?<!validation )(?<!test )(?<!eval )(?<!best )(?<!dev )"
    r"(?:(?:train|training|total|avg|mean|batch|epoch)[_/])?loss"
    r"(?: \([^()]{0,40}\))?(?: (?:at|after|for|in) (?:step|epoch|iteration|batch) \d+| value| is)?"
    rf"[\"']?(?: ?[:=] ?| )(?:tf\.Tensor\(|\w*Array\(|tensor\(|\[)?({NUMBER})(?![\d.]*[,\]]\s?[-\d])"
)
_ACCURACY = re.compile(
    rf"(?i)(?<!val_)(?<![a-z_])(?:\w*categorical_|binary_|train_)?acc(?:uracy)?[\"']?[ :=]+({NUMBER})"
)
_STYLE = re.compile(rb"\x1b\[[\d;]*m")
_RATE = re.compile(rf"(?i)(?<![a-z])(?:lr|learning[_ ]rate)[\"']?[ :=]+({NUMBER})")


class Mark(NamedTuple):
    """What one line says of the training. Marks sort in the order of the log."""

    order: int
    position: Position
    rank: str | None = None
    epoch: int | None = None
    epochs: int | None = None
    step: int | None = None
    steps: int | None = None
    loss: float | None = None
    accuracy: float | None = None
    learning_rate: float | None = None
    # Keras's `Epoch 1/5`, and the lines below it.
    is_heading: bool = False
    is_bar: bool = False
    stops_early: bool = False

    @property
    def reach(self) -> tuple[str, int | None, int | None]:
        """The largest unit that it counts in, the count, and the total."""
        return ("step", self.step, self.steps) if self.epoch is None else ("epoch", self.epoch, self.epochs)

    @property
    def completes_bar(self) -> bool:
        return self.is_bar and self.step == self.steps


class _Layout(NamedTuple):
    """Where the lines of one shape have a `Mark`'s numbers, and its flags."""

    counts: tuple[slice | None, ...] = (None,) * 4
    measures: tuple[slice | None, ...] = (None,) * 3
    is_heading: bool = False
    is_bar: bool = False
    stops_early: bool = False


def _place(found: re.Match[str] | None, group: int = 1) -> slice | None:
    return slice(*found.span(group)) if found and group <= found.re.groups and found[group] else None


@functools.lru_cache(maxsize=1024)  # a run's progress lines have few shapes, and these regexes are slow
def _layout(shape: bytes, is_alarming: bool, is_indented: bool) -> _Layout | None:
    text = shape.decode()
    if heading := HEADING.fullmatch(text):
        return _Layout((_place(heading), _place(heading, 2), None, None), is_heading=True)
    if _EARLY_STOP.search(text):
        return _Layout(stops_early=True)
    if is_alarming:
        return None
    bar, loss = _KERAS_BAR.match(text), _LOSS.search(text)
    epoch = None if bar else _EPOCH.search(text)
    # Prose and settings also speak of epochs and steps.
    if not loss and not bar and (not epoch or (is_indented and not epoch[2]) or len(text) > 200):
        return None
    step = bar or _TQDM_BAR.search(text) or _STEP.search(text) or _ABSL_STEP.match(text)
    counts = _place(epoch), _place(epoch, 2), _place(step), _place(step, 2)
    return _Layout(counts, (_place(loss), _place(_ACCURACY.search(text)), _place(_RATE.search(text))), is_bar=bool(bar))


def _mark(layout: _Layout, text: str, order: int, position: Position, rank: str | None = None) -> Mark:
    counts = [place and int(text[place]) for place in layout.counts]
    measures = [place and float(text[place]) for place in layout.measures]
    return Mark._make((order, position, rank, *counts, *measures, *layout[2:]))


def parse_progress(record: Record) -> Mark | None:
    message = record.message
    text = message.text[:_CHARS]
    layout = _layout(shape_of(text.encode()), message.level not in ("none", "info"), message.indented)
    return None if layout is None else _mark(layout, text, record.order, record.position, message.rank)


def _unstyled(raw: bytes) -> str:
    return _STYLE.sub(b"", raw).strip(b" \b").decode(errors="replace")


@functools.lru_cache(maxsize=256)
def _bare_bar_layout(shape: bytes) -> _Layout | None:
    text = _unstyled(shape)
    is_bare = [message._replace(indented=False) for message in parse_line(shape)] == [Message(text)]
    # What an escape such as #033 stands for is not in its shape.
    is_known = is_bare and "#0" not in text and "loss: " in text and _KERAS_BAR.match(text)
    return _layout(text.encode(), False, False) if is_known else None


def parse_bare_bar(window: Window, start: int, end: int) -> Mark | None:
    """What `parse_progress` would give, but sooner, if this line is a Keras bar with a loss and nothing else."""
    raw = window.data[start:end]
    layout = _bare_bar_layout(shape_of(raw)) if len(raw) <= _CHARS else None
    return None if layout is None else _mark(layout, _unstyled(raw), window.base + start, window.position(start))
