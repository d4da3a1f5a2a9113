"""Jobs that do not end by themselves."""

import os
import signal
import subprocess
import sys

import pytest

from app import limits
from tests.service import wait_until

STUCK = """
import ctypes, os, sys
from app import limits
from workers import __main__, loop

limits.JOB_SECONDS, loop.STUCK_SECONDS = 1, 3
os.nice = lambda _: 0  # or on a busy machine, the alarm would come before the failure is recorded
library = getattr(ctypes, sys.argv[1])(None)  # a CDLL lets go of the interpreter's lock, as kernels do
loop.LANES["compute"]["cluster"] = lambda task: library.sleep(600)
__main__.main("compute")
"""


@pytest.fixture
def job(embedded):
    embedded.fill("c", {"a": [1, 2], "b": [2, 1]})
    return f"/v1/jobs/{embedded.post('c/clusterings')['id']}"


def test_an_overdue_job_is_stopped_and_not_tried_again(embedded, job, monkeypatch):
    monkeypatch.setattr(limits, "JOB_SECONDS", 0.1)
    embedded.run_jobs(cluster=lambda task: wait_until(task.check))
    assert (embedded.get(job)["state"], embedded.get(job)["error"]["code"]) == ("failed", "deadline_exceeded")


def test_a_job_that_is_stuck_in_one_call_takes_its_process_with_it(embedded, job):
    other = f"/v1/jobs/{embedded.fill('d', {'a': [1, 2], 'b': [2, 1]}) and embedded.post('d/clusterings')['id']}"
    embedded.run_jobs("dictionaries")
    environment, processes = os.environ | {"WAVEKIN_DATA_DIR": str(embedded.config.data_dir)}, []
    try:
        for library in ("CDLL", "PyDLL"):
            processes.append(
                subprocess.Popen([sys.executable, "-c", STUCK, library], env=environment, stdin=subprocess.PIPE)
            )
        assert [process.wait(120) for process in processes] == [-signal.SIGALRM] * 2
    finally:
        for process in processes:
            with process:
                process.kill()
    # The second could record nothing, so its lease runs out, as any dead worker's does.
    ended = sorted((one["state"], (one["error"] or {}).get("code")) for one in map(embedded.get, (job, other)))
    assert ended == [("failed", "deadline_exceeded"), ("running", None)]
