"""The steps of a build that follow the summaries: the graph where it is needed, and the calibration."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from app.index import calibration, summaries
from app.index.codebook import Codebook
from app.index.graph import build_graph
from app.index.index import Index, plain_request
from app.index.summaries import Linear, Summary
from app.kernels.frame import narrowed
from app.kernels.jit import Array
from app.kernels.rows import Rows, rows_in

_WALK_BYTES = 200_000  # about what a walk reads. Leaves that reach a recall of 0.95 in as little need no graph
GRAPH_FROM = 20_000  # series; with fewer, an exact search is about as fast as a walk


def calibrated(index: Index, rows: Rows, progress: Callable[[float], None]) -> tuple[Index, dict[str, Any]]:
    """The index with its graph and its curves, and the curves for display."""
    rehearsal, book = calibration.Rehearsal(index, rows), index.layout.book
    progress(0.1)
    leaves_alone = rehearsal.recall(index, index.plan_of(_WALK_BYTES // book.head_size), 10)[0]
    if len(index.layout.codes.rows) >= GRAPH_FROM and leaves_alone < 0.95:
        index = index.with_graph(build_graph(book, index.layout.codes))
    progress(0.9)
    curves = {k: calibration.curve(index, rehearsal, k) for k in calibration.KS}
    pairs = {
        k: np.array([(point["effort"], point["recall"]) for point in curve]).reshape(-1, 2)
        for k, curve in curves.items()
    }
    report = {
        "graph": index.has_graph,
        "queries": len(rehearsal),
        "recall": {str(k): curve for k, curve in curves.items()},
    }
    return replace(index, curves=pairs), report


def neighbors_within(rows: Rows, members: Array, book: Codebook, count: int) -> Array:
    """For each member, the indices of about its nearest among the members."""
    sample, pca = rows._replace(places=rows.places[members]), Linear(book.principal)
    every = np.arange(len(members))
    index = Index.build(sample, every, book, pca, summaries.summarise(pca, rows.shape, book.frame, sample.places))
    request = plain_request(sample.places, np.ones((1, len(members)), np.bool_))
    found = index.nearest(sample, request, index.plan_of(4096), count + 1)[0].rows[:, 1:]
    return np.where(found >= 0, found, every[:, None])


def compare_summaries(index: Index, rows: Rows, name: str, own: Array) -> dict[str, float]:
    """Each summary's share of the true 10 neighbours among its 100 nearest, in a sample. `own` is by position."""
    members, book = index.layout.codes.rows, index.layout.book
    order = np.random.default_rng(0).permutation(len(members))[:50_000]
    asked, stored = np.split(order, [min(200, len(order) // 10)])
    if len(stored) <= 200:
        return {}
    allowed = np.zeros((1, len(rows.places)), np.bool_)
    allowed[0, members[stored]] = True
    truth = index.nearest(rows, plain_request(rows.places[members[asked]], allowed), index.exact_plan(10), 10)[0].rows

    def recall(embedded: Array) -> float:
        queries, points = np.split(embedded.astype(np.float64), [len(asked)])
        nearest = np.argpartition(np.square(points).sum(axis=1) - 2 * queries @ points.T, 100)[:, :100]
        return round(float((truth[:, :, None] == members[stored][nearest][:, None]).any(axis=2).mean()), 4)

    def embed(summary: Summary) -> Array:
        return summaries.summarise(summary, rows.shape, book.frame, rows.places[members[order]])

    return {
        "paa": recall(embed(summaries.paa(rows.shape))),
        "pca": recall(embed(Linear(book.principal))),
        name: recall(own[order]),
    }


def has_drifted(rows: Rows, members: Array, old: Codebook, new: Codebook) -> bool:
    """Whether the series have moved away from what the old codebook, and so its encoder, was fitted to."""
    sample = np.random.default_rng(1).permutation(members)[: min(5000, rows_in(rows.shape, 1 << 24))]
    series = narrowed(rows.shape, old.frame, rows.places[sample])[0]

    def unexplained(book: Codebook) -> float:
        centred = series - book.mean
        return float(
            np.square(centred - centred @ book.principal @ book.principal.T).sum() + 1e-3 * np.square(centred).sum()
        )

    return unexplained(old) > 1.2 * unexplained(new) or not 0.5 < new.head_step / old.head_step < 2
