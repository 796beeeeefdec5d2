"""Times whole processes side by side: tf-triage against grep on large logs, and against importing TensorFlow.

    python benchmarks/read.py MAKE_LOG [--scale 1.0] [--rounds 3] [--folder DIR]

MAKE_LOG is the generator of synthetic logs (docs/performance.md). Needs Linux or macOS, and 3 GB of disk at
scale 1. Exits 1 if a target is missed at scale 1.
"""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

TRIAGE = [sys.executable, "-m", "logtriage"]
P100 = Path(__file__).resolve().parent.parent / "fixtures" / "p100-bias-dropped.log"
DRAIN3 = """
import sys
from drain3 import TemplateMiner
miner = TemplateMiner()
for line in open(sys.argv[1], errors="replace"):
    miner.add_log_message(line)
"""
SLICE_MB = 100


class Target(NamedTuple):
    log: str
    baseline: str
    most_ratio: float
    most_megabytes: float


TARGETS = [
    Target("train", "train", 2, 150),
    Target("flood", "flood", 8, 150),
    Target("distinct", "flood", 30, 200),
    Target("cr", "train", 3, 150),
    Target("unbroken", "train", 3, 150),
]
MEGABYTES = {"train": 1000, "flood": 200, "distinct": 200, "cr": 1000}


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def run(command: list[str]) -> Usage:
    start = time.perf_counter()
    # A pipe, because grep stops at its first match when it writes to /dev/null.
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={**os.environ, "LC_ALL": "C"}
    )
    assert process.stdout
    process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    # tf-triage exits 1 when it finds a problem.
    if os.waitstatus_to_exitcode(status) not in ((0, 1) if command[:3] == TRIAGE else (0,)):
        sys.exit(f"{command} failed")
    return Usage(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def best(commands: dict[str, list[str]], rounds: int) -> dict[str, Usage]:
    """Each command's fastest run. Rounds alternate, so that a slow spell of the machine hits all alike."""
    results = [{name: run(command) for name, command in commands.items()} for _ in range(rounds)]
    return {name: min(result[name] for result in results) for name in commands}


def copy_start(source: Path, target: Path, size: int, drop: bytes = b"") -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        while size > 0 and (chunk := reader.read(min(size, 2**20))):
            size -= writer.write(chunk.translate(None, drop))


def make_logs(generator: str, folder: Path, scale: float) -> None:
    for kind, megabytes in MEGABYTES.items():
        if not (folder / kind).exists():
            with (folder / kind).open("wb") as file:
                subprocess.run([sys.executable, generator, kind, str(megabytes * scale)], stdout=file, check=True)
    copy_start(folder / "cr", folder / "unbroken", 2**40, drop=b"\r\n")
    for kind in ("train", "flood", "distinct"):
        copy_start(folder / kind, folder / f"{kind}-tenth", (folder / kind).stat().st_size // 10)
        copy_start(folder / kind, folder / f"{kind}-slice", SLICE_MB * 10**6)
    fragments = subprocess.check_output([sys.executable, generator, "fragments"], text=True)
    # Some fragments hold brackets, which grep -E would refuse.
    (folder / "fragments").write_text(re.sub(r"[][(){}.*+?^$\\]", r"\\\g<0>", fragments))


def against_grep(folder: Path, rounds: int) -> bool:
    grep = ["grep", "-acEf", str(folder / "fragments")]
    commands = {f"grep {kind}": [*grep, str(folder / kind)] for kind in ("train", "flood")}
    names = [target.log for target in TARGETS] + [f"{kind}-tenth" for kind in ("train", "flood", "distinct")]
    usage = best(commands | {name: [*TRIAGE, str(folder / name)] for name in names}, rounds)
    rows, holds = [], True
    for target in TARGETS:
        ours, theirs, tenth = usage[target.log], usage[f"grep {target.baseline}"], usage.get(f"{target.log}-tenth")
        ratio = ours.seconds / theirs.seconds
        holds &= ratio <= target.most_ratio and ours.megabytes <= target.most_megabytes
        growth = [ours.seconds / tenth.seconds, ours.megabytes / tenth.megabytes] if tenth else []
        rows.append([target.log, ours.seconds, theirs.seconds, ratio, target.most_ratio, ours.megabytes, *growth])
    columns = ["log", "s", "grep s", "x grep", "target", "peak MB", "time / tenth", "memory / tenth"]
    print(tabulate(rows, columns, floatfmt=".2f"), end="\n\n")
    return holds


def against_drain3(folder: Path) -> None:
    rows = []
    for kind in ("train", "flood"):
        log = str(folder / f"{kind}-slice")
        usage = best({"ours": [*TRIAGE, log], "drain3": [sys.executable, "-c", DRAIN3, log]}, 1)
        ours, theirs = usage["ours"].seconds, usage["drain3"].seconds
        rows.append([kind, ours, theirs, theirs / ours])
    print(tabulate(rows, [f"first {SLICE_MB} MB", "s", "drain3 s", "drain3 / ours"], floatfmt=".2f"), end="\n\n")


def against_importing_tensorflow(rounds: int) -> bool:
    usage = best({"ours": [*TRIAGE, str(P100)], "import": [sys.executable, "-c", "import tensorflow"]}, 2 * rounds)
    ours, theirs = usage["ours"].seconds, usage["import"].seconds
    print(f"P100 log {ours:.2f} s, import tensorflow {theirs:.2f} s: 1/{theirs / ours:.1f} (target 1/6)")
    return theirs / ours >= 6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("generator", metavar="MAKE_LOG")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the logs here, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(exist_ok=True)
        make_logs(arguments.generator, folder, arguments.scale)
        holds = against_grep(folder, arguments.rounds)
        if importlib.util.find_spec("drain3"):
            against_drain3(folder)
        else:
            print("drain3 is not installed, so it is left out.")
    if importlib.util.find_spec("tensorflow"):
        holds &= against_importing_tensorflow(arguments.rounds)
    return int(not holds and arguments.scale == 1)


if __name__ == "__main__":
    sys.exit(main())
