"""The index job: sample with SEAsam, train SEAnet, embed every series, and build the iSAX index over the result.

An automatic job keeps the present encoder, and embeds only the new series, until the collection has doubled or drifted.
It keeps the graph and the calibration too, and links the new series in, until an eighth of the series have changed.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from app.catalog import derived
from app.catalog.derived import INDEX
from app.catalog.requests import WIDEST, Indexing, check_indexable
from app.catalog.view import Snapshot
from app.index import building, sax, summaries
from app.index.codebook import Codebook, fit_codebook
from app.index.index import Index, codebook_of, curves_of
from app.index.summaries import Linear, Summary, summarise, summary_of
from app.kernels import pool
from app.kernels.frame import fit_frame, narrowed
from app.kernels.jit import Array
from app.kernels.rows import Rows, rows_in
from workers.task import Task

Progress = Callable[[float], None]

_SAMPLE = 40_000
_NEIGHBORS = 5
_STALE = 1 / 8  # of the series


class Model(NamedTuple):
    book: Codebook
    summary: Summary
    summaries: Array  # of the live rows
    info: dict[str, Any]  # which stays with the encoder from build to build
    stored: derived.Arrays | None = None  # the index that it was carried over from


def _embed(summary: Summary, rows: Rows, book: Codebook, members: Array, progress: Progress) -> Array:
    out, step = np.empty((len(members), sax.DIMENSIONS), np.float32), max(4096, len(members) // 20)
    for start in range(0, len(members), step):
        progress(start / len(members))
        out[start : start + step] = summarise(
            summary, rows.shape, book.frame, rows.places[members[start : start + step]]
        )
    return out


def fit(rows: Rows, members: Array, options: Indexing, progress: Progress, *, preserve_squares: bool = True) -> Model:
    shape, places = rows.shape, rows.places[members]
    book = fit_codebook(shape, fit_frame(shape, places), places)
    summary: Summary = Linear(book.principal) if options.summary == "pca" else summaries.paa(shape)
    in_bulk, training = summary, None
    if options.summary == "seanet":
        from workers.seanet.training import Recipe, train  # torch takes seconds to import

        count = min(_SAMPLE, rows_in(shape, 1 << 27))
        if options.sampling == "seasam":
            sample = members[sax.seasam(summarise(summary, shape, book.frame, places), count)]
        else:
            sample = np.random.default_rng(0).permutation(members)[:count]
        recipe = Recipe(options.architecture, options.decoder, preserve_squares, options.train_seconds)
        series, near = (
            narrowed(shape, book.frame, rows.places[sample])[0],
            building.neighbors_within(rows, sample, book, _NEIGHBORS),
        )
        trained = train(shape, series, near, book.principal, recipe, lambda done: progress(0.1 + 0.7 * done))
        summary, in_bulk, training = trained.encoder, trained.embed, {"series": len(sample), **trained.report}
    embedded = _embed(in_bulk, rows, book, members, lambda done: progress(0.8 + 0.2 * done))
    return Model(
        book, summary, embedded, {"options": options.model_dump(), "fitted_to": len(members), "training": training}
    )


def _carry_over(task: Task, snapshot: Snapshot, members: Array) -> Model | None:
    previous, rows = snapshot.artifacts.get(INDEX), snapshot.corpus.rows
    if not task.job.automatic or previous is None or len(members) >= 2 * previous.info["model"]["fitted_to"]:
        return None
    stored = derived.stored_arrays(task.catalog.blobs, previous)
    book, summary = codebook_of(stored), summary_of(stored["summary"])
    if building.has_drifted(rows, members, book, fit_codebook(rows.shape, book.frame, rows.places[members])):
        return None
    by_row = np.full((len(rows.places) + 1, sax.DIMENSIONS), np.nan, np.float32)
    by_row[snapshot.columns.rows_of(stored["serials"])] = stored["summaries"]
    new = members[np.isnan(by_row[members, 0])]
    by_row[new] = _embed(summary, rows, book, new, task.stage(0.1, 0.5))
    return Model(book, summary, by_row[members], previous.info["model"], stored)


def _options(task: Task, snapshot: Snapshot) -> Indexing:
    """Those that were asked for, now or last time."""
    if not task.job.automatic:
        return Indexing(**task.job.params)
    if previous := snapshot.artifacts.get(INDEX):
        return Indexing(**previous.info["model"]["options"])
    return Indexing(summary="seanet" if snapshot.corpus.shape.width <= WIDEST["compact"] else "pca")


def _is_fold(task: Task, snapshot: Snapshot) -> bool:
    """Whether so little has changed that the last calibration still holds."""
    calibrated_at = snapshot.artifacts[INDEX].info.get("calibrated_at") if INDEX in snapshot.artifacts else None
    if not task.job.automatic or calibrated_at is None:
        return False
    return bool(snapshot.record.tally.changed - calibrated_at < _STALE * snapshot.columns.count)


def run(task: Task) -> None:
    started, snapshot = time.monotonic(), task.snapshot()
    if task.job.automatic and not snapshot.columns.count:
        return task.publish(snapshot, {}, {"series": 0})
    check_indexable(snapshot)
    rows, members, options = snapshot.corpus.rows, np.flatnonzero(snapshot.columns.alive), _options(task, snapshot)
    is_fold = _is_fold(task, snapshot)
    # The kernels' own pool has the cores. Folds recur for as long as writes do, so they leave half to the queries.
    with threadpool_limits(1, "blas"), pool.limited_to(max(1, pool.threads() // (1 + is_fold))):
        model = _carry_over(task, snapshot, members) or fit(rows, members, options, task.stage(0, 0.5))
        index = Index.build(rows, members, model.book, model.summary, model.summaries)
        by_position = model.summaries[np.searchsorted(members, index.layout.codes.rows)]
        if is_fold and model.stored:
            rows_then, before = snapshot.columns.rows_of(model.stored["serials"]), snapshot.artifacts[INDEX].info
            index = building.carried_over(index, rows, model.stored["graph"], rows_then, curves_of(model.stored))
            report, calibrated_at = before["report"], before["calibrated_at"]
        else:
            index, report = building.calibrated(index, rows, task.stage(0.6, 0.95))
            report["summaries"] = building.compare_summaries(index, rows, options.summary, by_position)
            calibrated_at = snapshot.record.tally.changed
    result = {
        "summary": options.summary,
        "series": len(members),
        "leaves": len(index.centres),
        "bytes": sum(array.nbytes for array in index.arrays().values()) + index.layout.codes.rows.nbytes,
        "trained": model.stored is None,
        "seconds": round(time.monotonic() - started, 1),
    }
    info = {
        "summary": options.summary,
        "folded": model.stored is not None,
        "calibrated_at": calibrated_at,
        "model": model.info,
        "report": report | model.info["options"] | result | {"training": model.info["training"]},
    }
    artifact = task.derive(snapshot, derived.index_arrays(snapshot.columns, index, by_position), info)
    return task.publish(snapshot, {INDEX: artifact}, result)
