"""How much capture adds to a Keras fit in a real ipykernel: python benchmarks/capture.py [--seconds 80]

One kernel runs the same fit again and again, with and without `%%triage`, in random order within each pair. The time
is the whole cell's as the client sees it, so it includes starting the capture and making the report.

On a shared machine a fit varies by more than capture costs. So the fit's output is also played back at its own pace,
without the arithmetic, and the CPU time that capture then adds is set against the fit's duration.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager

SETUP = """
import numpy as np, tensorflow as tf
rng = np.random.default_rng(0)
x, y = rng.random((8192, 28, 28, 1), dtype="float32"), rng.integers(0, 10, 8192)
layers = tf.keras.layers
model = tf.keras.Sequential([tf.keras.Input((28, 28, 1)), layers.Conv2D(16, 3, activation="relu"),
    layers.MaxPooling2D(), layers.Flatten(), layers.Dense(10, activation="softmax")])
model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
"""
FIT = "history = model.fit(x, y, epochs={epochs})"
RECORD = """
import contextlib, io, sys, time
writes = []
class Recorder(io.StringIO):
    def write(self, text):
        writes.append((time.perf_counter() - start, text))
        return len(text)
start = time.perf_counter()
with contextlib.redirect_stdout(Recorder()):
    {fit}
def play_back():
    start = time.perf_counter()
    for at, text in writes:
        time.sleep(max(0, at - (time.perf_counter() - start)))
        sys.stdout.write(text)
        sys.stdout.flush()
"""
PLAYBACKS = 10
RESAMPLES = 2000
EMPTY_CELLS = 20


def seconds(client: BlockingKernelClient, cell: str) -> float:
    start = time.perf_counter()
    reply = client.execute_interactive(cell, output_hook=lambda _message: None)["content"]
    if reply["status"] != "ok":
        sys.exit(f"the cell failed: {reply.get('ename')}: {reply.get('evalue')}")
    return time.perf_counter() - start


def pair(client: BlockingKernelClient, cell: str) -> tuple[float, float]:
    """Seconds without capture, and with it."""
    cells = [cell, f"%%triage\n{cell}"]
    times = {one: seconds(client, one) for one in random.sample(cells, 2)}
    return times[cells[0]], times[cells[1]]


def value(client: BlockingKernelClient, expression: str) -> float:
    reply = client.execute_interactive("", user_expressions={"value": expression})["content"]
    return float(reply["user_expressions"]["value"]["data"]["text/plain"])


def cpu_seconds(client: BlockingKernelClient, cell: str) -> float:
    """Of all the kernel's threads, and of the child processes that have ended."""
    clock = "time.process_time() + sum(__import__('resource').getrusage(-1)[:2])"
    before = value(client, clock)
    seconds(client, cell)
    return value(client, clock) - before


def measure_playback(client: BlockingKernelClient, fit: str) -> None:
    seconds(client, RECORD.format(fit=fit))
    cell = "play_back()"
    added = [cpu_seconds(client, f"%%triage\n{cell}") - cpu_seconds(client, cell) for _ in range(PLAYBACKS)]
    duration = value(client, "writes[-1][0]")
    print(f"CPU added to its output   {statistics.median(added) / duration:+.1%} of a {duration:.2f} s fit", end=" ")
    print(f"(median of {PLAYBACKS} pairs, {min(added) / duration:+.1%} to {max(added) / duration:+.1%})")


def measure(client: BlockingKernelClient, fit: str, budget: float) -> None:
    seconds(client, SETUP + fit)
    loading = seconds(client, "%load_ext logtriage") + seconds(client, "%%triage\npass")
    pair(client, fit)
    empty = [pair(client, "pass") for _ in range(EMPTY_CELLS)]
    pairs: list[tuple[float, float]] = []
    deadline = time.monotonic() + budget
    while time.monotonic() < deadline or not pairs:
        pairs.append(pair(client, fit))
    added = [watched / plain - 1 for plain, watched in pairs]
    medians = [statistics.median(random.choices(added, k=len(added))) for _ in range(RESAMPLES)]
    low, *_, high = statistics.quantiles(medians, n=40)
    print(f"loading, once per kernel  {loading:.2f} s")
    print(f"added to an empty cell    {1000 * statistics.median(b - a for a, b in empty):.0f} ms")
    print(f"fit without capture       {statistics.median(plain for plain, _ in pairs):.2f} s")
    print(f"added to the fit          {statistics.median(added):+.1%}", end=" ")
    print(f"(median of {len(pairs)} pairs, 95% interval {low:+.1%} to {high:+.1%})")
    # Other work on the machine only ever adds time, so the fastest fits are the least disturbed.
    plain, watched = (statistics.mean(sorted(times)[: len(times) // 4 + 1]) for times in zip(*pairs, strict=True))
    print(f"fastest quarter of each   {watched / plain - 1:+.1%}")
    measure_playback(client, fit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=80, help="how long to go on measuring pairs")
    parser.add_argument("--epochs", type=int, default=2, help="the length of one fit")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/kernel.log", "wb") as log:
        manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
        assert manager.kernel_spec
        manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        manager.start_kernel(stderr=log)
        client = manager.blocking_client()
        try:
            client.start_channels()
            client.wait_for_ready(120)
            measure(client, FIT.format(epochs=options.epochs), options.seconds)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main()
