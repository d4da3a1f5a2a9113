import signal
import sys
import threading
from typing import NamedTuple

import pytest

from app.cli.main import cli


class Ended(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]


@pytest.fixture
def wavekin(monkeypatch, capfd, tmp_path):
    """Run the command in this process, in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*words, code=0):
        monkeypatch.setattr(sys, "argv", ["wavekin", *map(str, words)])
        with pytest.raises(SystemExit) as exit:
            cli()
        ended = Ended(exit.value.code, *capfd.readouterr())
        assert ended.code == code, ended
        return ended

    before = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, before)


@pytest.fixture
def server(shared, monkeypatch):
    """The commands find it by WAVEKIN_URL. No job runs on it by itself."""
    monkeypatch.setenv("WAVEKIN_URL", str(shared.http.base_url))
    return shared


@pytest.fixture
def working(server):
    """Call it to have jobs of some kinds run until the test ends."""
    done, threads = threading.Event(), []

    def work(kinds):
        while not done.wait(0.05):
            server.run_jobs(*kinds)

    def start(*kinds):
        threads.append(threading.Thread(target=work, args=(kinds,)))
        threads[-1].start()

    yield start
    done.set()
    for thread in threads:
        thread.join()
