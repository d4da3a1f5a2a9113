"""The worker's processes."""

import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.service import wait_until
from workers.supervisor import Child, supervise

ENDS_WITH_ITS_SIBLING = """
import pathlib, sys, time
folder, name = pathlib.Path(__file__).parent, sys.argv[1]
sys.stdin.read()
(folder / f"{name}.told").touch()
while len(list(folder.glob("*.told"))) < 2:
    time.sleep(0.01)
(folder / f"{name}.ended").touch()
"""


def test_children_are_told_to_stop_together(tmp_path, monkeypatch):
    (tmp_path / "child.py").write_text(ENDS_WITH_ITS_SIBLING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (stopping := threading.Event()).set()
    supervise([Child(name, ("child", name)) for name in "ab"], stopping)
    assert {path.stem for path in tmp_path.glob("*.ended")} == {"a", "b"}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a priority is the whole process's")
def test_every_thread_of_the_compute_lane_gives_way_to_queries(embedded):
    embedded.fill("c", {"a": [1, 2], "b": [2, 1]})
    job = f"/v1/jobs/{embedded.post('c/clusterings')['id']}"
    variables = os.environ | {"WAVEKIN_DATA_DIR": str(embedded.config.data_dir), "OPENBLAS_NUM_THREADS": "2"}
    with subprocess.Popen([sys.executable, "-m", "workers", "compute"], env=variables, stdin=subprocess.PIPE) as lane:
        wait_until(lambda: embedded.get(job)["finished_at"])
        lane.send_signal(signal.SIGSTOP)  # so that no thread ends meanwhile
        wait_until(lambda: psutil.Process(lane.pid).status() == psutil.STATUS_STOPPED)
        try:
            found = {os.getpriority(os.PRIO_PROCESS, thread.id) for thread in psutil.Process(lane.pid).threads()}
        finally:
            lane.kill()
    assert found == {min(19, os.nice(0) + 10)}
