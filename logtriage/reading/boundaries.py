"""Decides where one run ends and the next begins. In doubt it does not split.

The sign of a new run is a start-up message that comes again. Ranks and spawned workers repeat those too, so it
counts only if something shows that the earlier process is over.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from logtriage._limits import RANKS_PER_GROUP
from logtriage.ingest.records import Record
from logtriage.reading.progress_lines import Mark, parse_progress
from logtriage.reading.run import Run
from logtriage.rules.matcher import Match, Matcher
from logtriage.rules.unknown import template

# Seconds: processes that start this close are ranks; a process that had its GPU may be followed this soon; and after
# this long, nothing is still starting.
_TOGETHER, _NEXT_IN_LINE, _LONG_AFTER = 10, 30, 1800
_LINES_AHEAD = 300
_FIRST_EPOCH = "Epoch 1/"
_LINES_OF_PREAMBLE = 3
_STAMP = re.compile(r"(\d{4})?-?(\d\d)-?(\d\d)[ T]+(\d+):(\d+):(\d+)")
_SECONDS_IN = (372 * 86400, 31 * 86400, 86400, 3600, 60, 1)


class _Banner(NamedTuple):
    seconds: int | None
    thread: str | None


def _seconds(stamp: str) -> int | None:
    """Good only for the gap between two stamps of one style."""
    parts = _STAMP.match(stamp)
    return sum(int(part or 0) * unit for part, unit in zip(parts.groups(), _SECONDS_IN, strict=True)) if parts else None


def _next_progress(record: Record) -> Mark | None:
    lines = itertools.islice(record.after(), _LINES_AHEAD)
    return next((mark for line in lines if (mark := parse_progress(line)) and (mark.epoch or mark.step)), None)


def _training_goes_on(last: Mark, record: Record) -> bool:
    """Whether the start-up message may be that of a worker, spawned during a fit."""
    following = _next_progress(record)
    if following is None:
        return bool(last.epoch and last.epochs and last.epoch < last.epochs)
    if following.epoch is not None:
        return following.epoch > 1 and following.epoch >= (last.epoch or 0)
    return following.is_bar or (following.step or 0) > (last.step or 0)


def _summary_leads(record: Record) -> bool:
    """LSF puts its summary of a job either below or above the job's output."""
    texts = (line.message.text for line in itertools.islice(record.after(), _LINES_AHEAD))
    return next((text.endswith("follows:") for text in texts if text.startswith("The output (if any)")), False)


def first_line_of_start(banner: Record, matcher: Matcher) -> Record:
    """Harmless notices without a time of their own may come just before the message that gave the start away."""
    for above in itertools.islice(banner.before(), _LINES_OF_PREAMBLE):
        matches = matcher.matches(above.message)
        if above.message.stamp or not matches or not matches[0].rule.calm or matches[0].rule.ends:
            break
        banner = above
    return banner


def may_restart(run: Run, heading: str) -> bool:
    """Only after a process has ended can any epoch but the first start a run."""
    return bool(run.endings) or heading.startswith(_FIRST_EPOCH)


class Boundary:
    """Watches one run for the start of the next."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._banners: dict[tuple[str, int | str, str | None], _Banner] = {}
        self._had_gpu = False
        self._summary_led = False

    def is_crossed_by(self, record: Record, matches: Sequence[Match]) -> bool:
        rule, message = matches[0].rule if matches else None, record.message
        has_ended = bool(self._run.endings) and not self._summary_led
        if rule is None:
            return not message.rank and message.text.startswith("Epoch ") and self._restarts(record, has_ended)
        self._had_gpu |= rule.gpu_in_use
        if rule.role == "job-summary" and _summary_leads(record):
            self._summary_led = True
            return bool(self._run.endings)
        if not rule.startup:
            return False
        key = rule.id, message.source_line or template(message.text), message.rank
        earlier, banner = self._banners.get(key), _Banner(_seconds(message.stamp), message.thread)
        had_started = bool(self._banners or self._trained_before(record))
        if earlier or len(self._banners) < 8 * RANKS_PER_GROUP:
            self._banners[key] = banner
        if earlier is None:
            return has_ended and had_started and not message.rank
        return self._repeat_is_a_new_run(record, earlier, banner, has_ended)

    def _restarts(self, heading: Record, has_ended: bool) -> bool:
        """Without a start-up message: an epoch after the process ended, or a first one after it died in a later."""
        if not has_ended and not heading.message.text.startswith(_FIRST_EPOCH):
            return False
        died = [group.last for group in self._run.tally.groups if group.looks_uncaught]
        mark = parse_progress(heading) if has_ended or died else None
        if not (mark and mark.is_heading and (last := self._trained_before(heading))):
            return False
        return has_ended or (last.order < max(died) and (last.epoch or 0) > 1 and mark.position.cell is None)

    def _trained_before(self, record: Record) -> Mark | None:
        marks = (mark for mark in self._run.marks.values() if mark.order < record.order and mark.epoch)
        losses = [mark for mark in self._run.marks.values() if mark.order < record.order and mark.loss is not None]
        return max(marks, default=max(losses)) if losses else None

    def _repeat_is_a_new_run(self, record: Record, earlier: _Banner, banner: _Banner, has_ended: bool) -> bool:
        has_failed = has_ended or any(group.raised for group in self._run.tally.groups)
        if last := self._trained_before(record):
            return has_ended or not _training_goes_on(last, record) or (has_failed and not _next_progress(record))
        if banner.seconds is None or earlier.seconds is None:
            return has_failed
        gap = abs(banner.seconds - earlier.seconds)
        if has_failed:
            return gap >= _TOGETHER
        is_another_process = not banner.thread or banner.thread != earlier.thread
        return gap >= (_NEXT_IN_LINE if self._had_gpu and is_another_process else _LONG_AFTER)
