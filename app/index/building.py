"""The steps of a build that search an index: for its graph, its calibration, and the pairs that SEAnet trains on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from app.index import calibration, summaries
from app.index.codebook import Codebook
from app.index.effort import curve_of
from app.index.graph import CANDIDATES, link, unlinked
from app.index.index import Index, plain_request
from app.index.search import Plan
from app.index.stored import curves_of, numbers_of
from app.index.summaries import Linear
from app.kernels.jit import Array
from app.kernels.rows import Rows

_WALK_BYTES = 60_000  # about what a walk reads. Leaves that reach a recall of 0.95 in as little need no graph
GRAPH_FROM = 20_000  # series; with fewer, an exact search is about as fast as a walk


def _join(index: Index, rows: Rows, joining: Array) -> None:
    """Link the series at these rising positions into the index's graph, which has no edge to them yet."""
    layout, linked = index.layout, np.zeros((1, len(rows.places)), np.bool_)
    linked[0, np.delete(layout.codes.rows, joining)] = True
    request = plain_request(rows.places[layout.codes.rows[joining]], linked)
    found = index.without(joining).nearest(rows, request, index.rough_plan(CANDIDATES), CANDIDATES)[0].rows
    link(layout.book, layout.codes, layout.graph, joining, np.append(layout.positions, np.int32(-1))[found])


def calibrated(index: Index, rows: Rows, progress: Callable[[float], None]) -> tuple[Index, dict[str, Any]]:
    """The index with its graph and its curves, and the curves for display."""
    rehearsal, book, count = calibration.Rehearsal(index, rows), index.layout.book, len(index.layout.codes.rows)
    progress(0.1)
    leaves_alone = Plan(0, _WALK_BYTES // book.head_size, exact=False)
    if count >= GRAPH_FROM and rehearsal.measure(index.without(rehearsal.held), leaves_alone, 10).recall < 0.95:
        index = index.with_graph(unlinked(count))
        link(book, index.layout.codes, index.layout.graph, np.delete(np.arange(count), rehearsal.held))
    progress(0.7)
    rest = index.without(rehearsal.held)
    curves = {k: calibration.curve(rest, rehearsal, k) for k in calibration.KS}
    progress(0.85)
    if index.has_graph:
        _join(index, rows, np.sort(rehearsal.held))
    shown = {
        str(k): [
            {"effort": plan.breadth or plan.budget, "examined": round(examined), "recall": round(recall, 4)}
            for plan, recall, examined in curve
        ]
        for k, curve in curves.items()
    }
    stored = {k: curve_of([point[:2] for point in curve]) for k, curve in curves.items()}
    report = {"graph": index.has_graph, "queries": len(rehearsal), "recall": shown}
    return replace(index, curves=stored, loose=rehearsal.looseness(index)), report


def carried_over(index: Index, rows: Rows, stored: dict[str, Array], rows_then: Array) -> Index:
    """The index with the calibration and the graph of a stored one, whose series are now at `rows_then`, or -1."""
    index, graph = replace(index, curves=curves_of(stored), loose=numbers_of(stored).loose), stored["graph"]
    if not graph.shape[1]:
        return index
    moved = np.append(index.layout.positions, np.int32(-1))[rows_then]
    index, staying = index.with_graph(unlinked(len(index.layout.codes.rows))), np.flatnonzero(moved >= 0)
    for some in np.array_split(staying, 1 + len(staying) // 65536):
        edges = moved[graph[some]]
        index.layout.graph[moved[some]] = np.where(edges >= 0, edges, moved[some, None])
    if len(joining := np.delete(np.arange(len(index.layout.graph)), moved[staying])):
        _join(index, rows, joining)
    return index


def neighbors_within(rows: Rows, members: Array, book: Codebook, count: int) -> Array:
    """For each member, the indices of about its nearest among the members."""
    sample, pca = rows._replace(places=rows.places[members]), Linear(book.principal)
    every = np.arange(len(members))
    index = Index.build(sample, every, book, pca, summaries.summarise(pca, rows.shape, book.frame, sample.places))
    request = plain_request(sample.places, np.ones((1, len(members)), np.bool_))
    found = index.nearest(sample, request, Plan(0, 4096, exact=False), count + 1)[0].rows[:, 1:]
    return np.where(found >= 0, found, every[:, None])
