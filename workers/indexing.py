"""The index job: sample with SEAsam, train SEAnet, embed every series, and build the iSAX index over the result.

An automatic job keeps the present encoder, and embeds only the new series, until the collection has doubled or drifted.
It keeps the graph and the calibration too, and links the new series in, until an eighth of the series have changed.
Shards have one encoder, which is trained on a sample from all, and each has an index of its own.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from app.catalog import derived, gathering
from app.catalog.collection import Collection
from app.catalog.derived import INDEX
from app.catalog.requests import WIDEST, Indexing, check_indexable
from app.catalog.snapshot import Snapshot
from app.index import building, quality, sax, summaries
from app.index.codebook import Codebook, fit_codebook
from app.index.index import Index
from app.index.stored import arrays_of, codebook_of
from app.index.summaries import Linear, Summary, summarise, summary_of
from app.kernels import pool
from app.kernels.frame import fit_frame, narrowed
from app.kernels.jit import Array
from app.kernels.rows import Rows, rows_in
from app.storage.blobs import Damaged
from workers.task import Artifacts, Task

Progress = Callable[[float], None]

_SAMPLE = 40_000
_DRAWN = 5 * _SAMPLE  # from shards, for SEAsam to choose among
_NEIGHBORS = 5
_STALE = 1 / 8  # of the series


class Model(NamedTuple):
    book: Codebook
    summary: Summary
    summaries: Array | None  # of the live rows, if they are known
    info: dict[str, Any]  # which stays with the encoder from build to build
    carried: bool = False  # whether it comes from the last build, and was not trained for this one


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


def _last_build(snapshot: Snapshot) -> derived.Arrays | None:
    """None if there is none, or if it is damaged."""
    with suppress(Damaged):
        if previous := snapshot.artifacts.get(INDEX):
            return derived.stored_arrays(snapshot.blobs, previous)
    return None


def _encoder_of(snapshot: Snapshot) -> tuple[Codebook, Summary] | None:
    stored = _last_build(snapshot)
    return (codebook_of(stored), summary_of(stored["summary"])) if stored else None


def _carry_over(collection: Collection, rows: Rows, members: Array) -> Model | None:
    previous = collection.artifacts.get(INDEX)
    if previous is None or collection.count >= 2 * previous.info["model"]["fitted_to"]:
        return None
    if not (encoder := next(filter(None, collection.each(_encoder_of)), None)):
        return None
    book, summary = encoder
    if quality.has_drifted(rows, members, book, fit_codebook(rows.shape, book.frame, rows.places[members])):
        return None
    return Model(book, summary, None, previous.info["model"], carried=True)


def _summaries(task: Task, snapshot: Snapshot, members: Array, model: Model, stored: derived.Arrays | None) -> Array:
    if model.summaries is not None:
        return model.summaries
    by_row = np.full((len(snapshot.corpus) + 1, sax.DIMENSIONS), np.nan, np.float32)
    if stored:
        by_row[snapshot.columns.rows_of(stored["serials"])] = stored["summaries"]
    new = members[np.isnan(by_row[members, 0])]
    by_row[new] = _embed(model.summary, snapshot.corpus.rows, model.book, new, task.stage(0.1, 0.5))
    return by_row[members]


def _is_fold(task: Task, collection: Collection) -> bool:
    """Whether so little has changed that the last calibration still holds."""
    calibrated_at = collection.artifacts[INDEX].info.get("calibrated_at") if INDEX in collection.artifacts else None
    if not task.job.automatic or calibrated_at is None:
        return False
    return bool(collection.record.tally.changed - calibrated_at < _STALE * collection.count)


@contextmanager
def _on_cores(is_fold: bool) -> Iterator[None]:
    """The pool spreads the work, so BLAS needs one thread. Folds recur while writes do, so they take half the cores."""
    with threadpool_limits(1, "blas"), pool.limited_to(max(1, pool.threads() // (1 + is_fold))):
        yield


def _build(task: Task, snapshot: Snapshot, model: Model, is_fold: bool) -> Artifacts:
    rows, members, name = snapshot.corpus.rows, np.flatnonzero(snapshot.columns.alive), model.info["options"]["summary"]
    previous = snapshot.artifacts.get(INDEX) if model.carried else None
    stored = _last_build(snapshot) if previous else None
    with _on_cores(is_fold):
        embedded = _summaries(task, snapshot, members, model, stored)
        index = Index.build(rows, members, model.book, model.summary, embedded)
        by_position = embedded[np.searchsorted(members, index.layout.codes.rows)]
        if is_fold and previous and stored:
            index = building.carried_over(index, rows, stored, snapshot.columns.rows_of(stored["serials"]))
            report, calibrated_at = previous.info["report"], previous.info["calibrated_at"]
        else:
            index, report = building.calibrated(index, rows, task.stage(0.6, 0.95))
            report["summaries"] = quality.compare_summaries(index, rows, name, by_position)
            calibrated_at = snapshot.record.tally.changed
    sizes = {
        "series": len(members),
        "leaves": len(index.centres),
        "bytes": sum(array.nbytes for array in arrays_of(index).values()) + index.layout.codes.rows.nbytes,
    }
    info = {
        "summary": name,
        "folded": model.carried,
        "calibrated_at": calibrated_at,
        "model": model.info,
        "report": report | sizes,
    }
    return {INDEX: task.derive(snapshot, derived.index_arrays(snapshot.columns, index, by_position), info)}


def _options(task: Task, collection: Collection) -> Indexing:
    """Those that were asked for, now or last time."""
    if not task.job.automatic:
        return Indexing(**task.job.params)
    if previous := collection.artifacts.get(INDEX):
        return Indexing(**previous.info["model"]["options"])
    return Indexing(summary="seanet" if collection.shape.width <= WIDEST["compact"] else "pca")


def _model(task: Task, collection: Collection) -> Model:
    snapshot, members, total = gathering.drawn(collection, _DRAWN)
    if task.job.automatic and (model := _carry_over(collection, snapshot.corpus.rows, members)):
        return model
    model = fit(snapshot.corpus.rows, members, _options(task, collection), task.stage(0, 0.5))
    if snapshot is collection:
        return model
    return Model(model.book, summary_of(model.summary.stored), None, model.info | {"fitted_to": total})


def run(task: Task) -> None:
    started, collection = time.monotonic(), task.collection()
    if task.job.automatic and not collection.count:
        return task.publish(collection, {}, {"series": 0})
    check_indexable(collection)
    with _on_cores(is_fold := _is_fold(task, collection)):
        model = _model(task, collection)
    artifacts = task.on_shards(collection, _build, model, is_fold)
    reports = [one.info["report"] for kind, one in artifacts.items() if kind != INDEX or len(artifacts) == 1]
    result = {
        "summary": model.info["options"]["summary"],
        **{size: sum(report[size] for report in reports) for size in ("series", "leaves", "bytes")},
        "trained": not model.carried,
        "seconds": round(time.monotonic() - started, 1),
    }
    if whole := artifacts.get(INDEX):  # its curves are those of one shard
        report = whole.info["report"] | model.info["options"] | result | {"training": model.info["training"]}
        artifacts[INDEX] = replace(whole, info=whole.info | {"report": report})
    return task.publish(collection, artifacts, result)
