"""A Postgres server of the tests' own, which listens only on a socket in its folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def binaries():
    """The folder that holds initdb and pg_ctl, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


@contextmanager
def server(folder_of_binaries, settings="-c fsync=off"):
    """Yields a function from a database's name to its URL."""
    user = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root
    with tempfile.TemporaryDirectory(prefix="wavekin-pg-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *args):
            command = [folder_of_binaries / program, "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=wavekin", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses= {settings}")
        try:
            yield lambda name: f"postgresql://wavekin@/{name}?host={folder}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
