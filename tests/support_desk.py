"""Logs and a runner for the tests of reply, redact, diff and scan."""

import functools
import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from tests.planting import planted_log, random_op

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared logs are not here")
COMMAND = [sys.executable, "-m", "logtriage"]


def logged(level, text, source="thing.cc:12"):
    return f"2024-03-01 10:00:00.000001: {level} tensorflow/core/{source}] {text}\n"


def gpu(name):
    device = "/job:localhost/replica:0/task:0/device:GPU:0"
    text = f"Created device {device} with 13000 MB memory:  -> device: 0, name: {name}, pci bus id: 0000:00:04.0"
    return logged("I", f"{text}, compute capability: 7.5", "gpu_device.cc:1929")


def cudnn(version):
    return logged("I", f"Loaded cuDNN version {version}", "cuda_dnn.cc:454")


def traceback(exception, path="train.py"):
    return f'Traceback (most recent call last):\n  File "{path}", line 7, in <module>\n    run()\n{exception}\n'


HEALTHY = gpu("Tesla T4") + cudnn(8906)
OLD_CUDNN = logged("E", "Loaded runtime CuDNN library: 8.1.0 but source was compiled with: 8.9.4.", "cuda_dnn.cc:447")
USER_RULE = """[[rule]]
id = "ledger-closed"
title = "The ledger of {who} is closed"
literals = ["ledger closed"]
regexes = ['ledger closed for (?P<who>\\S+)(?: account (?P<number>\\d+))?']
fields = { who = "str", number = "int" }
verdict = "environment"
impact = "fatal"
explanation = "The ledger takes no more entries."
advice = ["Open it."]
"""


@functools.cache
def dropped_bias():
    """A mismatch block that the replay proves to be a bug."""
    rng = np.random.default_rng(0)
    ops = (random_op(rng, "bias_activation", "f32", plain=True) for _ in range(100))
    return next(filter(None, (planted_log(op, "bias_dropped", False) for op in ops)))


def write(folder, **logs):
    """Each keyword names a file NAME.log."""
    folder.mkdir(exist_ok=True, parents=True)
    for name, text in logs.items():
        (folder / f"{name}.log").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [folder / f"{name}.log" for name in logs]


def run(name, *arguments, input=None):
    """A command in this process, "triage" being the bare one. Errors of usage are raised."""
    app = typer.Typer(add_completion=False)
    app.command()(importlib.import_module(f"logtriage.cli.{name}").command)
    return CliRunner().invoke(app, [str(argument) for argument in arguments], input=input, catch_exceptions=False)


def spawn(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def markdown_tokens(text):
    """Block and inline tokens, as GitHub's dialect reads them."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    return [token for block in blocks for token in (block, *(block.children or []))]
