"""Sorts a run's progress lines into fits."""

from collections.abc import Iterable
from dataclasses import dataclass

from logtriage.reading.progress_lines import Mark


@dataclass
class Fit:
    # Each has the epoch that was last announced.
    marks: list[Mark]
    # Keras drew another bar after the last epoch's, as evaluate() and predict() do.
    is_followed: bool = False
    stopped_early: bool = False

    @property
    def last(self) -> Mark:
        return self.marks[-1]

    @property
    def is_complete(self) -> bool:
        """Whether it shows the end of the last epoch or step that it announced, or a deliberate early stop."""
        last, first = self.last, self.marks[0]
        if self.stopped_early:
            return True
        if last.epoch is None:
            return not last.is_bar and _reached(last.step, last.steps, first.step)
        if last.is_bar or last.is_heading:
            return last.completes_bar and last.epoch == last.epochs
        has_result = any(mark.loss is not None and mark.epoch == last.epoch for mark in self.marks[-3:])
        is_whole = not last.steps or _reached(last.step, last.steps, first.step)
        return has_result and is_whole and _reached(last.epoch, last.epochs, first.epoch)

    @property
    def is_due_to_print(self) -> bool:
        """A loop that prints every thousandth step is silent for its last 999."""
        counts = sorted({count for mark in self.marks[-3:] if (count := mark.reach[1]) is not None})
        stride = counts[-1] - counts[-2] if len(counts) > 1 else 1
        return stride == 1 or counts[-1] + stride <= (self.last.reach[2] or 0)

    def starts_anew_at(self, mark: Mark) -> bool:
        last = self.last
        if mark.position.cell != last.position.cell:
            return True
        if mark.epoch is None:
            return last.epoch is None and (mark.step or 0) < (last.step or 0) and mark.step is not None
        if mark.is_heading and (mark.epochs != last.epochs or self.is_complete):
            return True
        return mark.epoch < (last.epoch or 0) and (mark.is_heading or mark.loss is not None)

    def add(self, mark: Mark) -> None:
        last = self.last
        if mark.stops_early:
            self.stopped_early = True
        elif last.completes_bar and last.epoch and not mark.is_heading:  # the epoch is over
            self.is_followed |= mark.is_bar and mark.steps != last.steps
        elif mark.epoch is None or mark.epoch >= (last.epoch or 0):
            if mark.epoch is None or not mark.epochs:
                epoch = last.epoch if mark.epoch is None else mark.epoch
                mark = mark._replace(epoch=epoch, epochs=last.epochs)
            self.marks.append(mark)
            self.is_followed = False


def _reached(count: int | None, total: int | None, first: int | None) -> bool:
    return bool(total and count is not None and count >= total - (first == 0))


def sort_into_fits(marks: Iterable[Mark]) -> list[Fit]:
    fits: list[Fit] = []
    current: dict[str | None, Fit] = {}
    for mark in sorted(marks):
        fit = current.get(mark.rank)
        if fit and not fit.starts_anew_at(mark):
            fit.add(mark)
        elif mark.loss is not None or mark.epochs:
            current[mark.rank] = Fit([mark])
            fits.append(current[mark.rank])
    return fits
