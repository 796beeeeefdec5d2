"""Workers on this machine."""

import contextlib
import functools
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from logtriage.fleet.entry import Entry
from logtriage.fleet.fanout import Batch, Pending
from logtriage.fleet.worker import Result, Settings, scan_batch

_MOST_ON_WINDOWS = 61


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _mask_ctrl_c(is_blocked: bool) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if is_blocked else signal.SIG_UNBLOCK, [signal.SIGINT])


def _prepare_worker() -> None:
    # Ctrl-C ends a worker at once and without a traceback; the client reports it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _mask_ctrl_c(is_blocked=False)
    # Every core already has a worker, so NumPy's own threads would only compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _outcome(future: Future[Result]) -> Result | None:
    try:
        return future.result()
    except BrokenProcessPool:
        return None


class _Pool:
    """Starts on first use, and again after a death, which breaks a ProcessPoolExecutor for good."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._executor: ProcessPoolExecutor | None = None

    def submit(self, batch: Batch, settings: Settings) -> Pending:
        if self._executor:
            with contextlib.suppress(BrokenProcessPool):
                return functools.partial(_outcome, self._executor.submit(scan_batch, batch, settings))
            self.close()
        self._executor = ProcessPoolExecutor(self._size, initializer=_prepare_worker)
        return functools.partial(_outcome, self._executor.submit(scan_batch, batch, settings))

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)


class Processes:
    def __init__(self, count: int) -> None:
        self._count = min(count, _MOST_ON_WINDOWS) if sys.platform == "win32" else count
        self._pool = _Pool(self._count)
        self._spare = _Pool(1)

    def count(self) -> int:
        return self._count

    def submit(self, batch: Batch, settings: Settings) -> Pending:
        _mask_ctrl_c(is_blocked=True)  # a worker that starts now inherits this, until it is prepared
        try:
            return self._pool.submit(batch, settings)
        finally:
            _mask_ctrl_c(is_blocked=False)

    def retry(self, entry: Entry, settings: Settings) -> Result | None:
        return self._spare.submit([entry], settings)()

    def close(self) -> None:
        # A scan that ends early does not wait for the logs being read.
        for worker in multiprocessing.active_children():
            worker.terminate()
        self._spare.close()
        self._pool.close()
