"""Queries a second from client to server at a recall of 0.95, beside pgvector; and the cost of the request path.

Both sides get the thinnest client that Python has for them: a socket with httptools, and libpq's prepared statements.
Each client is a process, with its requests encoded beforehand, and reads the ids out of every reply.
Postgres has a process for each client, and Wavekin one for each of the two cores.
"""

import multiprocessing
import os
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httptools
import numpy as np
import orjson
import psycopg
from fastapi import FastAPI

from benchmarks import data
from benchmarks.harness import ROOT, as_json, free_port, table
from benchmarks.truth import brute_force
from tests import postgres
from tests.service import wait_until

ROWS = 200_000
TARGET = 0.95
_SECONDS = 2.0

empty = FastAPI()


@empty.post("/v1/collections/c/query")
async def nothing():
    return {"neighbors": []}


class HttpClient:
    def __init__(self, port, queries, **search):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._parser = httptools.HttpResponseParser(self)
        head = b"POST /v1/collections/c/query HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n"
        self.requests = [head % len(body) + body for body in (as_json(values=query, **search) for query in queries)]

    def on_body(self, body):
        self._body += body

    def on_message_complete(self):
        self._done = True

    def exchange(self, request):
        self._body, self._done = b"", False
        self._socket.sendall(request)
        while not self._done:
            self._parser.feed_data(self._socket.recv(65536))
        return self._body

    def ask(self, request):
        return [neighbor["id"] for neighbor in orjson.loads(self.exchange(request))["neighbors"]]


def vector(values):
    return struct.pack(">hh", len(values), 0) + values.astype(">f4").tobytes()


class PgClient:
    def __init__(self, url, queries, breadth):
        self._connection = psycopg.pq.PGconn.connect(url.encode())
        self._connection.exec_(b"SET hnsw.ef_search = %d" % breadth)
        self._connection.prepare(b"q", b"SELECT id, v <-> $1 FROM c ORDER BY v <-> $1 LIMIT 10")
        self.requests = [[vector(query)] for query in queries]

    def ask(self, request):
        result = self._connection.exec_prepared(b"q", request, [1])
        return [result.get_value(row, 0) for row in range(result.ntuples)]


def _recall(client, truth):
    found = [[int(key) for key in client.ask(request)] for request in client.requests]
    return np.mean([len(set(rows) & set(expected)) / 10 for rows, expected in zip(found, truth.tolist(), strict=True)])


def _least_effort(connect, efforts, truth):
    """The first effort that reaches the target, and its recall."""
    for effort in efforts:
        if (recall := _recall(connect(effort), truth)) >= TARGET:
            break
    return effort, recall


def _rate(connect, clients):
    """Queries a second, the better of two rounds."""
    context = multiprocessing.get_context("fork")
    barrier, counts = context.Barrier(clients), context.SimpleQueue()

    def ask_for_a_while(number):
        client = connect()
        for _ in range(2):
            barrier.wait()
            done, deadline = 0, time.perf_counter() + _SECONDS
            while time.perf_counter() < deadline:
                client.ask(client.requests[(number * 125 + done) % len(client.requests)])
                done += 1
            counts.put(done)

    processes = [context.Process(target=ask_for_a_while, args=(number,)) for number in range(clients)]
    for process in processes:
        process.start()
    rounds = [sum(counts.get() for _ in processes) for _ in range(2)]
    for process in processes:
        process.join()
    return max(rounds) / _SECONDS


def copy_into(connection, series):
    with connection.cursor().copy("COPY c FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "bytea"])
        for row, values in enumerate(series):
            copy.write_row((row, vector(values)))


@contextmanager
def postgres_with_pgvector(memory, settings=""):
    """Yields a function for the URL of a new database. It is reached over TCP, as Wavekin is."""
    port = free_port()
    settings += f" -c listen_addresses=127.0.0.1 -p {port} -c shared_buffers={memory} -c maintenance_work_mem={memory}"
    with postgres.server(Path(os.environ["PGVECTOR_BIN"]), settings):

        def database(name):
            with psycopg.connect(f"postgresql://wavekin@127.0.0.1:{port}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"postgresql://wavekin@127.0.0.1:{port}/{name}"

        yield database


@contextmanager
def _pgvector(series):
    with postgres_with_pgvector("2GB", "-c fsync=off") as database:
        url = database("peer")
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE EXTENSION vector; CREATE TABLE c (id int, v vector({series.shape[1]}))")
            copy_into(connection, series)
            connection.execute("CREATE INDEX ON c USING hnsw (v vector_l2_ops) WITH (m = 16, ef_construction = 100)")
            connection.execute("VACUUM ANALYZE")
        yield url


def _compare(bench, name):
    stored, queries = bench.windows(name, ROWS)
    series, asked = np.load(stored), np.load(queries)
    truth = brute_force(series, asked)[0]
    with _pgvector(series) as url, bench.scratch() as folder, bench.server(folder, "--processes", "2") as server:
        server.import_file("c", stored, id_prefix="")
        server.settle("c")
        targets = (0.9, 0.92, 0.93, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 1)
        target, ours = _least_effort(lambda recall: HttpClient(server.port, asked, recall=recall), targets, truth)
        breadths = np.unique(np.geomspace(10, 1000, 40).astype(int))
        breadth, theirs = _least_effort(lambda breadth: PgClient(url, asked, breadth), breadths, truth)
        for clients in (1, 8):
            rate = _rate(lambda: HttpClient(server.port, asked, recall=target), clients)
            peer = _rate(lambda: PgClient(url, asked, breadth), clients)
            yield {
                "Set": name,
                "Clients": clients,
                "Wavekin": rate,
                "Its recall": ours,
                "pgvector": peer,
                "pgvector's recall": theirs,
                "Ratio": rate / peer,
            }


def _request_path(bench):
    """A query on an index so small that the search is next to nothing, beside a route that does nothing."""
    series, port = np.load(bench.windows("walk", ROWS)[1]), free_port()
    command = [sys.executable, "-m", "uvicorn", f"{__name__}:empty", "--port", str(port), "--log-level", "error"]
    with (
        subprocess.Popen(command, cwd=ROOT) as process,
        bench.scratch() as folder,
        bench.server(folder) as server,
    ):
        try:
            server.fill("c", {str(row): values for row, values in enumerate(series[:10])})
            server.result("c/index", summary="pca")
            server.settle("c")
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            ports = {"An empty FastAPI route": port, "A query of 256 points, with 10 neighbours of 10": server.port}
            rates = {name: _rate(lambda port=port: HttpClient(port, series), 1) for name, port in ports.items()}
        finally:
            process.terminate()
    table("The request path", [{"Request": name, "Round trip, µs": 1e6 / rate} for name, rate in rates.items()])


def run(bench):
    _request_path(bench)
    if "PGVECTOR_BIN" not in os.environ:
        print("\nSkipped pgvector: set PGVECTOR_BIN to the bin folder of a Postgres that has it.")
        return
    rows = [row for name in bench.chosen(data.SIGNALS) for row in _compare(bench, name)]
    table(f"Queries a second from client to server, in {ROWS:,} windows", rows)
