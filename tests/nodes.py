"""A Ray cluster of two nodes on this machine.

Ray listens on every interface, and asks cloud metadata addresses who it is, whatever it is told. So it runs only in a
network namespace that has nothing but loopback, and it ends with that namespace's first process.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tests.service import wait_until

ADDRESS = "127.0.0.2:6379"
_OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def isolated(*command):
    """The command line that runs a command in such a namespace. The shell stays, to reap orphans."""
    as_root = ["--map-root-user"] if os.getuid() else []
    return [*_OWN_PROCESSES, *as_root, "--net", "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh", *command]


def can_isolate():
    try:
        return subprocess.run(isolated("true"), capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


class Nodes:
    def __init__(self, data_dir, folder, log):
        self.data_dir, self._folder, self._log, self._started = data_dir, folder, log, []

    def _start(self, prefix, host, *options):
        ray = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats", "--num-cpus=1"]
        options = f"--node-ip-address={host}", f"--object-store-memory={300 << 20}", *options
        ready = Path(self._log.name).read_text().count("Ray runtime started")
        process = subprocess.Popen([*prefix, *ray, *options], stdout=self._log, stderr=self._log)
        self._started.append(process)

        def is_up():
            assert process.poll() is None, Path(self._log.name).read_text()
            return Path(self._log.name).read_text().count("Ray runtime started") > ready

        wait_until(is_up)

    def start_head(self):
        self._start([], "127.0.0.2", "--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={self._folder}")

    def start_second(self):
        """Its processes have a namespace of their own, so that they can all die at once, as a machine's do."""
        self._start(
            _OWN_PROCESSES, "127.0.0.3", f"--address={ADDRESS}", "--min-worker-port=20000", "--max-worker-port=20999"
        )

    def kill_last(self):
        with self._started.pop() as process:
            process.kill()

    def close(self):
        if ray := sys.modules.get("ray"):
            ray.shutdown()  # a driver that loses its node is ended with it
        while self._started:
            self.kill_last()

    def shards(self):
        """The process ids of the actors, each with whether it is on the head node."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "cmdline").read_bytes().startswith(b"ray::ShardActor"):
                    found[int(folder.name)] = (folder / "ns/pid").readlink() == Path("/proc/self/ns/pid").readlink()
        return found


@contextmanager
def two_nodes(data_dir):
    """It sets the variables that Ray and Wavekin need in this process, for its children to inherit."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray may only run under `isolated`"
    os.environ.update(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_USAGE_STATS_ENABLED="0",
        WAVEKIN_DATA_DIR=str(data_dir),
        PYTHONPATH=str(Path(__file__).parents[1]),
        PYTHONUNBUFFERED="1",
    )
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Path(folder, "nodes.log").open("a") as log,
        closing(Nodes(data_dir, folder, log)) as nodes,
    ):
        nodes.start_head()
        nodes.start_second()
        yield nodes
