"""Queries through HTTP on a million series: under filters, and under a steady stream of writes."""

import time
from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.harness import as_json, table
from benchmarks.timing import each, timed

_RATE, _BATCH, _SECONDS = 400, 40, 60  # series a second, in each write, and for how long
_STARTS = 15
_FILTERS = {  # each on a key of its own, so that its first use is that key's too
    "50%, by a flag": {"odd": True},
    "50%, by a range": {"a": {"$lt": 0.5}},
    "50%, the later ones": {"row": {"$gte": 500_000}},
    "10%, by a range": {"d": {"$lt": 0.1}},
    "1%, by a text": {"site": "s7"},
    "1%, by a range": {"b": {"$gte": 0.99}},
    "0.01%, by a range": {"c": {"$lt": 0.0001}},
}


def _describe(server, count):
    rng = np.random.default_rng(0)
    for rows in np.array_split(np.arange(count), 20):
        fields = zip(rows.tolist(), rng.integers(100, size=len(rows)).tolist(), rng.random((len(rows), 4)), strict=True)
        series = [
            {
                "id": str(row),
                "metadata": {"site": f"s{site}", "odd": row % 2 == 1, "row": row, "a": a, "b": b, "c": c, "d": d},
            }
            for row, site, (a, b, c, d) in fields
        ]
        server.call("PATCH", "c/series", content=as_json(series=series))
    server.settle("c")


def _first_uses(bench, folder, asked, start, specs):
    """In a new process that has answered only unfiltered queries, one query that it has not seen under each filter."""
    with bench.server(folder, "--no-worker") as server, server.poster("c/query") as post:
        fresh = [as_json(values=asked[start * len(specs) + at], filter=spec) for at, spec in enumerate(specs)]
        for query in asked[-200:]:
            post(as_json(values=query))
        return [timed(partial(post, body))[0] for body in fresh]


def _filters(bench, folder, asked):
    specs = [*_FILTERS.values()]
    pairs = [
        [_first_uses(bench, folder, asked, start, some) for some in ([None] * len(specs), specs)]
        for start in range(_STARTS)
    ]
    plain, first = np.median(pairs, axis=0)
    with bench.server(folder, "--no-worker") as server, server.poster("c/query") as post:
        none, *usual = (
            each(post, [as_json(values=query, filter=spec) for query in asked[::5]])[0] for spec in (None, *specs)
        )
    return [
        {"Filter keeps": name, "ms": usual[at] * 1e3, "Unfiltered": none * 1e3, "Ratio": usual[at] / none}
        | {
            "First use, ms": first[at] * 1e3,
            "The same, unfiltered": plain[at] * 1e3,
            "Its ratio": first[at] / plain[at],
        }
        for at, name in enumerate(_FILTERS)
    ]


def _latencies(server, post, asked, seconds, fresh):
    """Of queries at recall 0.95 and exact ones in turn, with a write of `fresh` series now and then."""
    bodies = [as_json(values=query, recall=(0.95, 1)[index % 2]) for index, query in enumerate(asked)]
    took, started, written = [], time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds or len(took) % 2:
        if written < min(elapsed * _RATE, len(fresh)):
            series = [{"values": values} for values in fresh[written : written + _BATCH]]
            server.call("POST", "c/series", content=as_json(series=series))
            written += _BATCH
        took.append(timed(lambda: post(bodies[len(took) % len(bodies)]))[0])
    approximate, exact = np.reshape(took, (-1, 2)).T * 1e3
    return {
        "Target 0.95: median, ms": np.median(approximate),
        "p99": np.quantile(approximate, 0.99),
        "Exact: median, ms": np.median(exact),
        "Exact p99": np.quantile(exact, 0.99),
    }


def _under_writes(server, post, asked, fresh, name):
    rows = [{"": "No writes"} | _latencies(server, post, asked, 5, [])]
    rows.append({"": f"{_RATE} series a second"} | _latencies(server, post, asked, _SECONDS, fresh))
    results = [job["result"] for job in server.get("/v1/jobs")["jobs"] if job["kind"] == "index" and job["result"]]
    folds = sum(not result["trained"] for result in results)
    table(f"A million {name} windows under writes, with {folds} folds finished meanwhile", rows)


def run(bench):
    for name in bench.chosen(["ecg"]):
        stored, queries = bench.windows(name)
        asked, fresh = np.load(queries), data.windows(bench.data, name, _RATE * _SECONDS + 1)[0]
        with bench.scratch() as folder:
            with bench.server(folder) as server, server.poster("c/query") as post:
                server.import_file("c", stored, id_prefix="")
                count = server.settle("c")["count"]
                _under_writes(server, post, asked, fresh, name)
                _describe(server, count)
            table(f"Exact 10-NN in a million {name} windows, under a filter", _filters(bench, folder, asked))
