"""Keeps child processes running. Each ends when its standard input does, so none can outlive its supervisor."""

import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple


class Child(NamedTuple):
    name: str
    command: tuple[str, ...]  # a module and its arguments
    descriptors: tuple[int, ...] = ()


WORKER = [Child(f"{lane} worker", ("workers", lane)) for lane in ("data", "compute")]
_GRACE_SECONDS = 10

logger = logging.getLogger("wavekin.worker")


def _start(child: Child) -> subprocess.Popen[bytes]:
    # -P keeps a folder called app or workers in the user's directory from being taken for ours.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", *child.command], stdin=subprocess.PIPE, pass_fds=child.descriptors
    )


def _stop(*processes: subprocess.Popen[bytes]) -> None:
    """All at once, so that their number does not add to the wait."""
    for process in processes:
        assert process.stdin
        process.stdin.close()
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        with process:
            try:
                process.wait(deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                process.kill()


def supervise(children: list[Child], stopping: threading.Event) -> None:
    """Run until `stopping` is set."""
    processes = {child: _start(child) for child in children}
    try:
        while not stopping.wait(1):
            for child, process in processes.items():
                if process.poll() is not None:
                    logger.warning("The %s ended with status %s, and starts again", child.name, process.returncode)
                    _stop(process)
                    with suppress(OSError):  # for want of memory, say; the next round tries again
                        processes[child] = _start(child)
    finally:
        _stop(*processes.values())


def follow_supervisor(end: Callable[[], None]) -> None:
    """In a child: call `end`, from a thread, when the supervisor says so or is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to all, and the supervisor acts on it
    # A service manager sends SIGTERM to every process. A handler would wait for a kernel to end; the pipe does not.
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGTERM, lambda *_: None)

    def wait() -> None:
        select.select([sys.stdin, signalled], [], [])
        end()

    threading.Thread(target=wait, daemon=True).start()
