"""How time and memory grow with a collection, and whether recall targets hold on signals of other kinds."""

import numpy as np
from scipy.signal import lfilter

from app.kernels import pool
from benchmarks import data
from benchmarks.end_to_end import brute_force
from benchmarks.harness import table
from benchmarks.knn import TARGETS, built, recall_of


def _growth(bench):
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


def _signals(rng, points=400_000):
    """Each kind is a few recordings, with the length of its windows."""
    time = np.arange(points)

    def resonance():
        return lfilter([1], [1, -1.9 * np.cos(rng.uniform(0.1, 1.5)), 0.92], rng.normal(size=points))

    def chirps():
        pitch = lfilter([1e-4], [1, -0.9995], rng.normal(size=points)) * 30 + rng.uniform(0.1, 0.4)
        return np.sin(pitch.cumsum()) + 0.4 * np.sin(2.3 * pitch.cumsum()) + 0.2 * rng.normal(size=points)

    def demand():
        daily = np.sin(2 * np.pi * time / 48) + 0.6 * np.sin(2 * np.pi * time / 24 + rng.uniform(0, 6))
        return daily * (1 + 0.3 * (time // 48 % 7 > 4)) + lfilter([0.2], [1, -0.9], rng.normal(size=points))

    def smooth():
        return lfilter([1], [1, -1.96, 0.9604], rng.normal(size=points // 16))

    kinds = {resonance: 128, chirps: 97, demand: 336, smooth: 200}
    return {kind.__name__: ([kind() for _ in range(5)], length) for kind, length in kinds.items()}


def _other_signals(bench):
    rows, signals = [], _signals(np.random.default_rng(5))
    for name in bench.chosen(signals):
        series, asked = data.cut(signals[name][0], 100_000, 1000, signals[name][1])
        if name == "smooth":  # windows one point apart, in no order, so that only their shapes show the overlap
            series = np.random.default_rng(0).permutation(series)
        np.save(stored := bench.work / "other.npy", series)
        np.save(queries := bench.work / "other-queries.npy", asked)
        truth = brute_force(series, asked)[0]
        with built(bench, stored, queries) as (searcher, _, _):
            recalls = {target: recall_of(searcher.one_at_a_time(recall=target)[1], truth) for target in TARGETS}
        rows.append(
            {"Signal": name, "Length": series.shape[1]}
            | {f"Target {key}": f"{value:.3f}" for key, value in recalls.items()}
        )
    table("Recall on unseen queries, in 100,000 windows of generated signals", rows)


def run(bench):
    _other_signals(bench)
    _growth(bench)
