"""A mixed load: 32 clients query, classify and write for ten minutes, while the index is rebuilt over and over.

The collections keep their size, so memory has no reason to grow. A client checks each of its writes by a search.
LOAD_SECONDS sets another duration, and LOAD_DATABASE_URL an empty Postgres database to use.
"""

import http.client
import os
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import orjson
import psutil

from app.catalog.demo import cylinder_bell_funnel
from benchmarks.harness import as_json, table
from tests.service import npy

CLIENTS, WALKS, SHAPES = 32, 25_000, 1500
_LENGTH, _OWN_IDS, _STRETCHES = 128, 100, 10


def _walks(rng, count):
    return rng.normal(size=(count, _LENGTH)).cumsum(axis=1).astype(np.float32)


class Client:
    def __init__(self, number, port, key):
        self.number, self.rng = number, np.random.default_rng(1 + number)
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self.headers = {"Authorization": f"Bearer {key}"}
        self.seconds, self.errors = defaultdict(list), Counter()

    def post(self, kind, path, **body):
        started = time.perf_counter()
        self.connection.request("POST", f"/v1/collections/{path}", as_json(**body), self.headers)
        reply = self.connection.getresponse()
        content = orjson.loads(reply.read())
        assert reply.status == 200, f"{kind}: {reply.status} {content['error']['code']}"
        self.seconds[kind].append(time.perf_counter() - started)
        return content

    def query(self):
        kind, search = [
            ("query, exact", {}),
            ("query, recall 0.95", {"recall": 0.95}),
            ("query, filtered", {"filter": {"client": self.number}}),
            ("query, DTW", {"measure": "dtw"}),
        ][self.rng.choice(4, p=[0.4, 0.4, 0.15, 0.05])]
        found = self.post(kind, "walks/query", values=_walks(self.rng, 1)[0], **search)["neighbors"]
        assert len(found) == 10 or "filter" in search, f"{kind}: too few neighbours"

    def classify(self):
        assert self.post("classify", "shapes/classify", values=cylinder_bell_funnel(1, self.rng)[0][0])["label"]

    def write(self):
        own, values = f"{self.number}-{self.rng.integers(_OWN_IDS)}", _walks(self.rng, 1)[0]

        def is_found():
            return self.post("query, exact", "walks/query", values=values, k=1)["neighbors"][0]["id"] == own

        self.post("upsert", "walks/series", series=[{"id": own, "values": values, "metadata": {"client": self.number}}])
        assert is_found(), "a written series was not found"
        if self.rng.random() < 0.2:
            assert self.post("delete", "walks/delete", ids=[own])["deleted"] == 1, "a delete missed"
            assert not is_found(), "a deleted series was found"

    def teach(self):
        [values], [label] = cylinder_bell_funnel(1, self.rng)
        one = {"id": str(self.rng.integers(SHAPES)), "values": values, "label": label}
        self.post("upsert", "shapes/series", series=[one])

    def run(self, stopping):
        acts = [self.query, self.classify, self.write, self.teach]
        with closing(self.connection):
            while not stopping.is_set():
                try:
                    acts[self.rng.choice(4, p=[0.65, 0.2, 0.14, 0.01])]()
                except (AssertionError, OSError, http.client.HTTPException) as error:
                    self.errors[f"{type(error).__name__}: {error}"] += 1
                    self.connection.close()


def _memory(server):
    """Of the API, and of the workers."""
    workers = 0
    for child in psutil.Process(server.process.pid).children():
        with suppress(OSError, IndexError):
            workers += server.memory(child.pid)
    return server.memory() / 2**20, workers / 2**20


def _watch(server, seconds):
    """Keep a rebuild under way, and note the memory each second."""
    samples, rebuild, ends = [], None, time.monotonic() + seconds
    while time.monotonic() < ends:
        if rebuild is None or server.get(f"/v1/jobs/{rebuild['id']}")["finished_at"]:
            rebuild = server.post("walks/index", train_seconds=5)
        samples.append(_memory(server))
        time.sleep(1)
    return np.array(samples)


def _report(clients, seconds, memory, jobs):
    rows = []
    for kind in sorted({kind for client in clients for kind in client.seconds}):
        took = 1e3 * np.concatenate([client.seconds[kind] for client in clients])
        middle, late = np.percentile(took, [50, 99])
        rows.append(
            {"Request": kind, "Count": len(took), "Median, ms": middle, "99%, ms": late, "Most, ms": took.max()}
        )
    table(f"{CLIENTS} clients for {seconds} s", rows)
    columns = ["API, median", "API, most", "Workers, median", "Workers, most"]
    rows = [
        {"Until, s": seconds * number // _STRETCHES}
        | dict(zip(columns, np.percentile(stretch, [50, 100], axis=0).T.ravel().round().astype(int), strict=True))
        for number, stretch in enumerate(np.array_split(memory, _STRETCHES), 1)
    ]
    table("Memory in MiB, without mapped files", rows)
    states = Counter((job["kind"], job["automatic"], job["state"]) for job in jobs)
    names = "Kind", "Automatic", "State", "Count"
    table("Jobs", [dict(zip(names, (*key, count), strict=True)) for key, count in sorted(states.items())])
    errors = sum((client.errors for client in clients), Counter())
    errors += Counter(f"{job['kind']} job: {job['error']['message']}" for job in jobs if job["error"])
    print(f"\nErrors: {errors.total()}", *(f"- {count} times {error}" for error, count in errors.items()), sep="\n")
    return errors.total()


def run(bench):
    seconds, rng, stopping = int(os.environ.get("LOAD_SECONDS", 600)), np.random.default_rng(0), threading.Event()
    with bench.scratch() as folder, bench.server(folder, database_url=os.environ.get("LOAD_DATABASE_URL")) as server:
        server.http.headers["Authorization"] = "Bearer " + server.post("/v1/keys", role="admin")["key"]
        key = server.post("/v1/keys", role="write", collections=["walks", "shapes"])["key"]
        server.upload("walks", "walks.npy", npy(_walks(rng, WALKS)))
        server.result("walks/index", summary="pca")
        shapes, labels = cylinder_bell_funnel(SHAPES, rng)
        server.fill("shapes", {str(row): values for row, values in enumerate(shapes)}, labels)
        server.settle("shapes")
        clients = [Client(number, server.port, key) for number in range(CLIENTS)]
        with ThreadPoolExecutor(CLIENTS) as threads:
            runs = threads.map(lambda client: client.run(stopping), clients)
            try:
                memory = _watch(server, seconds)
            finally:
                stopping.set()
            list(runs)
        assert not _report(clients, seconds, memory, server.get("/v1/jobs", limit=1000)["jobs"]), "there were errors"
