"""A SeaweedFS server of the tests' own, which listens only on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.service import wait_until

_BUCKET = "wavekin"
_PARTS = ("master", "volume", "filer", "s3")


@contextmanager
def reserved_ports(count):
    """For servers that bind late, or start again. Meanwhile the system gives these ports to nobody else.

    Linux lets a server with SO_REUSEADDR bind beside such a socket, which never listens. Other systems do not.
    """
    with ExitStack() as held:
        sockets = [held.enter_context(socket.socket()) for _ in range(count)]
        for one in sockets:
            one.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            one.bind(("127.0.0.1", 0))
        ports = [one.getsockname()[1] for one in sockets]
        if sys.platform != "linux":
            held.close()
        yield ports


def remove_sockets(ports):
    """SeaweedFS leaves one in /tmp for most of its ports."""
    for port in ports:
        for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            left.unlink()


class Server:
    """`stop` and `start` act on the S3 gateway alone: the master behind it takes no writes for its first 15 s."""

    def __init__(self, folder, ports):
        self._folder, self._processes = folder, {}
        self._http, self._grpc = (dict(zip(_PARTS, half, strict=True)) for half in (ports[::2], ports[1::2]))
        # Without static keys, a client would ask the cloud's metadata address for some.
        self.variables = {
            "AWS_ACCESS_KEY_ID": uuid.uuid4().hex,
            "AWS_SECRET_ACCESS_KEY": uuid.uuid4().hex,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._http['s3']}",
            "AWS_ALLOW_HTTP": "true",
        }

    def new_url(self):
        """A value for WAVEKIN_BLOB_URL, with nothing under it."""
        return f"s3://{_BUCKET}/{uuid.uuid4().hex}"

    def store(self, url, **options):
        """For a test to look at blobs, or to harm them."""
        config = {name.lower(): value for name, value in self.variables.items() if name != "AWS_ALLOW_HTTP"}
        return S3Store.from_url(url, config=config, client_options={"allow_http": True}, **options)

    def keys(self, url):
        return {blob["path"] for blob in obstore.list(self.store(url)).collect()}

    def _run(self, command, *flags):
        with (self._folder / "log").open("a") as log:
            self._processes[command] = subprocess.Popen(
                ["weed", "-logtostderr", command, "-ip.bind=127.0.0.1", *flags],
                cwd=self._folder,
                env=os.environ | self.variables,
                stdout=log,
                stderr=log,
            )

    def _kill(self, command):
        if process := self._processes.pop(command, None):
            process.kill()
            process.wait()

    def _stores(self):
        assert all(process.poll() is None for process in self._processes.values()), (self._folder / "log").read_text()
        store = self.store(f"s3://{_BUCKET}", retry_config={"max_retries": 0})
        time.sleep(0.1)
        with suppress(BaseError, OSError):
            # The very first makes the bucket, and only the one after it meets the master's wait.
            return [obstore.put(store, "probe", b"probe") for _ in range(2)]

    def start(self):
        """Returns once it stores blobs. It has the port and the data that it had before."""
        if "server" not in self._processes:
            self._run(
                *("server", f"-dir={self._folder}", "-ip=127.0.0.1", "-master.telemetry=false"),
                *("-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=100MiB"),
                *("-filer", f"-filer.localSocket={self._folder}/filer.sock"),
                *(f"-{part}.port={self._http[part]}" for part in _PARTS[:-1]),
                *(f"-{part}.port.grpc={self._grpc[part]}" for part in _PARTS[:-1]),
            )
        if "s3" not in self._processes:
            self._run(
                *("s3", f"-port={self._http['s3']}", f"-port.grpc={self._grpc['s3']}", "-port.iceberg=0"),
                f"-filer=127.0.0.1:{self._http['filer']}.{self._grpc['filer']}",
                f"-localSocket={self._folder}/s3.sock",
            )
            wait_until(self._stores)

    def stop(self):
        """As in a crash."""
        self._kill("s3")

    @contextmanager
    def frozen(self):
        """Its port stays open, and nothing answers."""
        self._processes["s3"].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes["s3"].send_signal(signal.SIGCONT)

    def close(self):
        self.stop()
        self._kill("server")
        remove_sockets(self._grpc.values())


@contextmanager
def server():
    with (
        tempfile.TemporaryDirectory(prefix="wavekin-s3-") as folder,
        reserved_ports(2 * len(_PARTS)) as ports,
        closing(Server(Path(folder), ports)) as one,
    ):
        one.start()
        yield one
