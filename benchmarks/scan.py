"""Times `tf-triage scan` against a plain loop over `logtriage.triage`, or compares its peak memory at two sizes.

    python benchmarks/scan.py speed --logs 10000
    python benchmarks/scan.py memory --logs 10000     # and ten times as many; needs psutil, and 2 GB of disk

Both sides run as fresh processes, start-up included, on the same logs.
"""

import argparse
import contextlib
import random
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from logtriage.rules.catalogue import load_catalogue

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
LOG_BYTES = 20_000
LOOP = """import pathlib, sys, logtriage
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    logtriage.triage(path)
"""
_SAMPLE_SECONDS = 0.25


def _progress(rng: random.Random, size: int) -> str:
    lines: list[str] = []
    steps, loss = rng.randint(50, 2000), rng.uniform(1, 5)
    while size > 0:
        loss *= rng.uniform(0.98, 1.0)
        lines.append(
            f"Epoch {len(lines) + 1}/500\n{steps}/{steps} [{'=' * 30}] - {rng.randint(5, 90)}s "
            f"{rng.randint(9, 99)}ms/step - loss: {loss:.4f} - accuracy: {1 / (1 + loss):.4f}\n"
        )
        size -= len(lines[-1])
    return "".join(lines)


def _log(rng: random.Random, noise: list[str], endings: list[list[str]]) -> str:
    """Start-up noise, progress, a warning that no other log has, and a fixture or the sample of some rule."""
    start = "\n".join(rng.sample(noise, 4)) + "\n"
    name = "".join(rng.choices(string.ascii_lowercase, k=9))
    ending = (
        f"WARNING:loader:the column {name} has {rng.randint(1, 999)} empty rows\n{rng.choice(rng.choice(endings))}\n"
    )
    return start + _progress(rng, LOG_BYTES - len(start) - len(ending)) + ending


def write_logs(folder: Path, numbers: range) -> None:
    fixtures = [path.read_text(encoding="utf-8", errors="replace") for path in sorted(FIXTURES.glob("*.log"))]
    samples = [(rule.verdict == "harmless", sample.text) for rule in load_catalogue() for sample in rule.samples]
    noise = [text for is_harmless, text in samples if is_harmless]
    endings = list(filter(None, [fixtures, [text for is_harmless, text in samples if not is_harmless]]))
    for number in numbers:
        (folder / f"{number:07}.log").write_text(_log(random.Random(number), noise, endings), encoding="utf-8")


def _scan(folder: Path, jobs: int) -> list[str]:
    return [sys.executable, "-m", "logtriage", "scan", str(folder), "--format", "jsonl", "--jobs", str(jobs)]


def _require_success(status: int) -> None:
    # The scan exits 1 when it finds a problem in a log.
    if status not in (0, 1):
        sys.exit(f"the run failed with status {status}")


def _seconds(command: list[str], lines: int) -> float:
    start = time.perf_counter()
    run = subprocess.run(command, capture_output=True)
    elapsed = time.perf_counter() - start
    _require_success(run.returncode)
    if run.stderr or run.stdout.count(b"\n") != lines:
        sys.exit(f"the run did not read every log: {run.stderr.decode()}")
    return elapsed


def speed(folder: Path, logs: int, jobs: int) -> None:
    write_logs(folder, range(logs))
    loop = _seconds([sys.executable, "-c", LOOP, str(folder)], 0)
    scan = _seconds(_scan(folder, jobs), logs + 1)
    print(f"loop, 1 process: {logs / loop:,.0f} logs/s")
    print(f"scan, {jobs} processes: {logs / scan:,.0f} logs/s")
    print(f"ratio: {loop / scan:.2f}")


def _peak_bytes(command: list[str]) -> tuple[int, int]:
    """Sampled resident memory: of the client, and of the client and its workers together."""
    import psutil

    client = everything = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                sizes = [one.memory_info().rss for one in (process, *process.children(recursive=True))]
                client, everything = max(client, sizes[0]), max(everything, sum(sizes))
            time.sleep(_SAMPLE_SECONDS)
    _require_success(process.returncode)
    return client, everything


def memory(folder: Path, logs: int, jobs: int) -> None:
    peaks = []
    for numbers in (range(logs), range(logs, 10 * logs)):
        write_logs(folder, numbers)
        client, everything = _peak_bytes(_scan(folder, jobs))
        print(
            f"{numbers.stop:,} logs: client {client / 1e6:.0f} MB, with workers {everything / 1e6:.0f} MB", flush=True
        )
        peaks.append((client, everything))
    print(f"ratio: client {peaks[1][0] / peaks[0][0]:.2f}, with workers {peaks[1][1] / peaks[0][1]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["speed", "memory"])
    parser.add_argument("--logs", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        {"speed": speed, "memory": memory}[arguments.measure](Path(directory), arguments.logs, arguments.jobs)
