"""The docs' examples, run as they are written but for the server's port, on generated files."""

import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from app.catalog import demo
from app.config import Config
from tests.programs import needed
from tests.service import running

ROOT = Path(__file__).parents[2]
# A block that follows a comment beginning "not run" is left out: it installs, serves or downloads.
BLOCK = re.compile(r"^(<!-- not run.*?-->\n)?```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@contextmanager
def working(config):
    with running(config) as service:
        done = threading.Event()

        def work():
            while not done.wait(0.05):
                service.run_jobs()

        (worker := threading.Thread(target=work)).start()
        try:
            yield service
        finally:
            done.set()
            worker.join()


def run(page, service, folder):
    """The page's shell blocks in one shell, and then its Python blocks as one program. Returns their output."""
    needed(shutil.which("curl"), "`apt install curl`")
    (command := folder / ".venv/bin/wavekin").parent.mkdir(parents=True)
    command.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c 'from app.cli.main import cli; cli()' \"$@\"\n")
    command.chmod(0o755)
    url = service.http.base_url
    blocks = BLOCK.findall((ROOT / page).read_text("utf-8").replace("localhost:8000", f"localhost:{url.port}"))
    shell, program = (
        "".join(code for left, kind, code in blocks if kind == one and not left) for one in ("sh", "python")
    )
    (folder / "page.py").write_text(program, "utf-8")
    (folder / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\nnoproxy = localhost\n")
    variables = {
        "PATH": f"{command.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "CURL_HOME": str(folder),
        "NO_PROXY": "localhost",
        "WAVEKIN_URL": str(url),
        "WAVEKIN_API_KEY": service.config.api_key or "",
    }
    script = f"{shell}\n'{sys.executable}' page.py"
    ended = subprocess.run(
        ["bash", "-eu", "-c", script],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ended.returncode == 0, ended.stderr
    assert not re.search("^wavekin: |Traceback|Usage: ", ended.stderr, re.MULTILINE)  # of a command before a pipe
    return ended.stdout


@pytest.fixture
def labelled():
    """Thirty series to store and twelve to test on, each as its label and its values."""
    series, labels = demo.cylinder_bell_funnel(42, np.random.default_rng(1))
    rows = [(str(demo.SHAPES.index(label) + 1), list(map(str, one))) for label, one in zip(labels, series, strict=True)]
    return {"train": rows[:30], "test": rows[30:]}


def test_the_readme(tmp_path, labelled):
    for name, rows in labelled.items():
        header = ["id", "label", *(f"t{at}" for at in range(len(rows[0][1])))]
        lines = [header, *([f"{name}-{row}", label, *values] for row, (label, values) in enumerate(rows))]
        (tmp_path / f"{name}.csv").write_text("\n".join(map(",".join, lines)))
    with working(Config(data_dir=tmp_path / "data")) as service:
        demo.create(service.catalog)
        out = run("README.md", service, tmp_path)
    assert '{"label":"bell","votes":{"bell":1},"neighbors":[{"id":"bell-' in out
    assert "12 of the 12" in out


def test_the_tutorial(tmp_path, labelled):
    for name, rows in labelled.items():
        lines = ["@classLabel true 1 2 3", "@data", *(f"{','.join(values)}:{label}" for label, values in rows)]
        (tmp_path / f"GunPoint_{name.upper()}.ts").write_text("\n".join(lines))
    hours, prices = np.datetime64("2016-10-22T00") + np.arange(200), np.random.default_rng(0).normal(40, 1, (2, 200))
    prices[1, 30] = 500
    lines = [
        f"{market},{str(hour).replace('T', ' ')}:00:00,{price:.2f}"
        for market, own in zip(["BE", "FR"], prices, strict=True)
        for hour, price in zip(hours, own, strict=True)
    ]
    (tmp_path / "electricity-short.csv").write_text("\n".join(["unique_id,ds,y", *lines]))
    with working(Config(data_dir=tmp_path / "data")) as service:
        out = run("docs/tutorial.md", service, tmp_path)
        assert [one["name"] for one in service.get("/v1/collections")["collections"]] == ["gun"]
        assert service.get("gun/series/GunPoint_TRAIN-0")["metadata"] == {"checked": True}
    assert "Accuracy 100.00%" in out
    assert re.search(r"FR +24 +2016-10-23T00:00:00", out)
    assert (tmp_path / "gun.parquet").exists()


def test_the_page_for_clients(tmp_path):
    """Its examples hold assertions of their own."""
    with working(Config(data_dir=tmp_path / "data", api_key="admin")) as service:
        assert run("docs/clients.md", service, tmp_path) == "length_mismatch\n"
