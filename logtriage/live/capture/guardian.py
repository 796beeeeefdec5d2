"""Prints a dying process's last words, which would otherwise stay in the capture file.

It runs as a small process of its own, so this file imports only the standard library.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def guarding(log: str, stderr: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that tells the guardian up to which offset the file has been shown."""
    try:
        # In its own session, so that an interrupt meant for the program does not end it.
        guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, log],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=stderr,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:  # the capture is on disk all the same
        yield lambda _offset: None
        return

    def tell(offset: int) -> None:
        with contextlib.suppress(OSError):
            guardian.stdin.write(b"%d\n" % offset)  # type: ignore[union-attr]

    with guardian:
        try:
            yield tell
        finally:
            guardian.kill()


def _wait_for_death(log: str) -> None:
    shown = 0
    for line in sys.stdin.buffer:
        shown = int(line)
    with open(log, "rb") as file:
        file.seek(shown)
        sys.stdout.buffer.writelines(file)
    sys.stdout.buffer.write(b"\ntf-triage: this process died. To find out why, run: tf-triage %s\n" % os.fsencode(log))


if __name__ == "__main__":
    _wait_for_death(sys.argv[1])
