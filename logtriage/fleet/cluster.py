"""Workers of a Dask cluster. The scheduler gives a dead worker's batches to another."""

import functools
import importlib.metadata
import logging
import time
import uuid
import warnings
from concurrent.futures import CancelledError
from typing import Any, cast

from logtriage._errors import TriageError
from logtriage.fleet.entry import Entry
from logtriage.fleet.fanout import Batch, Pending
from logtriage.fleet.worker import Result, Settings, scan_batch

_WORKER_WAIT_SECONDS = 60
_RECOUNT_SECONDS = 5
_LOST = "the connection to the Dask scheduler was lost, so the scan is incomplete"


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError as error:
        raise TriageError("--scheduler needs Dask: install tf-triage with its extra [cluster]") from error
    # Dask would print its own tracebacks above our one line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise TriageError(f"cannot reach the Dask scheduler at {address}: {error}") from error


def _outcome(future: Any) -> Result | None:
    from distributed import KilledWorker

    try:
        return cast(Result, future.result())
    except KilledWorker:
        return None
    except (CancelledError, OSError) as error:
        raise TriageError(_LOST) from error
    finally:
        future.release()


class Cluster:
    def __init__(self, address: str) -> None:
        self._client = _connect(address)
        self._threads = 1
        self._counted_at = -float("inf")
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
            # A task that a worker cannot import fails far less clearly.
            self._client.run(functools.partial(importlib.metadata.version, "tf-triage"))
        except Exception as error:
            self.close()
            raise TriageError(f"the cluster needs workers, each with tf-triage installed: {error}") from error

    def _require_connection(self) -> None:
        if self._client.status != "running":
            raise TriageError(_LOST)

    def count(self) -> int:
        """Workers come and go."""
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self._require_connection()
            try:
                self._threads = max(1, sum(self._client.nthreads().values()))
            except OSError as error:
                raise TriageError(_LOST) from error
            self._counted_at = time.monotonic()
        return self._threads

    def submit(self, batch: Batch, settings: Settings) -> Pending:
        self._require_connection()
        # As a partial, the batch is opaque: Dask would search plain arguments for keys and tasks.
        task = functools.partial(scan_batch, batch, settings)
        with warnings.catch_warnings():
            # The members of a bundle travel in their task, from which a lost one can be run again.
            warnings.filterwarnings("ignore", "Sending large graph")
            return functools.partial(_outcome, self._client.submit(task, key=f"triage-{uuid.uuid4().hex}"))

    def retry(self, entry: Entry, settings: Settings) -> Result | None:
        return self.submit([entry], settings)()

    def close(self) -> None:
        self._client.close()
