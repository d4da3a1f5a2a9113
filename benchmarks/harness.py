"""What every suite uses: the data, a real server, the peers, and the report."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import orjson

from app.catalog.catalog import Catalog
from app.config import Config
from benchmarks import data
from tests.service import Service, wait_until

ROOT = Path(__file__).parents[1]
WAVEKIN = Path(sys.executable).with_name("wavekin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def as_json(**body):
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


@contextmanager
def catalog_in(folder):
    """A server's store, opened in this process."""
    catalog = Catalog(Config(data_dir=Path(folder)))
    with closing(catalog.database):
        yield catalog


class Server(Service):
    """`wavekin serve` in a process of its own, with its worker."""

    def __init__(self, process, port, http):
        super().__init__(None, http)
        self.process, self.port, self.started_in = process, port, None

    def finish(self, job):
        path = f"/v1/jobs/{job['id']}"
        wait_until(lambda: self.get(path)["finished_at"] or time.sleep(0.005), 3600)
        return self.get(path)

    def settle(self, name):
        """Wait for the collection's jobs, and return it."""
        wait_until(lambda: not self.get(name)["active_jobs"] or time.sleep(0.25), 3600)
        return self.get(name)

    def import_file(self, name, path, **options):
        with path.open("rb") as file:
            job = self.upload(name, path.name, iter(lambda: file.read(1 << 20), b""), **options)
        assert job["state"] == "succeeded", job
        return job["result"]

    @contextmanager
    def poster(self, path, method="POST"):
        """A function from a body to the parsed reply, by the standard library's client, which is lighter than httpx."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:

            def post(body, path=path):
                connection.request(method, path if path.startswith("/") else f"/v1/collections/{path}", body)
                reply = connection.getresponse()
                assert reply.status == 200, reply.read()
                return orjson.loads(reply.read())

            yield post

    def memory(self, pid=None):
        """Bytes of a process's resident memory that are not mapped from a file."""
        status = Path(f"/proc/{pid or self.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path  # for windows, stores and peers' indexes, which a later run reuses
    only: tuple[str, ...]  # the data sets to run; empty for all
    peers: Path  # their Python

    def chosen(self, names):
        return [name for name in names if not self.only or name in self.only]

    def windows(self, name, count=1_000_000):
        """The .npy files of the stored series and of the queries."""
        paths = self.work / f"{name}-{count}.npy", self.work / f"{name}-{count}-queries.npy"
        if not paths[1].exists():
            for path, rows in zip(paths, data.windows(self.data, name, count), strict=True):
                np.save(path, rows)
        return paths

    def scratch(self):
        return tempfile.TemporaryDirectory(dir=self.work)

    @contextmanager
    def server(self, folder, *options, threads=None, database_url=None, ray_address=None, **variables):
        """A ready server on the store in a folder."""
        port, started = free_port(), time.perf_counter()
        command = [WAVEKIN, "serve", "--port", str(port), *options]
        settings = {name: value for name, value in os.environ.items() if not name.startswith("WAVEKIN_")}
        settings |= {"WAVEKIN_DATA_DIR": str(folder)} | ({"NUMBA_NUM_THREADS": str(threads)} if threads else {})
        settings |= {"WAVEKIN_DATABASE_URL": database_url} if database_url else {}
        settings |= {"WAVEKIN_RAY_ADDRESS": ray_address} if ray_address else {}
        with (
            (self.work / "server.log").open("a") as log,
            subprocess.Popen(command, env=settings | variables, stderr=log) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client,
        ):

            def is_ready():
                assert process.poll() is None, f"the server ended: see {log.name}"
                try:
                    return client.get("/readyz").is_success or time.sleep(0.05)
                except httpx.TransportError:
                    return False

            try:
                wait_until(is_ready, 600)
                server = Server(process, port, client)
                server.started_in = time.perf_counter() - started
                yield server
            finally:
                process.terminate()

    def peer(self, name, threads=1, **arguments):
        """Call `module.function` of benchmarks/peers, in the peers' environment, on so many threads."""
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
        with tempfile.NamedTemporaryFile("r") as out:
            command = [self.peers, "-m", "benchmarks.peers", name, json.dumps(arguments, default=str), out.name]
            subprocess.run(command, cwd=ROOT, env=os.environ | limits, check=True, stdout=subprocess.DEVNULL)
            return json.load(out)


def _cell(value):
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)


def table(title, rows):
    """Print dicts with the same keys as a Markdown table."""
    if rows:
        lines = [rows[0], ["---"] * len(rows[0]), *(map(_cell, row.values()) for row in rows)]
        print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
