"""A scan from start to end."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

from logtriage._limits import usable_cores
from logtriage.fleet.discovery import discover
from logtriage.fleet.fanout import batches, fan_out
from logtriage.fleet.processes import Processes
from logtriage.fleet.worker import Result, Settings, scan_batch
from logtriage.rules.catalogue import build_catalogue


@contextlib.contextmanager
def scanning(
    paths: Iterable[str], settings: Settings, jobs: int | None = None, scheduler: str | None = None
) -> Iterator[Iterator[Result]]:
    """The result of each batch, in order. Wrong usage is raised on entry, before anything has been printed."""
    catalogue = build_catalogue(settings.pattern_files)
    catalogue.require(*settings.ignore)
    work = batches(discover(paths))
    if scheduler:
        from logtriage.fleet.cluster import Cluster

        with contextlib.closing(Cluster(scheduler)) as cluster:
            yield fan_out(work, cluster, settings)
        return
    # No more processes than batches, and none for a single one.
    first = list(itertools.islice(work, jobs or usable_cores()))
    work = itertools.chain(first, work)
    if len(first) <= 1:
        yield (scan_batch(batch, settings) for batch in work)
        return
    with contextlib.closing(Processes(len(first))) as processes:
        yield fan_out(work, processes, settings)
