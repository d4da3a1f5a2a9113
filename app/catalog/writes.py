"""Writes. Each is one commit, decided while its collection is locked, so its counts are true and it is atomic."""

import json
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from app import limits
from app.catalog import parts, planner
from app.catalog.catalog import Catalog, Change
from app.catalog.census import Toll, census_after, toll_of_ids
from app.catalog.collection import Collection
from app.catalog.filters import Filter
from app.catalog.settings import Settings
from app.catalog.snapshot import Snapshot, no_series
from app.catalog.validation import check_batch, check_distinct, check_values
from app.errors import Invalid
from app.formats.batch import Batch, Namer
from app.kernels.jit import Array
from app.storage import arrow, log, replies
from app.storage.blobs import Blob
from app.storage.replies import Once

INLINE_BYTES = 1 << 20

Reply = dict[str, Any]


@dataclass(frozen=True)
class Staged:
    """A commit's content, ready for the log."""

    payload: bytes | None
    blobs: list[Blob]


@dataclass(frozen=True)
class Effect:
    """What a commit does to a collection."""

    toll: Toll
    labels: Counter[str | None]  # of the series that it writes or relabels
    in_place: bool = False  # whether the values stay


def document_of(metadata: dict[str, Any] | None, where: str) -> str | None:
    try:
        document = (
            json.dumps(metadata, allow_nan=False, ensure_ascii=False, separators=(",", ":")) if metadata else None
        )
        orjson.loads(document or "{}")  # as filters will
    except ValueError:
        raise Invalid(
            "bad_metadata", f"{where}: its metadata holds NaN, infinity or a number beyond 1e308. Use null or text."
        ) from None
    if document and len(document.encode()) > limits.METADATA_BYTES:
        raise Invalid("bad_metadata", f"{where}: its metadata is over {limits.METADATA_BYTES} bytes as JSON.")
    return document


def label_counts(labels: pa.Array | None, count: int) -> Counter[str | None]:
    if labels is None:
        return Counter({None: count})
    return Counter({entry["values"]: entry["counts"] for entry in pc.value_counts(labels).to_pylist()})


def tally_after(tally: log.Tally, effect: Effect) -> log.Tally:
    toll, count = effect.toll, effect.labels.total()
    written, ended = (0, 0) if effect.in_place else (count, toll.ended)
    return log.Tally(
        written=tally.written + written,
        changed=tally.changed + max(written, ended),
        relabelled=tally.relabelled + max(toll.ended_labelled, count - effect.labels[None]),
        commits=tally.commits + 1,
        dead=tally.dead + (toll.ended_weight if ended else 0),
    )


def commit(change: Change, staged: Staged, effect: Effect, settings: Settings | None = None) -> None:
    now = change.collection
    tally = tally_after(now.record.tally, effect)
    record = replace(now.record, tally=tally, settings=(settings or now.settings).model_dump())
    change.made = log.append(change.tx, record, staged.payload, staged.blobs)
    planner.plan(change.tx, change.made[0], census_after(now, effect.toll, effect.labels), now.artifacts)


def stage(catalog: Catalog, part: pa.Table, shards: int) -> Staged:
    if part.nbytes <= INLINE_BYTES:
        return Staged(arrow.to_bytes(part), [])
    return Staged(None, catalog.store_part(part, shards))


def write_once(catalog: Catalog, seen: Collection, once: Once | None, write: Callable[[Change], Reply]) -> Reply:
    with catalog.changing(seen) as change:
        name = seen.record.name
        return replies.recall(change.tx, name, once) or replies.remember(change.tx, name, once, write(change))


def upserting(catalog: Catalog, seen: Collection, batch: Batch) -> Callable[[Change], Array]:
    """Check and stage a batch that has its ids. The function commits it, and tells which series replaced another."""
    settings = check_batch(seen.settings, batch)
    check_distinct(batch.ids, batch.values.name)
    staged = stage(catalog, parts.upsert(batch), settings.shards)
    labels = label_counts(batch.labels, batch.values.size)

    def write(change: Change) -> Array:
        replaced, toll = toll_of_ids(now := change.collection, batch.ids)
        commit(
            change,
            staged,
            Effect(toll, labels),
            settings if now.settings == seen.settings else check_values(now.settings, batch.values),
        )
        return replaced

    return write


def or_new(given_id: str | None) -> str:
    return given_id or uuid.uuid4().hex


def upserted(ids: list[str], replaced: Array) -> Reply:
    count = int(np.count_nonzero(replaced))
    return {"created": len(ids) - count, "replaced": count, "ids": ids}


def upsert(catalog: Catalog, name: str, batch: Batch, once: Once | None = None) -> Reply:
    """Where the batch has a null id, the series gets a new one."""
    seen = catalog.current(name)
    ids = list(map(or_new, [None] * batch.values.size if batch.ids is None else batch.ids.to_pylist()))
    write = upserting(catalog, seen, replace(batch, ids=parts.strings(ids)))
    return write_once(catalog, seen, once, lambda change: upserted(ids, write(change)))


def _labels_after(snapshot: Snapshot, patch: pa.Table) -> Counter[str | None]:
    ids, labels, sets_label = (patch[name].combine_chunks() for name in ("id", "label", "sets_label"))
    return label_counts(pc.if_else(sets_label, labels, snapshot.columns.labels_of(snapshot.rows_of(ids))), len(ids))


def relabel(catalog: Catalog, name: str, patch: pa.Table, where: Namer, once: Once | None = None) -> Reply:
    seen, ids = catalog.current(name), patch["id"].chunk(0)
    check_distinct(ids, where)
    staged = stage(catalog, patch, seen.settings.shards)

    def write(change: Change) -> Reply:
        found, toll = toll_of_ids(now := change.collection, ids)
        if not found.all():
            raise no_series(now, ids[int(found.argmin())].as_py())
        labels = sum((labels for _, labels in now.dealt(_labels_after, ids, patch)), Counter[str | None]())
        commit(change, staged, Effect(toll, labels, in_place=True))
        return {"updated": len(ids)}

    return write_once(catalog, seen, once, write)


def _doomed_rows(snapshot: Snapshot, ids: list[str] | None, spec: Filter | None) -> Array:
    if ids is None:
        return np.flatnonzero(snapshot.matching(spec))
    rows = snapshot.columns.find(parts.strings(list(set(ids))))
    return np.sort(rows[rows >= 0])


def _doomed_count(snapshot: Snapshot, ids: list[str] | None, spec: Filter | None) -> int:
    return len(_doomed_rows(snapshot, ids, spec))


def _doomed(snapshot: Snapshot, ids: list[str] | None, spec: Filter | None) -> tuple[pa.Array, Toll]:
    rows = _doomed_rows(snapshot, ids, spec)
    return snapshot.columns.ids_of(rows), Toll.of(snapshot.columns, rows)


def delete(
    catalog: Catalog, name: str, ids: list[str] | None, spec: Filter | None, *, dry_run: bool, once: Once | None = None
) -> Reply:
    def write(change: Change) -> Reply:
        doomed, tolls = zip(*change.collection.each(_doomed, ids, spec), strict=True)
        if (toll := Toll.total(tolls)).ended:
            # The ids depend on the locked state, and a blob cannot be staged under the lock, so they go inline.
            part = parts.delete(pa.concat_arrays(doomed))
            commit(change, Staged(arrow.to_bytes(part), []), Effect(toll, Counter()))
        return {"deleted": toll.ended}

    seen = catalog.current(name)
    found = sum(seen.each(_doomed_count, ids, spec))  # also so that a bad filter is refused before the lock is taken
    return {"deleted": found} if dry_run else write_once(catalog, seen, once, write)
