import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import nodes


def test_on_two_nodes():
    """The tests of `on_two_nodes.py`, in a network namespace of their own."""
    if not (importlib.util.find_spec("ray") and nodes.can_isolate()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "the Ray tests need wavekin[cluster], `unshare` and `ip`, and the right to make a network namespace"
        )
    command = nodes.isolated(sys.executable, "-m", "pytest", "-xq", Path(__file__).with_name("on_two_nodes.py"))
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


def test_one_machine_does_not_import_ray(tmp_path):
    program = (
        "import sys, app.cli.service, workers.loop, app.cluster, app.config;"
        "app.cluster.open_catalog(app.config.Config()); assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"WAVEKIN_DATA_DIR": str(tmp_path)}, check=True)
