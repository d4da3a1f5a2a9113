"""Some of a collection's series, brought from whichever shards hold them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from app.catalog import parts, sharing
from app.catalog.collection import Collection
from app.catalog.derived import CLASSIFIER, Derived
from app.catalog.fields import Fields
from app.catalog.filters import Filter
from app.catalog.snapshot import Snapshot, no_series
from app.catalog.table import Table
from app.kernels.jit import Array
from app.measures.caches import Caches
from app.measures.trial import balanced_order

T = TypeVar("T")

_DRAWN_POINTS = 1 << 27  # the most that a sample brings from the shards


class Located(NamedTuple):
    serials: Array
    lengths: Array


def _located(snapshot: Snapshot, rows: Array) -> Array:
    return np.stack([snapshot.columns.serials[rows], snapshot.columns.lengths(rows)])


def _named(snapshot: Snapshot, ids: pa.Array) -> Array:
    rows, found = snapshot.columns.find(ids), np.full((2, len(ids)), -1)
    found[:, rows >= 0] = _located(snapshot, rows[rows >= 0])
    return found


def named(collection: Collection, ids: list[str]) -> Located:
    located = Located(*np.max(collection.each(_named, parts.strings(ids)), axis=0))
    if (located.serials < 0).any():
        raise no_series(collection, ids[located.serials.argmin()])
    return located


def _page(snapshot: Snapshot, cursor: int, count: int, spec: Filter | None) -> Array:
    first = int(np.searchsorted(snapshot.columns.serials, cursor))
    return _located(snapshot, first + np.flatnonzero(snapshot.matching(spec)[first:])[:count])


def page(collection: Collection, cursor: int, count: int, spec: Filter | None) -> Located:
    """The first series from a serial number on."""
    found = np.concatenate(collection.each(_page, cursor, count, spec), axis=1)
    return Located(*found[:, np.argsort(found[0])[:count]])


def _shown(snapshot: Snapshot, serials: Array, show: Callable[..., T], args: tuple[Any, ...]) -> dict[int, T]:
    rows = snapshot.columns.rows_of(serials).tolist()
    return {place: show(snapshot, row, *args) for place, row in enumerate(rows) if row >= 0}


def shown(collection: Collection, serials: Array, show: Callable[..., T], *args: Any) -> list[T]:
    """`show(snapshot, row, *args)` for each of these series, where it lies."""
    found = {place: one for some in collection.each(_shown, serials, show, args) for place, one in some.items()}
    return [found[place] for place in range(len(serials))]


def _part_of(snapshot: Snapshot, rows: Array) -> list[pa.Table]:
    columns, rows = snapshot.columns, np.unique(rows[rows >= 0])
    return [parts.upsert(columns.batch_of(rows, snapshot.channels), columns.serials[rows])] if len(rows) else []


def _snapshot_of(collection: Collection, shares: list[list[pa.Table]]) -> Snapshot:
    table, artifact = Table(), collection.artifacts.get(CLASSIFIER)
    for part in sharing.in_order([iter(share) for share in shares]):
        table.apply(part, collection.channels, 0)
    derived = {CLASSIFIER: Derived(collection.blobs, CLASSIFIER, artifact, None)} if artifact else {}
    return Snapshot(
        collection.record, collection.settings, collection.blobs, table.columns(), derived, Caches(), Fields()
    )


def _with_ids(snapshot: Snapshot, ids: pa.Array) -> list[pa.Table]:
    return _part_of(snapshot, snapshot.columns.find(ids))


def holding(collection: Collection, ids: list[str]) -> Snapshot:
    """A snapshot that has whichever of these series exist, and perhaps no others."""
    if isinstance(collection, Snapshot):
        return collection
    return _snapshot_of(collection, collection.each(_with_ids, parts.strings(ids)))


def _chosen(snapshot: Snapshot, spec: Filter | None, labelled: bool) -> Array:
    return np.flatnonzero(snapshot.matching(spec, labelled=labelled))


def _size(snapshot: Snapshot, spec: Filter | None, labelled: bool) -> tuple[int, int]:
    rows = _chosen(snapshot, spec, labelled)
    return len(rows), int(snapshot.columns.lengths(rows).sum()) * snapshot.channels


def count_of(collection: Collection, spec: Filter | None) -> int:
    return sum(count for count, _ in collection.each(_size, spec, False))


def _sample(snapshot: Snapshot, spec: Filter | None, labelled: bool, fraction: float) -> list[pa.Table]:
    rows, rng = _chosen(snapshot, spec, labelled), np.random.default_rng(snapshot.share.shard)
    count = math.ceil(fraction * len(rows))
    if not labelled or count == len(rows):
        return _part_of(snapshot, rng.choice(rows, count, replace=False))
    rows = rows[balanced_order(snapshot.columns.labels[rows], rng)]
    others = [rows[kinds != kinds[0]][:1] for kinds in (snapshot.columns.labels[rows], snapshot.groups(rows))]
    return _part_of(snapshot, np.concatenate([rows[:count], *others]))


class Drawn(NamedTuple):
    snapshot: Snapshot
    rows: Array
    total: int  # series that they were drawn from


def drawn(collection: Collection, most: int | None, spec: Filter | None = None, *, labelled: bool = False) -> Drawn:
    """The series that pass a filter: all of a local collection's, or else a sample of about `most`, from every shard.

    A sample of labelled series keeps the classes' proportions. It has two classes, and two groups, if there are two.
    """
    if isinstance(collection, Snapshot):
        return Drawn(collection, rows := _chosen(collection, spec, labelled), len(rows))
    total, points = np.sum(collection.each(_size, spec, labelled), axis=0).tolist()
    fraction = min(1, most / total, _DRAWN_POINTS / points) if most and total else 1
    snapshot = _snapshot_of(collection, collection.each(_sample, spec, labelled, fraction))
    return Drawn(snapshot, np.arange(snapshot.count), total)
