"""k nearest neighbours in a million windows, in process, beside the peers. The server imports, trains and builds."""

import math
from contextlib import contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

from app.catalog import search
from app.kernels import pool
from app.measures.elastic import Euclidean
from benchmarks import data
from benchmarks.harness import catalog_in, table
from benchmarks.timing import best_of, each
from benchmarks.truth import brute_force, recall_of
from tests import samples

K = 10
TARGETS = (0.8, 0.9, 0.95, 0.99)
_SWEEP = (0.7, 0.8, 0.85, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.985, 0.99, 0.992, 0.994, 0.996, 1)


class Searcher:
    """What a request does between parsing and replying, the query's normalisation and rotation included."""

    def __init__(self, snapshot, queries):
        self.snapshot, self.queries = snapshot, queries
        self.places = samples.places(queries[:, None])
        self._sieve, self._measure = snapshot.sieve(None), Euclidean()

    def rows(self, places, options):
        return search.nearest(self.snapshot, self._measure, places, self._sieve, K, options).best.rows

    def one_at_a_time(self, every=1, **options):
        """Seconds for one query, and the neighbours."""
        options, singles = search.Search(**options), [place[None].copy() for place in self.places[::every]]
        seconds, found = each(lambda place: self.rows(place, options), singles, rounds=2)
        return seconds, np.concatenate(found)


@contextmanager
def built(bench, stored, queries):
    """A `Searcher` on the default index of a file, the index's report, and the server's memory for each series."""
    with bench.scratch() as folder:
        with bench.server(folder) as server:
            empty = server.memory()
            server.import_file("c", stored)
            collection = server.settle("c")
        with bench.server(folder, "--no-worker") as server:
            memory = (server.memory() - empty) / collection["count"]
        with catalog_in(folder) as catalog, threadpool_limits(1, "blas"):
            (snapshot := catalog.current("c")).warm()
            yield Searcher(snapshot, np.load(queries)), collection["index"]["report"], memory


def _seconds_at(points, recall):
    """Interpolated between the two settings around the recall. The cheapest setting counts for any recall below it."""
    recalls, seconds = np.array(sorted(points, key=lambda point: point[1])).T
    recalls = np.maximum.accumulate(recalls)
    return math.exp(np.interp(recall, recalls, np.log(seconds))) if recalls[-1] >= recall else math.inf


def _exact(bench, name, searcher, files):
    """Wavekin's second core is shown for what it gains. The ratio is on one thread each."""
    on_two = searcher.one_at_a_time(every=5)[0]
    with pool.limited_to(1):
        ours = searcher.one_at_a_time(every=5)[0]
    peers = {peer: bench.peer(f"knn.{peer}", **files) for peer in ("flat", "panorama", "messi")}
    return {
        "Set": name,
        "Wavekin": ours * 1e3,
        "FAISS flat": peers["flat"] * 1e3,
        "PCA + Panorama": peers["panorama"] * 1e3,
        "MESSI": peers["messi"] * 1e3,
        "Ratio": min(peers.values()) / ours,
        "Wavekin on two": on_two * 1e3,
    }


def _batch(bench, name, searcher, files):
    for threads in (1, 2):
        with pool.limited_to(threads):
            ours = best_of(lambda: searcher.rows(searcher.places, search.Search()))[0]
        product = bench.peer("knn.matrix_product", threads, **files)[0]
        yield {"Set": name, "Threads": threads, "Wavekin": ours, "NumPy": product, "Ratio": product / ours}


def _approximate(bench, name, ours, files):
    stored = files["stored"]
    for links in (16, 32):
        if not stored.with_suffix(f".hnsw{links}").exists():
            bench.peer("knn.build_hnsw", 2, stored=stored, links=links)
    if not stored.with_suffix(".symqg").exists():
        bench.peer("knn.build_symphonyqg", 2, stored=stored)
    hnsw = [bench.peer("knn.hnsw", links=links, **files) for links in (16, 32)]
    symphony = bench.peer("knn.symphonyqg", **files)
    for recall in (0.95, 0.99):
        own, (m16, m32), theirs = (
            _seconds_at(ours, recall),
            (_seconds_at(one, recall) for one in hnsw),
            _seconds_at(symphony, recall),
        )
        yield {
            "Set": name,
            "Recall": recall,
            "Wavekin, µs": own * 1e6,
            "HNSW, M 16": m16 * 1e6,
            "HNSW, M 32": m32 * 1e6,
            "Ratio": min(m16, m32) / own,
            "SymphonyQG": theirs * 1e6,
            "Ratio to it": theirs / own,
        }


def run(bench):
    exact, batches, approximate, builds = [], [], [], []
    for name in bench.chosen(data.SIGNALS):
        stored, queries = bench.windows(name)
        files, truth = {"stored": stored, "queries": queries}, brute_force(np.load(stored), np.load(queries))[0]
        np.save(truth_file := bench.work / "truth.npy", truth)
        with built(bench, stored, queries) as (searcher, report, memory):
            exact.append(_exact(bench, name, searcher, files))
            batches += _batch(bench, name, searcher, files)
            with pool.limited_to(1):
                runs = {target: searcher.one_at_a_time(recall=target) for target in _SWEEP}
        recalls = {target: recall_of(found, truth) for target, (_, found) in runs.items()}
        ours = [(recalls[target], seconds) for target, (seconds, _) in runs.items()]
        approximate += _approximate(bench, name, ours, files | {"truth": truth_file})
        builds.append(
            {
                "Set": name,
                "Build, s": report["seconds"],
                "HNSW, M 16, s": bench.peer("knn.build_hnsw", 2, stored=stored, links=16)
                if name == "vibration"
                else None,
                "Index, bytes a series": report["bytes"] / report["series"],
                "Whole process": memory,
                **{f"Target {target}": f"{recalls[target]:.3f}" for target in (*TARGETS, 1)},
            }
        )
    table("Milliseconds for one exact 10-NN in a million windows, on one thread", exact)
    table("Seconds for 1,000 of them at once", batches)
    table("Approximate 10-NN on one thread, at equal measured recall", approximate)
    table("Building on two threads, memory, and the recall that each target gives on unseen queries", builds)
