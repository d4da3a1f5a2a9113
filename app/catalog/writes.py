"""Writes. Each is one commit, decided while its collection is locked, so its counts are true and it is atomic."""

import json
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from app import limits
from app.catalog import parts, planner
from app.catalog.catalog import Catalog, Change
from app.catalog.filters import Filter
from app.catalog.settings import Settings
from app.catalog.table import Columns
from app.catalog.validation import check_batch, check_distinct, check_values
from app.catalog.view import Snapshot
from app.errors import Invalid, NotFound, quoted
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

    ended: Array  # live rows that it deletes, replaces or relabels
    labels: Counter[str | None]  # of the series that it writes or relabels
    in_place: bool = False  # whether the values stay

    @classmethod
    def none(cls) -> "Effect":
        return cls(np.empty(0, np.int64), Counter())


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


def census(columns: Columns, effect: Effect | None = None) -> planner.Census:
    """The collection's, after the effect."""
    counts, new = columns.label_counts, effect.labels if effect else Counter[str | None]()
    if effect and len(effect.ended):
        counts = counts - np.bincount(columns.labels[effect.ended], minlength=len(counts))
    classes = {*(columns.label_names[code] for code in counts.nonzero()[0][:3].tolist()), *islice(new, 3)}
    series = int(counts.sum()) + new.total()

    def weight() -> int:
        ended = columns.weight(effect.ended) if effect else 0
        return columns.weight(np.flatnonzero(columns.alive)) - ended + new.total()

    return planner.Census(series, series - int(counts[0]) - new[None], len(classes - {None}), weight)


def tally_after(tally: log.Tally, columns: Columns, effect: Effect) -> log.Tally:
    written, ended = (0, 0) if effect.in_place else (effect.labels.total(), len(effect.ended))
    labelled = max(int(np.count_nonzero(columns.labels[effect.ended])), effect.labels.total() - effect.labels[None])
    return log.Tally(
        written=tally.written + written,
        changed=tally.changed + max(written, ended),
        relabelled=tally.relabelled + labelled,
        commits=tally.commits + 1,
        dead=tally.dead + (columns.weight(effect.ended) if ended else 0),
    )


def commit(change: Change, staged: Staged, effect: Effect, settings: Settings | None = None) -> None:
    snapshot = change.snapshot
    tally = tally_after(snapshot.record.tally, snapshot.columns, effect)
    record = replace(snapshot.record, tally=tally, settings=(settings or snapshot.settings).model_dump())
    change.made = log.append(change.tx, record, staged.payload, staged.blobs)
    planner.plan(change.tx, change.made[0], census(snapshot.columns, effect), snapshot.artifacts)


def stage(catalog: Catalog, part: pa.Table) -> Staged:
    return Staged(arrow.to_bytes(part), []) if part.nbytes <= INLINE_BYTES else Staged(None, [catalog.store(part)])


def write_once(catalog: Catalog, seen: Snapshot, once: Once | None, write: Callable[[Change], Reply]) -> Reply:
    with catalog.changing(seen) as change:
        name = seen.record.name
        return replies.recall(change.tx, name, once) or replies.remember(change.tx, name, once, write(change))


def upserting(catalog: Catalog, seen: Snapshot, batch: Batch) -> Callable[[Change], Array]:
    """Check and stage a batch that has its ids. The function commits it, and tells which series replaced another."""
    settings = check_batch(seen.settings, batch)
    check_distinct(batch.ids, batch.values.name)
    staged, labels = stage(catalog, parts.upsert(batch)), label_counts(batch.labels, batch.values.size)

    def write(change: Change) -> Array:
        now = change.snapshot
        rows = now.columns.find(batch.ids)
        commit(
            change,
            staged,
            Effect(rows[rows >= 0], labels),
            settings if now.settings == seen.settings else check_values(now.settings, batch.values),
        )
        return rows >= 0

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


def rows_named(snapshot: Snapshot, ids: pa.Array) -> Array:
    rows = snapshot.columns.find(ids)
    if (rows < 0).any():
        missing, name = ids[int(rows.argmin())].as_py(), snapshot.record.name
        raise NotFound("series_not_found", f"There is no series {quoted(missing)} in collection {quoted(name)}.")
    return rows


def relabel(catalog: Catalog, name: str, patch: pa.Table, where: Namer, once: Once | None = None) -> Reply:
    seen, ids, sets_label = catalog.current(name), patch["id"].chunk(0), patch["sets_label"].chunk(0)
    check_distinct(ids, where)
    staged = stage(catalog, patch)

    def write(change: Change) -> Reply:
        rows = rows_named(change.snapshot, ids)
        labels = pc.if_else(sets_label, patch["label"].chunk(0), change.snapshot.columns.labels_of(rows))
        commit(change, staged, Effect(rows, label_counts(labels, len(rows)), in_place=True))
        return {"updated": len(rows)}

    return write_once(catalog, seen, once, write)


def delete(
    catalog: Catalog, name: str, ids: list[str] | None, spec: Filter | None, *, dry_run: bool, once: Once | None = None
) -> Reply:
    def doomed(snapshot: Snapshot) -> Array:
        rows = np.flatnonzero(snapshot.matching(spec)) if ids is None else snapshot.columns.find(parts.strings(ids))
        return np.unique(rows[rows >= 0])

    def write(change: Change) -> Reply:
        if len(rows := doomed(change.snapshot)):
            # The ids depend on the locked state, and a blob cannot be staged under the lock, so they go inline.
            part = parts.delete(change.snapshot.columns.ids_of(rows))
            commit(change, Staged(arrow.to_bytes(part), []), Effect(rows, Counter()))
        return {"deleted": len(rows)}

    seen = catalog.current(name)
    found = len(doomed(seen))
    return {"deleted": found} if dry_run else write_once(catalog, seen, once, write)
