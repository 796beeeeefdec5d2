"""A real scheduler and two worker processes, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import pytest

import logtriage
from logtriage.fleet import fanout, worker
from tests import support_desk as desk

distributed = pytest.importorskip("distributed")
# More batches than are ever in flight, so that some are left when a worker dies.
LOGS = 10 * fanout.BATCH_LOGS


@pytest.fixture
def cluster(tmp_path):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            local_directory=str(tmp_path / "dask"),
        ) as local,
        distributed.Client(local) as client,
    ):
        client.wait_for_workers(2, timeout=300)
        yield client


def test_dask_gives_the_local_result_even_if_a_worker_is_killed(cluster, tmp_path):
    texts = [desk.HEALTHY, desk.OLD_CUDNN, desk.logged("E", "ledger closed for x"), desk.dropped_bias(), ""]
    desk.write(tmp_path / "logs", **{f"{n:04}": texts[n % 5 if n < 20 else n % 3] * (1 + n % 2) for n in range(LOGS)})
    (tmp_path / "rules.toml").write_text(desk.USER_RULE)
    # Relative paths, which mean nothing to the workers.
    arguments = ["scan", "logs", "--patterns", "rules.toml", "--format", "jsonl"]
    local = desk.spawn(*arguments, cwd=tmp_path)
    assert "ledger-closed" in [cause["rule"] for cause in json.loads(local.stdout.splitlines()[-1])["causes"]]

    arguments += ["--scheduler", cluster.scheduler.address]
    remote = desk.spawn(*arguments, cwd=tmp_path)
    assert (remote.stdout, remote.returncode) == (local.stdout, 1)

    pids = cluster.run(os.getpid)
    with subprocess.Popen([*desk.COMMAND, *arguments], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as scan:
        # Until its output is read, the scan is stuck in its first batch, and the workers hold the next ones.
        first = scan.stdout.readline()
        held = cluster.run(lambda dask_worker: len(dask_worker.state.tasks))
        victim = max(held, key=held.get)
        assert held[victim]
        assert scan.poll() is None
        os.kill(pids[victim], signal.SIGKILL)
        assert first + scan.stdout.read() == local.stdout
    assert scan.returncode == 1


def test_a_scheduler_that_does_not_answer_is_one_line():
    with contextlib.closing(socket.socket()) as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.2s"}
        result = desk.spawn("scan", "x.log", "--scheduler", address, env=impatient)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "cannot reach" in result.stderr


def test_a_worker_of_another_release_refuses():
    with pytest.raises(logtriage.TriageError, match="a worker has"):
        worker.scan_batch([], worker.Settings(version="0.0.0"))
