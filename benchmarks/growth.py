"""How time and memory grow with a collection."""

from app.kernels import pool
from benchmarks.harness import table
from benchmarks.knn import built
from benchmarks.truth import recall_of


def run(bench):
    rows = []
    for name in bench.chosen(["walk"]):
        for count in (100_000, 4_000_000):
            with built(bench, *bench.windows(name, count)) as (searcher, report, memory), pool.limited_to(1):
                exact, truth = searcher.one_at_a_time(every=5)
                seconds, found = searcher.one_at_a_time(every=5, recall=0.95)
            rows.append(
                {
                    "Series": f"{count:,} {name}",
                    "Build, s": report["seconds"],
                    "Whole process, bytes a series": memory,
                    "Exact, ms": exact * 1e3,
                    "Target 0.95, µs": seconds * 1e6,
                    "Its recall": recall_of(found, truth),
                }
            )
    table("Growth, with queries on one thread", rows)
