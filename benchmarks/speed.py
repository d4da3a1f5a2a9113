"""Every feature through HTTP and the command line, on shapes that nothing was tuned to, each beside a yardstick."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.signal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from benchmarks import data
from benchmarks.harness import WAVEKIN, as_json, table
from benchmarks.timing import best_of, timed
from tests.service import npy

SHAPES = [(10, 1, 24), (2_000_000, 1, 24), (100_000, 1, 97), (10_000, 12, 97), (20_000, 1, 1000), (200, 1, 50_000)]
_CLASSES = ("resonance", "demand", "spikes")
_QUERIES, _COLLECTIONS = 100, 500


def _series(count, channels, length, seed):
    """Windows of three generated signals in turn, which are their classes."""
    each = -(-count // len(_CLASSES))
    signals = [data.generated(name, each * channels * length, seed).astype(np.float32) for name in _CLASSES]
    return np.stack([signal.reshape(each, channels, length) for signal in signals], axis=1).reshape(
        -1, channels, length
    )[:count]


def _as_table(series):
    count, channels, length = series.shape
    values = pa.FixedSizeListArray.from_arrays(series.ravel(), length)
    rows = np.arange(count)
    return pa.table(
        {
            "id": pa.array(rows).cast(pa.string()),
            "label": pa.array(_CLASSES).take(rows % len(_CLASSES)),
            "part": rows * max(1, count // 500) // count,
            "values": values if channels == 1 else pa.FixedSizeListArray.from_arrays(values, channels),
        }
    )


def _median(work, items):
    """Of as many as take about a second, after one that counts only if it is very slow; and its result."""
    first, result = timed(partial(work, items[-1]))
    took = []
    for item in items if first < 5 else ():
        took.append(timed(partial(work, item))[0])
        if sum(took) > 1:
            break
    return float(np.median(took or first)), result


def _durably(folder, content):
    with (Path(folder) / "plain").open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class Trial:
    """One shape on a server. Each step yields a feature, its seconds, and its yardstick's."""

    def __init__(self, bench, folder, shape):
        self.bench, self.folder, (self.count, self.channels, self.length) = bench, Path(folder), shape
        self.series = _series(*shape, seed=11)
        asked = _series(min(_QUERIES, 1_000_000 // self.length), *shape[1:], seed=12)
        self.asked = asked[:, 0].copy() if self.channels == 1 else asked
        self.flat = self.series.reshape(self.count, -1)
        self.file = self.folder / "series.parquet"
        self.writing = timed(lambda: pq.write_table(_as_table(self.series), self.file, use_dictionary=False))[0]

    def _scan(self, k, queries):
        scores = queries.reshape(len(queries), -1) @ self.flat.T
        return np.argpartition(scores, min(k, self.count) - 1)

    def _request(self, server, path, bodies):
        """Its seconds, and those of carrying it: an empty round trip, and the body and the reply through JSON."""
        with server.poster(path) as post, server.poster("/healthz", "GET") as ping:
            seconds, reply = _median(post, bodies)
            coding = best_of(lambda: (orjson.loads(bodies[0]), orjson.loads(orjson.dumps(reply))))[0]
            return seconds, _median(ping, [None] * 50)[0] + coding

    def storing(self, server):
        reading = best_of(lambda: (_durably(self.folder, self.file.read_bytes()), pq.read_table(self.file)))[0]
        server.upload("warm", "warm.npy", npy(self.asked[:1]))  # a server's first job waits for its worker to start
        server.settle("warm")
        yield "Import Parquet", timed(lambda: server.import_file("c", self.file))[0], reading
        yield "Index and tune, by themselves", timed(lambda: server.settle("c"))[0], None
        yield "Export Parquet", best_of(lambda: server.request("GET", "c/export").content)[0], self.writing

    def searching(self, server):
        def search(path, **fields):
            return self._request(server, f"c/{path}", [as_json(values=query, **fields) for query in self.asked])

        for name, fields in {
            "Query, k 1": {"k": 1},
            "Query, k 1,000": {"k": 1000},
            "Query, recall 0.95": {"k": 10, "recall": 0.95},
            "Query, filtered": {"k": 10, "filter": {"label": _CLASSES[0]}},
        }.items():
            seconds, carrying = search("query", **fields)
            yield name, seconds, carrying + best_of(partial(self._scan, fields["k"], self.asked[:1]))[0]
        seconds, carrying = self._request(server, "c/query/batch", [as_json(queries=self.asked)])
        yield "Query, a batch", seconds, carrying + best_of(partial(self._scan, 10, self.asked))[0]
        radius = min(200, max(1, self.length // 20))
        pair = self.bench.peer("classifiers.one_pair", length=self.length, channels=self.channels, radius=radius)
        unbanded = self.length / (2 * radius + 1)
        for measure in ("auto", "dtw", "adtw", "msm", "dcs"):
            try:
                seconds, carrying = search(
                    "classify", measure=measure, params={"radius": radius} if measure == "dtw" else None
                )
            except AssertionError:  # past the limit on a request's work
                seconds, carrying = None, 0
            yield (
                f"Classify, {measure}",
                seconds,
                carrying + pair * self.count * (unbanded if measure in ("adtw", "msm") else 1),
            )
        patterns = np.ascontiguousarray(self.asked[..., : min(256, self.length // 2)])
        seconds, carrying = self._request(server, "c/subsequences", [as_json(values=one) for one in patterns])
        kernel = patterns[0].reshape(self.channels, -1)[0]
        yield (
            "Subsequences",
            seconds,
            carrying + best_of(lambda: scipy.signal.oaconvolve(self.series.ravel(), kernel))[0],
        )

    def analysing(self, server):
        some = self.flat[:500]
        ids = [str(row) for row in range(len(some))]
        seconds, carrying = self._request(server, "c/distances", [as_json(ids=ids, measure="euclidean")])
        yield "Distances among 500", seconds, carrying + best_of(lambda: pdist(some))[0]
        cluster = partial(server.result, "c/clusterings", measure="euclidean", filter={"part": 0})
        yield "Cluster 500", best_of(cluster)[0], best_of(lambda: linkage(some, "average"))[0]
        evaluate = partial(server.result, "c/evaluations", measure="euclidean", sample=_QUERIES)
        yield "Evaluate 100", best_of(evaluate)[0], best_of(partial(self._scan, 1, self.series[:_QUERIES]))[0]

    def changing(self, server):
        bodies = [as_json(series=[{"id": f"new-{row}", "values": one}]) for row, one in enumerate(self.asked[:20])]
        seconds, carrying = self._request(server, "c/series", bodies)
        yield "Write a series", seconds, carrying + best_of(lambda: _durably(self.folder, bodies[0]))[0]
        queries = [as_json(values=query, k=1) for query in self.asked]
        with server.poster("c/series") as write, server.poster("c/query") as post:
            firsts = [
                (write(body), timed(partial(post, query))[0])[1]
                for body, query in zip(bodies[::-1], queries[20:] or queries, strict=False)
            ]
            yield "First query after a write", np.median(firsts), _median(post, queries)[0]
        seconds, carrying = self._request(
            server, "c/delete", [as_json(ids=[f"new-{row}"]) for row in range(len(bodies))]
        )
        yield "Delete a series", seconds, carrying + best_of(lambda: _durably(self.folder, b"0"))[0]

    def commands(self, server):
        def command(*words):
            line = [WAVEKIN, *words, "--url", f"http://127.0.0.1:{server.port}"]
            return timed(lambda: subprocess.run(line, check=True, capture_output=True))[0]

        np.save(one := self.folder / "one.npy", self.asked[:1])
        bare = best_of(lambda: subprocess.run([sys.executable, "-c", "import numpy, pyarrow"], check=True))[0]
        yield "`wavekin query`", command("query", "c", one), bare
        yield "`wavekin classify`", command("classify", "c", one), bare
        yield "`wavekin export`", command("export", "c", self.folder / "out.parquet"), bare + self.writing

    def starting(self, server):
        queries = [as_json(values=query, k=1) for query in self.asked]
        with server.poster("c/query") as post:
            first = timed(lambda: post(queries[0]))[0]
            yield "Start, until ready", server.started_in, None
            yield "First query after a start", first, _median(post, queries[:1] * 20)[0]


def _cell(seconds, yardstick):
    if seconds is None:
        return "refused"
    shown = f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"
    return f"{shown} ({float(f'{seconds / yardstick:.2g}'):g})" if yardstick else shown


def _with_collections(bench, count):
    series, names = _series(50, 1, 97, seed=13)[:, 0], [f"c{number}" for number in range(count)]
    body = as_json(series=[{"values": one, "label": _CLASSES[row % 3]} for row, one in enumerate(series)])
    query = as_json(values=series[0])
    with bench.scratch() as folder:
        with bench.server(folder, "--no-worker") as server:

            def fill(name):
                server.call("PUT", name)
                server.call("POST", f"{name}/series", content=body)

            filling = np.median([timed(partial(fill, name))[0] for name in names])
        with bench.server(folder, "--no-worker") as server, server.poster("") as post:
            seconds = {
                "Create and fill one": filling,
                "Start": server.started_in,
                "Query each in turn": _median(lambda name: post(query, f"{name}/query"), (names * 1000)[:1000])[0],
                "List": best_of(lambda: server.get("/v1/collections"))[0],
            }
            milliseconds = {name: 1e3 * value for name, value in seconds.items()}
            return {"Collections": count, **milliseconds, "Memory, MB": server.memory() / 1e6}


def run(bench):
    cells = {}
    for shape in SHAPES:
        title = "{:,} x {} x {:,}".format(*shape)
        if bench.chosen([str(shape[0])]):
            with bench.scratch() as folder:
                trial = Trial(bench, folder, shape)
                for steps in (
                    (trial.storing, trial.searching, trial.analysing, trial.commands, trial.changing),
                    (trial.starting,),
                ):
                    with bench.server(Path(folder) / "store") as server:
                        for feature, *seconds in (found for step in steps for found in step(server)):
                            cells.setdefault(feature, {"Feature": feature})[title] = _cell(*seconds)
                            print(title, feature, _cell(*seconds), file=sys.stderr)
    table(
        "Milliseconds, and in brackets the ratio to the yardstick, by series x channels x length", list(cells.values())
    )
    if bench.chosen(["collections"]):
        table(
            "Milliseconds with many collections of 50 series", [_with_collections(bench, n) for n in (1, _COLLECTIONS)]
        )
