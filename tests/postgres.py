"""A Postgres server of the tests' own, which listens only on a socket in its folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

_USER = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root


def binaries():
    """The folder that holds initdb and pg_ctl, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def children_of(pid):
    with suppress(OSError):
        return [
            int(one) for task in Path(f"/proc/{pid}/task").iterdir() for one in (task / "children").read_text().split()
        ]
    return []


class Server:
    """Call it with a database's name for its URL."""

    def __init__(self, folder_of_binaries, folder, settings):
        self._binaries, self._folder, self._settings = folder_of_binaries, folder, settings
        self._run("initdb", "--username=wavekin", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()

    def _run(self, program, *args):
        command = [self._binaries / program, "-D", f"{self._folder}/data", *args]
        subprocess.run(command, user=_USER, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def __call__(self, name):
        return f"postgresql://wavekin@/{name}?host={self._folder}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self(name)

    def start(self):
        options = f"-k {self._folder} -c listen_addresses= {self._settings}"
        self._run("pg_ctl", "start", "--wait", "-l", f"{self._folder}/log", "-o", options)

    def stop(self):
        """As in a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers."""
        first = int(Path(self._folder, "data/postmaster.pid").read_text().split()[0])
        os.kill(first, signal.SIGSTOP)
        others = children_of(first)
        try:
            for pid in others:
                os.kill(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in [*others, first]:
                os.kill(pid, signal.SIGCONT)


@contextmanager
def server(folder_of_binaries, settings="-c fsync=off"):
    with tempfile.TemporaryDirectory(prefix="wavekin-pg-") as folder:
        if _USER:
            shutil.chown(folder, _USER)
        running = Server(folder_of_binaries, folder, settings)
        try:
            yield running
        finally:
            running.stop()
