"""Four shards on a Ray cluster of two nodes: the memory of each, and what they add to the time of a query."""

import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from app.catalog import parts, search, sharing
from app.cluster import open_catalog
from app.config import Config
from app.formats.batch import values_of_array
from app.kernels import pool
from benchmarks.harness import ROOT, Bench, as_json, table
from benchmarks.timing import timed
from benchmarks.truth import brute_force
from tests import nodes
from tests.service import wait_until

SHARDS = 4


def _held(snapshot):
    """Series, the process's own bytes, and the bytes of the store that it has mapped."""
    process = psutil.Process()
    mapped = sum(one.size for one in process.memory_maps() if "/blobs/" in one.path)
    return snapshot.count, process.memory_info().rss - process.memory_info().shared, mapped


def _own_work(snapshot, queries):
    """Seconds for each query, on one thread."""
    asked = [values_of_array(query[None], str) for query in queries]
    with pool.limited_to(1):
        return [
            timed(lambda one=one: search.answer(snapshot, search.Search(), one, classify=False))[0] for one in asked
        ]


def _in_turn(collection, work, *args):
    """One shard at a time, so that none slows another."""
    ids = [str(number) for number in range(100)]
    owned = sharing.dealt(parts.strings(ids), SHARDS)
    return [collection.owner(ids[some[0]], work, *args) for some in owned]


def _answers(server, name):
    return server.request("GET", f"{name}/series?limit=1").is_success


def _recovery(server, body, harm):
    harm()
    return timed(lambda: wait_until(lambda: server.request("POST", "c/query", content=body).is_success, 600))[0]


def measure(work, count):
    """Inside the namespace."""
    bench = Bench(Path(), Path(work), (), Path())
    stored, queries = bench.windows("walk", count)
    queries = np.load(queries)[:300]
    bodies = [as_json(values=query) for query in queries]
    with (
        bench.scratch() as folder,
        nodes.two_nodes(folder) as cluster,
        bench.server(folder, ray_address=nodes.ADDRESS) as server,
        closing((catalog := open_catalog(Config(data_dir=Path(folder), ray_address=nodes.ADDRESS))).database),
    ):
        server.call("PUT", "c", {"shards": SHARDS})
        wait_until(lambda: _answers(server, "c"), 600)
        empty, api_empty = np.array(catalog.current("c").each(_held))[:, 1], server.memory()
        imported = timed(lambda: server.import_file("c", stored))[0]
        report = server.settle("c")["index"]["report"]
        with server.poster("c/query") as post:
            found = [post(body)["neighbors"] for body in bodies]
            time.sleep(2)  # for the tasks' processes to end
            whole = np.array([timed(lambda body=body: post(body))[0] for body in bodies])
            series, own, mapped = np.array(catalog.current("c").each(_held)).T
            work = np.array(_in_turn(catalog.current("c"), _own_work, queries))
        least = np.maximum(work.sum(axis=0) / os.cpu_count(), work.max(axis=0))
        table(
            f"{count:,} walk in {SHARDS} shards",
            [
                {
                    "Shard": shard,
                    "Series": f"{series[shard]:,}",
                    "Empty process, MB": empty[shard] / 1e6,
                    "Its series and index, MB": (own - empty)[shard] / 1e6,
                    "Share of those": (own - empty)[shard] / (own - empty).sum(),
                    "Mapped from files, MB": mapped[shard] / 1e6,
                    "Exact query, ms": np.median(work[shard]) * 1e3,
                }
                for shard in range(SHARDS)
            ],
        )
        times = {"Through HTTP": whole, "The shards' work on these cores": least, "Difference": whole - least}
        table(
            "An exact query, ms",
            [
                {
                    "": name,
                    "Median": np.median(one) * 1e3,
                    "Mean": one.mean() * 1e3,
                    "95%": np.quantile(one, 0.95) * 1e3,
                }
                for name, one in times.items()
            ],
        )
        truth = brute_force(np.load(stored, mmap_mode="r"), queries[:20])[0]
        rows = [[int(one["id"].rsplit("-", 1)[1]) for one in neighbors] for neighbors in found[:20]]
        summary = {
            "Import, s": imported,
            "Index, s": report["seconds"],
            "The API grew by, MB": (server.memory() - api_empty) / 1e6,
            "Equal to brute force": f"{(truth == rows).all(axis=1).sum()} of {len(rows)}",
            "An actor back, s": _recovery(server, bodies[0], psutil.Process(min(cluster.shards())).kill),
            "A node's shards back, s": _recovery(server, bodies[0], cluster.kill_last),
        }
        table("The collection", [summary])


def run(bench):
    for name in bench.chosen(["walk"]):
        count = int(os.environ.get("SERIES", 4_000_000))
        bench.windows(name, count)
        program = f"from benchmarks.shards import measure; measure({str(bench.work)!r}, {count})"
        subprocess.run(nodes.isolated(sys.executable, "-c", program), cwd=ROOT, check=True)
