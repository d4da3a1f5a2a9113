"""Keeps a process running for each lane of jobs."""

import logging
import subprocess
import sys
import threading

_LANES = ("data", "compute")

logger = logging.getLogger("wavekin.worker")


def _start(lane: str) -> subprocess.Popen[bytes]:
    # -P keeps a folder called app or workers in the user's directory from being taken for ours.
    return subprocess.Popen([sys.executable, "-P", "-m", "workers", lane], stdin=subprocess.PIPE)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        try:
            process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()


def supervise(stopping: threading.Event) -> None:
    """Run until `stopping` is set."""
    processes = {lane: _start(lane) for lane in _LANES}
    try:
        while not stopping.wait(1):
            for lane, process in processes.items():
                if process.poll() is not None:
                    logger.warning("The %s worker ended with status %s, and starts again", lane, process.returncode)
                    _stop(process)
                    processes[lane] = _start(lane)
    finally:
        for process in processes.values():
            _stop(process)
