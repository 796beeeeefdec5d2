"""Lines for a watched program to write, and a real kernel to write them in."""

import contextlib
import os
import queue
import sys
from dataclasses import dataclass, field

from logtriage.numerics.geometry import geometries
from logtriage.numerics.hlo import parse_op
from tests.planting import planted_log

# Reached only by a test that hangs.
PATIENCE = 240
NOISE = "2025-01-01 10:00:00.000001: W tensorflow/compiler/tf2tensorrt/utils/py_utils.cc:38] TF-TRT Warning: Could not find TensorRT\n"
UNKNOWN_ERROR = "E0000 00:00:1741000000.120034 412 gadget.cc:7] The flux gadget came loose\n"
FATAL = "F0000 00:00:1741000000.120034 412 gadget.cc:9] The flux gadget exploded\n"
_HLO = (
    "(f32[8,16,32,32]{3,2,1,0}, u8[0]{0}) custom-call(f32[8,3,32,32]{3,2,1,0}, f32[16,3,3,3]{3,2,1,0}, f32[16]{0}), "
    'window={size=3x3 pad=1_1x1_1}, dim_labels=bf01_oi01->bf01, custom_call_target="__cudnn$convBiasActivationForward",'
    ' backend_config={"conv_result_scale":1,"activation_mode":"kRelu","side_input_scale":0}'
)
MISMATCH = planted_log(geometries(parse_op(_HLO))[0], "bias_dropped", wrong_first=False)
MISMATCH_TITLE = "cuDNN engine 15 leaves out the bias"
# PyDLL, unlike CDLL, keeps the GIL during the call.
DEFINE_C_WRITE = """
import ctypes
def c_write(text):
    data = text.encode()
    assert ctypes.PyDLL(None).write(2, data, ctypes.c_size_t(len(data))) == len(data)
"""


def environment(folder, **extra):
    """ipykernel turns its own capture off under pytest, and users have it on."""
    hidden = ("PYTEST_CURRENT_TEST", "TF_CPP_MIN_LOG_LEVEL", "PYTHONUNBUFFERED")
    inherited = {name: value for name, value in os.environ.items() if name not in hidden}
    return inherited | {"TMPDIR": str(folder), "IPYTHONDIR": str(folder / "ipython"), **extra}


@dataclass
class Cell:
    stdout: str = ""
    stderr: str = ""
    cards: list[dict] = field(default_factory=list)
    value: str | None = None
    error: str | None = None
    order: list[str] = field(default_factory=list)

    @property
    def report(self):
        """The text of the one card, on one line."""
        (card,) = self.cards
        return " ".join(card["text/plain"].split())

    def take(self, kind, content):
        self.order.append(kind)
        if kind == "stream":
            setattr(self, content["name"], getattr(self, content["name"]) + content["text"])
        elif kind == "display_data":
            self.cards.append(content["data"])
        elif kind == "execute_result":
            self.value = content["data"]["text/plain"]
        elif kind == "error":
            self.error = content["ename"]


class Kernel:
    def __init__(self, folder, *options):
        from jupyter_client import KernelManager

        self.server_log = folder / "server.log"
        self.manager = KernelManager(transport="ipc", ip=str(folder / "k"), connection_file=str(folder / "kernel.json"))
        self.manager.kernel_spec.argv = [
            sys.executable,
            "-m",
            "ipykernel_launcher",
            "-f",
            "{connection_file}",
            *options,
        ]
        self._log = self.server_log.open("ab")
        self.manager.start_kernel(env=environment(folder), cwd=str(folder), stderr=self._log)
        self._connect()

    def _connect(self):
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)
        assert self.run(f"%load_ext logtriage\n{DEFINE_C_WRITE}").error is None

    def run(self, code, interrupt_at=None):
        """Run a cell to its end, interrupting it once it has printed `interrupt_at`."""
        cell, request = Cell(), self.client.execute(code, stop_on_error=False)
        while True:
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                return cell
            cell.take(message["msg_type"], message["content"])
            if interrupt_at and interrupt_at in cell.stdout + cell.stderr:
                self.manager.interrupt_kernel()
                interrupt_at = None

    def die_in(self, code):
        self.client.execute(code)
        for _ in range(PATIENCE * 10):
            if not self.manager.is_alive():
                return
            with contextlib.suppress(queue.Empty):
                self.client.get_iopub_msg(timeout=0.1)
        raise AssertionError("the kernel survived")

    def restart(self):
        self.client.stop_channels()
        self.manager.restart_kernel(now=True)
        self._connect()

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
        self._log.close()


@contextlib.contextmanager
def kernel_in(factory, *options):
    # A short name, because the path of a socket is limited to about 100 bytes.
    with contextlib.closing(Kernel(factory.mktemp("k"), *options)) as kernel:
        yield kernel
