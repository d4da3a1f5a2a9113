"""Single-series upserts a second, beside single-row inserts into pgvector; and what 100,000 of them leave behind.

Both sides flush each write to the disk before they answer, and get the thin clients of the `serving` suite. Wavekin
runs with its worker, which compacts and indexes meanwhile. pgvector's index has its default settings.
"""

import multiprocessing
import os
import struct
import time

import numpy as np
import orjson
import psycopg

from benchmarks import timing
from benchmarks.harness import as_json, table
from benchmarks.serving import HttpClient, copy_into, postgres_with_pgvector, vector
from tests.service import npy

SET = "seismic"
RACE = 4000  # writes, for each number of clients
CLIENTS = (1, 8)
MANY = 100_000


class Upserting(HttpClient):
    def __init__(self, port, series, rows):
        super().__init__(port, [])
        head = b"POST /v1/collections/c/series HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n"
        bodies = (as_json(series=[{"id": str(row), "values": series[row]}]) for row in rows)
        self.requests = [head % len(body) + body for body in bodies]

    def write(self, request):
        assert orjson.loads(self.exchange(request)).get("created") == 1


class Inserting:
    def __init__(self, url, series, rows):
        self._connection = psycopg.pq.PGconn.connect(url.encode())
        self._connection.prepare(b"w", b"INSERT INTO c VALUES ($1, $2)")
        self.requests = [[struct.pack(">i", row), vector(series[row])] for row in rows]

    def write(self, request):
        assert self._connection.exec_prepared(b"w", request, [1, 1]).command_tuples == 1


def _rate(kind, address, series, rows, clients):
    """Writes a second, until the last client has written its share of the rows."""
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(clients + 1)

    def write(number):
        client = kind(address, series, rows[number::clients])
        barrier.wait()
        for request in client.requests:
            client.write(request)

    processes = [context.Process(target=write, args=(number,)) for number in range(clients)]
    for process in processes:
        process.start()
    barrier.wait()
    took, _ = timing.timed(lambda: [process.join() for process in processes])
    assert not any(process.exitcode for process in processes)
    return len(rows) / took


def _rates(kind, address, series, held):
    return [
        _rate(kind, address, series, range(held + turn * RACE, held + (turn + 1) * RACE), clients)
        for turn, clients in enumerate(CLIENTS)
    ]


def _pgvector(url, series, held):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE EXTENSION vector; CREATE TABLE c (id int PRIMARY KEY, v vector({series.shape[1]}))")
        copy_into(connection, series[:held])
        connection.execute("CREATE INDEX ON c USING hnsw (v vector_l2_ops)")
        connection.execute("CHECKPOINT")
    return _rates(Inserting, url, series, held)


def _wavekin(bench, url, series, held):
    with bench.scratch() as folder, bench.server(folder, database_url=url) as server:
        server.fill("first", {"a": [1, 2]})
        server.settle("first")  # by which time the worker has started
        server.call("PUT", "c")
        if held:
            server.upload("c", "held.npy", npy(series[:held]), id_prefix="")
            server.result("c/index", summary="pca")  # the summary plays no part in a write, and this one is quick
            server.settle("c")
        rates = _rates(Upserting, server.port, series, held)
        assert server.get("c")["count"] == held + len(CLIENTS) * RACE
        return rates


def race(bench):
    series, rows = np.load(bench.windows(SET, MANY + len(CLIENTS) * RACE)[0]), []
    np.random.default_rng(0).shuffle(series)
    with postgres_with_pgvector("1GB") as database:
        for held in (0, MANY):
            peers = _pgvector(database(f"peer{held}"), series, held)
            for name, url in (("SQLite", None), ("Postgres", database(f"ours{held}"))):
                for clients, rate, peer in zip(CLIENTS, _wavekin(bench, url, series, held), peers, strict=True):
                    row = {"Series before": f"{held:,}", "Database": name, "Clients": clients}
                    rows.append(row | {"Wavekin": rate, "pgvector": peer, "Ratio": rate / peer})
    table("Single writes a second", rows)


def _query_times(server, queries):
    clients = {"exact": HttpClient(server.port, queries), "recall 0.95": HttpClient(server.port, queries, recall=0.95)}
    return {name: 1e3 * timing.each(client.ask, client.requests)[0] for name, client in clients.items()}


def aftermath(bench):
    stored, queries = bench.windows(SET, MANY)
    rows = []
    for way in ("One import", "Single upserts"):
        with bench.scratch() as folder:
            with bench.server(folder) as server:
                started, rate = time.perf_counter(), None
                if way == "One import":
                    server.import_file("c", stored, id_prefix="")
                else:
                    server.call("PUT", "c")
                    rate = _rate(Upserting, server.port, np.load(stored), range(MANY), 1)
                assert server.settle("c")["count"] == MANY
                row = {
                    "Written by": way,
                    "Upserts a second": rate,
                    "Until no job is left, s": time.perf_counter() - started,
                }
                row |= {f"{name}, ms": took for name, took in _query_times(server, np.load(queries)).items()}
            with bench.server(folder) as server:
                row["Restart, s"] = server.started_in
                row |= {f"Then {name}, ms": took for name, took in _query_times(server, np.load(queries)).items()}
        rows.append(row)
    table(f"After {MANY:,} series, on SQLite", rows)


def run(bench):
    if "PGVECTOR_BIN" in os.environ:
        race(bench)
    else:
        print("\nSkipped pgvector: set PGVECTOR_BIN to the bin folder of a Postgres that has it.")
    aftermath(bench)
