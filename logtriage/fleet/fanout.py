"""Shares logs out in batches, and gives the results back in order, with only a few batches in flight."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from logtriage._limits import MIB
from logtriage.fleet.entry import Entry
from logtriage.fleet.worker import Result, Settings, scan_batch

# A batch is a few tenths of a second of work: far more than it costs to schedule, and little to lose.
BATCH_LOGS = 64
BATCH_BYTES = 4 * MIB
_BATCHES_PER_WORKER = 4
_SENT_BYTES_IN_FLIGHT = 256 * MIB

Batch = list[Entry]
# Waits for a batch. None means that its worker died.
Pending = Callable[[], Result | None]


class Workers(Protocol):
    def count(self) -> int: ...

    def submit(self, batch: Batch, settings: Settings) -> Pending: ...

    def retry(self, entry: Entry, settings: Settings) -> Result | None:
        """Read one log where no other log can be the death of its worker."""


def batches(entries: Iterable[Entry]) -> Iterator[Batch]:
    batch: Batch = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += entry.size
        if len(batch) >= BATCH_LOGS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _collect(batch: Batch, pending: Pending, workers: Workers, settings: Settings) -> Iterator[Result]:
    if result := pending():
        yield result
        return
    for entry in batch:
        lost = Entry(entry.name, error="the worker that read it died, perhaps for lack of memory")
        yield workers.retry(entry, settings) or scan_batch([lost], settings)


def _sent_bytes(batch: Batch) -> int:
    return sum(len(entry.data) for entry in batch if entry.data)


def fan_out(work: Iterable[Batch], workers: Workers, settings: Settings) -> Iterator[Result]:
    in_flight: deque[tuple[Batch, Pending]] = deque()
    held = 0
    for batch in work:
        in_flight.append((batch, workers.submit(batch, settings)))
        held += _sent_bytes(batch)
        while len(in_flight) >= _BATCHES_PER_WORKER * workers.count() or held > _SENT_BYTES_IN_FLIGHT:
            held -= _sent_bytes(in_flight[0][0])
            yield from _collect(*in_flight.popleft(), workers, settings)
    while in_flight:
        yield from _collect(*in_flight.popleft(), workers, settings)
