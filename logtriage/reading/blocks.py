"""Puts an autotuner block together: differences first, then the message that names the op."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any, cast, get_args

from logtriage._limits import MISMATCH_GROUPS, RANKED_CONTEXT_BYTES
from logtriage.ingest.records import Record
from logtriage.reading.events import PRINTED_DIFFERENCES, TEXT_CHARS, Difference, Event, Mismatch, Tuner, describe
from logtriage.reading.reader import READ_EACH, Reader
from logtriage.reading.repeated_blocks import RankedBlocks, ValuelessBlocks
from logtriage.reading.tally import Count
from logtriage.rules.matcher import Match
from logtriage.rules.roles import AutotunerRole

_DIFFERENCES_IN_REACH = 200
_KEPT_ORPHANS = 300
_REMEMBERED = 20_000
_OP_LINES = 60
# Other output may come between the message and its op.
_LINES_BEFORE_OP = 12
_OP_INDENT = 120
_OPERAND_NAME = re.compile(r" %[\w.-]+")
_OP_START = re.compile(r"(?:%[\w.-]+ = ?)?\( ?[a-z]\w+\[")
_OP_END = re.compile(r"for ?(?:eng\d+\{[^}]*\}|\d+\S*) ?vs ?(?:eng\d+\{[^}]*\}|\d+)")


def _difference(record: Record, match: Match) -> Difference:
    says_expected = "expected" in record.message.text
    described: dict[str, Any] = describe(record, match.rule.id, match.fields) | match.fields
    return Difference(**described, says_expected=says_expected)


class BlockReader(Reader):
    roles = frozenset(get_args(AutotunerRole))

    def __post_init__(self) -> None:
        # Differences are held in case no message follows them.
        self._orphans: dict[int, Difference] = {}
        self._ranked = RankedBlocks(self._window)
        self._valueless = ValuelessBlocks(self._window, self._matcher)
        self._unclaimed = Count()
        self._differences_read = 0

    def read(self, record: Record, matches: Sequence[Match]) -> Count:
        rule, tally = matches[0].rule, self._run.tally
        if rule.role == "difference":
            if len(self._orphans) < _KEPT_ORPHANS:
                self._orphans[record.order] = _difference(record, matches[0])
            self._unclaimed = tally.overflow(rule.id)
            self._unclaimed.count += 1
            self._differences_read += 1
            # Repeats are skipped only once no more are held, or a block that has no message would have holes.
            return self._unclaimed if self._differences_read > _KEPT_ORPHANS else READ_EACH
        tuner = cast(Tuner, rule.role)
        differences = self._differences_of(record)
        op, op_lines = self._op_of(record) if tuner == "conv" else ("", [])
        self._claim([line.order for line, _ in differences], [line.order for line in op_lines])

        def event() -> Mismatch:
            values = [_difference(*difference) for difference in differences]
            return Mismatch(**describe(record, rule.id, {}), tuner=tuner, differences=values, op=op)

        key = _OPERAND_NAME.sub("", op[op.find("(") :]), repr([match.fields for _, match in differences])
        if group := tally.group(rule.id, key, record.order, event, room=MISMATCH_GROUPS):
            lines = [*(line for line, _ in differences), record, *op_lines]
            group.add(record.message.text[:TEXT_CHARS], record.message.rank, lambda: [line.position for line in lines])
            group.raised |= record.message.level in ("exception", "fatal")
            if record.message.rank:
                self._ranked.remember(record, group, [line for line, _ in differences], op_lines)
            elif not differences and len(op_lines) == 1 and _OP_END.search(op):
                self._valueless.remember(record, group, op_lines[0])
        else:
            tally.overflow(rule.id).count += 1
        return READ_EACH

    def skim(self, start: int, raw: bytes) -> bool:
        # An op that was read with its message, unless another message is glued to it.
        if self._window.base + start in self._run.claimed and b".cc:" not in raw:
            return True
        copy = self._ranked.copy_at(start, raw)
        # Only reading can tell whether differences that lie out of reach call for a note.
        if copy is None and (self._window.first_loss or not self._orphans):
            copy = self._valueless.copy_at(start, raw)
        if copy is None or not self._run.claimed.isdisjoint(copy.differences + copy.op):
            return False
        self._claim(copy.differences, copy.op)
        copy.group.add("", copy.rank, list)
        copy.group.last = self._window.base + start
        return True

    def _claim(self, differences: list[int], op: list[int]) -> None:
        run = self._run
        self._unclaimed.count -= len(differences)
        run.claimed.update(differences, op)
        for order in differences:
            self._orphans.pop(order, None)
        if len(run.claimed) > _REMEMBERED:
            newest = max(run.claimed)
            run.claimed = {order for order in run.claimed if order > newest - RANKED_CONTEXT_BYTES}

    def _differences_of(self, message: Record) -> list[tuple[Record, Match]]:
        threads: dict[str | None, list[tuple[Record, Match]]] = {}
        for record in itertools.islice(message.before(b"Difference at"), _DIFFERENCES_IN_REACH):
            thread = record.message.thread
            if record.order in self._run.claimed:
                # What precedes a block that has its message is older still, unless threads cannot be told apart.
                if thread and thread == message.message.thread:
                    break
                continue
            if thread and message.message.thread and thread != message.message.thread:
                continue
            matches = self._matcher.matches(record.message, record.continuation)
            if not matches or matches[0].rule.role != "difference":
                continue
            block = threads.setdefault(thread, [])
            # Indices rise within a block, which also parts blocks that share a thread or have none.
            if not block or (len(block) < PRINTED_DIFFERENCES and _index(matches[0]) < _index(block[-1][1])):
                block.append((record, matches[0]))
            if len(block) == PRINTED_DIFFERENCES and (not thread or message.message.thread):
                break
        if not threads:
            earlier = (order for order, one in reversed(self._orphans.items()) if one.rank == message.message.rank)
            message.missed(next(earlier, message.order))
            return []
        # A message may lack the thread id that its differences have. It follows them at once, so it belongs to
        # the first thread that finished a full block, or else to the last that wrote.
        full = [block for block in threads.values() if len(block) == PRINTED_DIFFERENCES]
        chosen = min(full, key=lambda block: block[0][0].order) if full else next(iter(threads.values()))
        return chosen[::-1]

    def _has_lost_its_op(self, message: Record) -> bool:
        """Threads may print several messages and then their ops, in turn. With too few ops, the first goes without."""
        waiting = 1
        for record in itertools.islice(message.after(), _OP_LINES):
            if record.message.text == message.message.text:
                waiting += 1
            elif not record.message.has_header and record.order not in self._run.claimed:
                waiting -= bool(_OP_START.search(record.message.text, 0, _OP_INDENT))
            if not waiting:
                return False
        return True

    def _op_of(self, message: Record) -> tuple[str, list[Record]]:
        start = _OP_START.search(message.message.text)
        text = message.message.text[start.start() :] if start else ""
        lines: list[Record] = []
        for seen, record in enumerate(() if _OP_END.search(text) else message.after()):
            if len(lines) >= _OP_LINES or (not text and seen >= _LINES_BEFORE_OP):
                break
            if record.message.has_header or record.order in self._run.claimed:
                if text or (record.message.text == message.message.text and self._has_lost_its_op(message)):
                    break
                continue
            if text:
                text += " " + record.message.text
            elif start := _OP_START.search(record.message.text, 0, _OP_INDENT):
                text = record.message.text[start.start() :]
            else:
                continue
            lines.append(record)
            if _OP_END.search(text):
                break
        # Without its ending, there is no telling which of the later lines were still the op.
        lines = lines if _OP_END.search(text) else lines[:1]
        return text, lines

    def close(self, order: int) -> None:
        """Differences that no message followed become a block for each series of rising indices."""
        blocks: dict[int, list[Difference]] = {}
        current: dict[tuple[str | None, str | None], list[Difference]] = {}
        for start, difference in self._orphans.items():
            block = current.get((difference.rank, difference.thread))
            if not block or len(block) == PRINTED_DIFFERENCES or difference.index <= block[-1].index:
                block = current[difference.rank, difference.thread] = blocks[start] = []
            block.append(difference)
        for start, block in blocks.items():
            self._add_orphans(start, block)

    def _add_orphans(self, order: int, block: list[Difference]) -> None:
        first, tally = block[0], self._run.tally
        shared = {field.name: getattr(first, field.name) for field in dataclasses.fields(Event)}
        key = repr([difference.fields for difference in block])
        if group := tally.group(first.rule, key, order, lambda: Mismatch(**shared, tuner="unknown", differences=block)):
            group.add(first.text, first.rank, lambda: [difference.position for difference in block])
            tally.overflow(first.rule).count -= len(block)


def _index(match: Match) -> int:
    index = match.fields["index"]
    return index if isinstance(index, int) else 0
