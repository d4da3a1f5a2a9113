"""Queries through HTTP on a million series: under filters, and under a steady stream of writes."""

import time

import numpy as np

from benchmarks import data
from benchmarks.harness import as_json, table
from benchmarks.timing import each, timed

_RATE, _BATCH, _SECONDS = 400, 40, 60  # series a second, in each write, and for how long


def _filters(server, post, asked, count):
    rng = np.random.default_rng(0)
    for rows in np.array_split(np.arange(count), 20):
        fields = zip(
            rows.tolist(), rng.integers(100, size=len(rows)).tolist(), rng.random(len(rows)).tolist(), strict=True
        )
        series = [
            {"id": str(row), "metadata": {"site": f"s{site}", "odd": row % 2 == 1, "share": share}}
            for row, site, share in fields
        ]
        server.call("PATCH", "c/series", content=as_json(series=series))
    server.settle("c")
    time.sleep(5)  # the server reads new metadata in the background, as it does after a start
    filters = {
        "none": None,
        "50%, by a flag": {"odd": True},
        "50%, by a range": {"share": {"$lt": 0.5}},
        "1%, by a text": {"site": "s7"},
        "1%, by a range": {"share": {"$gte": 0.99}},
        "0.01%, by a range": {"share": {"$lt": 0.0001}},
    }
    rows = []
    for name, spec in filters.items():
        bodies = [as_json(values=query, filter=spec) for query in asked[::5]]
        first = timed(lambda bodies=bodies: post(bodies[0]))[0]
        rows.append({"Filter keeps": name, "ms": each(post, bodies)[0] * 1e3, "First use, ms": first * 1e3})
    unfiltered_first = as_json(values=asked[0])
    rows[0]["First use, ms"] = timed(lambda: post(unfiltered_first))[0] * 1e3
    return [row | {"Ratio": row["ms"] / rows[0]["ms"]} for row in rows]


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


def run(bench):
    for name in bench.chosen(["ecg"]):
        stored, queries = bench.windows(name)
        asked, fresh = np.load(queries), data.windows(bench.data, name, _RATE * _SECONDS + 1)[0]
        with bench.scratch() as folder, bench.server(folder) as server, server.poster("c/query") as post:
            server.import_file("c", stored, id_prefix="")
            count = server.settle("c")["count"]
            rows = [{"": "No writes"} | _latencies(server, post, asked, 5, [])]
            rows.append({"": f"{_RATE} series a second"} | _latencies(server, post, asked, _SECONDS, fresh))
            builds = [
                job["result"]["trained"]
                for job in server.get("/v1/jobs")["jobs"]
                if job["kind"] == "index" and job["result"]
            ]
            table(f"A million {name} windows under writes, with {builds.count(False)} folds finished meanwhile", rows)
            table(f"Exact 10-NN in a million {name} windows, under a filter", _filters(server, post, asked, count))
