"""The recall that each target gives on unseen queries, in windows of generated signals."""

import numpy as np

from benchmarks import data
from benchmarks.harness import table
from benchmarks.knn import TARGETS, built
from benchmarks.truth import brute_force, recall_of

_COUNT, _STRIDE = 100_000, 6


def run(bench):
    rows = []
    for name in bench.chosen(data.GENERATED):
        length, paths = data.GENERATED[name], (bench.work / "generated.npy", bench.work / "generated-queries.npy")
        windows = data.cut([data.generated(name, _COUNT * _STRIDE, seed=7)], _COUNT, 2000, length)
        for path, some in zip(paths, windows, strict=True):
            np.save(path, some)
        truth = brute_force(*windows)[0]
        with built(bench, *paths) as (searcher, _, _):
            recalls = {target: recall_of(searcher.one_at_a_time(recall=target)[1], truth) for target in TARGETS}
        rows.append({"Signal": name, "Length": length} | {f"Target {t}": f"{r:.3f}" for t, r in recalls.items()})
    table(f"Recall on unseen queries, in {_COUNT:,} windows of generated signals", rows)
