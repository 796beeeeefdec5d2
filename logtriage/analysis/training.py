"""What the training loop reports: losses that go wrong, and data that ends."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

from logtriage.analysis.case import Case, Context, merge_alike, open_case
from logtriage.model.runs import Curve
from logtriage.numerics import curves
from logtriage.reading.events import Event
from logtriage.reading.fits import Fit
from logtriage.reading.progress_lines import Mark
from logtriage.reading.tally import Group
from logtriage.rules.roles import Role, TrainingRole
from logtriage.rules.schema import Value

ROLES: tuple[Role, ...] = get_args(TrainingRole)
_PLOTTED = 60
_FITS = 200
_FIRST_STEPS = 100
_ON_A_GPU = "on a GPU or under XLA, a label outside 0 to classes - 1 gives a NaN loss and no error"
# The title's ending, the meaning and the first steps, for each way into a loss that is not finite.
_WAYS: dict[curves.Mechanism | None, tuple[str, str, list[str]]] = {
    "exploding_loss": (
        ", after it exploded",
        "Each update overshot further than the last, until the numbers overflowed.",
        [
            "Lower the learning rate tenfold, or clip the gradients (`global_clipnorm=1.0`).",
            "Scale inputs and targets to about 1.",
        ],
    ),
    "sudden_nan": (
        ", with no explosion before it",
        "One step made a NaN out of ordinary values: an op reached the edge of its domain, or one batch is bad.",
        [
            "Look for log(0), the sqrt or norm of 0, and 0/0 in the loss and in your own layers. Compute a "
            "cross-entropy from logits (`from_logits=True`).",
            f"If it always fails at the same batch, check that batch for NaN and for its labels: {_ON_A_GPU}.",
        ],
    ),
    "nan_from_start": (
        ", the first value printed",
        "No finite loss was printed, which points to the data or the set-up more than to training.",
        [
            f"Check inputs, labels and sample weights with np.isfinite, and the labels' range: {_ON_A_GPU}.",
            "With mixed_float16, scale the inputs (float16 ends at 65504) and keep the last layer in float32.",
        ],
    ),
    "negative_loss": (
        ", after it ran away below zero",
        "A cross-entropy has no floor when labels or predictions lie outside 0 to 1.",
        ["Check that the labels are 0 or 1, and that the loss fits the last layer's activation."],
    ),
    None: (
        "",
        "The log does not show the values that led up to it.",
        [
            f"Check the data for NaN, and the labels' range: {_ON_A_GPU}.",
            "Lower the learning rate or clip gradients, and look for log(0) or a float16 overflow in the loss.",
        ],
    ),
}


def _points(fit: Fit) -> list[Mark]:
    """Of a Keras epoch that ended with a finite loss, only that one counts: those before it are running means."""
    marks = [mark for mark in fit.marks if mark.loss is not None]
    ended = {mark.epoch for mark in marks if mark.completes_bar and curves.first_bad([mark.loss or 0]) is None}
    return [mark for mark in marks if mark.completes_bar or mark.epoch is None or mark.epoch not in ended]


def _series(points: Sequence[Mark]) -> curves.Series:
    return curves.Series(
        [mark.loss for mark in points if mark.loss is not None],
        [mark.accuracy for mark in points if mark.accuracy is not None],
        [mark.learning_rate for mark in points if mark.learning_rate is not None],
    )


def _place(mark: Mark) -> str:
    unit, count, _ = mark.reach
    return "" if count is None else f"{unit} {count}"


def _curve(points: Sequence[Mark], focus: int) -> Curve:
    """All of the way into the point `focus`, a thinned view of what lies before, and a little of what follows."""
    near = max(0, focus - _PLOTTED // 3)
    shown = [*points[: near : -(-near // (_PLOTTED // 2)) or 1], *points[near : focus + 4]]
    return Curve(labels=[_place(mark) for mark in shown], losses=list(_series(shown).losses))


def _case_at(marks: Sequence[Mark], role: Role, context: Context, **fields: Value) -> Iterator[Case]:
    """A case for what no single message says. It has no rule if one of the user's has taken that rule's id."""
    first = marks[0]
    for rule in context.catalogue.with_role(role):
        event = Event(rule=rule.id, text="", position=first.position, fields=fields, rank=first.rank)
        group = Group(event=event, order=first.order, last=marks[-1].order)
        group.add("", first.rank, lambda: [mark.position for mark in marks[:_PLOTTED]])
        yield open_case(group, context)


def _is_the_start(mark: Mark) -> bool:
    """A loop may print only every hundredth step, but Keras draws the first."""
    if mark.epoch is not None:
        return mark.epoch <= 1
    return mark.step is not None and mark.step <= (1 if mark.is_bar else _FIRST_STEPS)


def _not_finite(case: Case, points: Sequence[Mark], bad: int) -> Case:
    series, first = _series(points), points[bad]
    mechanism = curves.lead_up(series, bad) or ("nan_from_start" if _is_the_start(first) else None)
    ending, meaning, steps = _WAYS[mechanism]
    where = f" {'in' if first.epoch is not None else 'at'} {_place(first)}" if _place(first) else ""
    title = f"The loss became {'NaN' if str(first.loss) == 'nan' else 'infinite'}{where}"
    case = replace(case, mechanism=mechanism, curve=_curve(points, bad) if bad else None)
    if curves.is_sweep(_series(points[: bad + 1]).learning_rates):
        meaning = "The learning rate was multiplied up until the loss diverged, as a range test intends."
        title = f"{title}, at the top of a learning-rate sweep"
        return replace(case, verdict="harmless", impact="none", title=title, explanation=meaning, advice=[])
    if curves.recovers(series.losses):
        meaning = "The weights were not lost: loss scaling skips such a step, and so may the program."
        return replace(case, impact="unknown", title=f"{title}, and then recovered", explanation=meaning)
    return replace(
        case, title=title + ending, explanation=f"{meaning} {case.explanation}", advice=[*steps, *case.advice]
    )


def _finite_fault(points: Sequence[Mark], context: Context) -> Iterator[Case]:
    series = _series(points)
    if len(points) < 2 or curves.is_sweep(series.learning_rates):
        return
    ends = [mark for mark in points if mark.completes_bar and mark.epoch]
    by_epoch = _series(ends or list({mark.epoch: mark for mark in points if mark.epoch is not None}.values()))
    span: dict[str, Value] = {"first": f"{series.losses[0]:g}", "last": f"{series.losses[-1]:g}"}
    mechanism: curves.Mechanism | None
    if curves.runs_negative(series):
        mechanism, cases = "negative_loss", _case_at(points[-1:], "negative", context, **span)
    elif curves.explodes(series.losses):
        mechanism, cases = "exploding_loss", _case_at(points[-1:], "exploding", context, **span)
    elif classes := curves.stall(by_epoch):
        level = (
            f"{by_epoch.losses[-1]:g}, the level of guessing among {classes} classes" if classes > 1 else "exactly 0"
        )
        mechanism, cases = "stalled_loss", _case_at(points[-1:], "stalled", context, level=level)
    elif rise := curves.steady_rise(_series(ends).losses):
        points = ends[: rise.stop]
        start, end = ends[rise.start], ends[rise.stop - 1]
        span = {"first": f"{start.loss:g} in {_place(start)}", "last": f"{end.loss:g} in {_place(end)}"}
        mechanism, cases = None, _case_at(points[rise.start :], "rising", context, **span)
    else:
        return
    yield from (replace(case, mechanism=mechanism, curve=_curve(points, len(points) - 1)) for case in cases)


def _data_ended(case: Case, context: Context) -> Case:
    """Some Keras 3 releases also warn when they first reach the end of data of unknown length."""
    bars = [mark for mark in context.run.marks.values() if mark.is_bar and mark.order < case.group.order]
    if not any(mark.step and mark.steps is None for mark in sorted(bars)[-3:]):
        return case
    return replace(
        case,
        verdict="harmless",
        impact="none",
        title="Keras reached the end of data whose length it did not know",
        explanation="The progress bar counted towards `Unknown`, so steps_per_epoch was not set.",
        advice=[],
    )


def _losses(logged: list[Case], context: Context) -> Iterator[Case]:
    """`logged` are the lines that say that the loss is not finite. The curves say how it came to that."""
    unplaced = merge_alike(logged, lambda case: case.id)
    for points in map(_points, context.run.fits[-_FITS:]):
        bad = curves.first_bad(_series(points).losses)
        if bad is None:
            yield from _finite_fault(points, context)
            continue
        for case in unplaced or _case_at(points[bad:], "nan", context):
            yield _not_finite(case, points, bad)
        unplaced = []
    # As after TerminateOnNaN, which stops before the value is printed.
    for case in unplaced:
        fits = [fit for fit in context.run.fits if fit.marks[0].order < case.group.order]
        points = [mark for mark in _points(fits[-1]) if mark.order < case.group.order] if fits else []
        end = Mark(case.group.order, case.positions[0], epoch=context.run.epoch_at(case.group.order), loss=float("nan"))
        yield _not_finite(case, [*points, end], len(points))


def analyse(cases: list[Case], context: Context) -> list[Case]:
    ended = [_data_ended(case, context) for case in cases if case.role == "data-end"]
    losses = _losses([case for case in cases if case.role == "nan"], context)
    # Every rank prints the same loss, and a search repeats one fault in many fits.
    return merge_alike([*ended, *losses], lambda case: (case.id, case.mechanism, case.impact))
