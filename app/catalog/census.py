"""Counts of the series that a commit ends and of those that it leaves, from which jobs are planned."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.catalog.collection import Collection
from app.catalog.planner import Census
from app.catalog.snapshot import Snapshot
from app.catalog.table import Columns
from app.kernels.jit import Array


class Toll(NamedTuple):
    """A series ends when it is deleted, replaced or relabelled."""

    ended: int
    ended_labelled: int
    ended_weight: int
    left: int
    left_labelled: int
    classes: set[str | None]  # of those left: enough to tell whether there are two

    @classmethod
    def of(cls, columns: Columns, rows: Array) -> "Toll":
        counts, labelled, weight = columns.label_counts, 0, 0
        if len(rows):
            gone = np.bincount(columns.labels[rows], minlength=len(counts))
            counts, labelled, weight = counts - gone, len(rows) - int(gone[0]), columns.weight(rows)
        classes = {columns.label_names[code] for code in counts.nonzero()[0][:3].tolist()}
        return cls(len(rows), labelled, weight, columns.count - len(rows), columns.labelled_count - labelled, classes)

    @classmethod
    def total(cls, tolls: Sequence["Toll"]) -> "Toll":
        *counts, classes = zip(*tolls, strict=True)
        return cls._make([*map(sum, counts), set().union(*classes)])


def _toll_of_ids(snapshot: Snapshot, ids: pa.Array) -> tuple[Array, Toll]:
    rows = snapshot.columns.find(ids)
    return rows >= 0, Toll.of(snapshot.columns, rows[rows >= 0])


def toll_of_ids(collection: Collection, ids: pa.Array) -> tuple[Array, Toll]:
    """Which of these distinct ids are in use, and the toll of ending those series."""
    found, tolls = np.empty(len(ids), np.bool_), []
    for some, (taken, toll) in collection.dealt(_toll_of_ids, ids, ids):
        found[some] = taken
        tolls.append(toll)
    return found, Toll.total(tolls)


def _no_toll(snapshot: Snapshot) -> Toll:
    return Toll.of(snapshot.columns, np.empty(0, np.int64))


def no_toll(collection: Collection) -> Toll:
    return Toll.total(collection.each(_no_toll))


def _weight(snapshot: Snapshot) -> int:
    return snapshot.columns.weight(np.flatnonzero(snapshot.columns.alive))


def census_after(collection: Collection, toll: Toll, new: Counter[str | None]) -> Census:
    """`new` counts the labels of the series that are written or relabelled."""
    return Census(
        toll.left + new.total(),
        toll.left_labelled + new.total() - new[None],
        len({*toll.classes, *islice(new, 3)} - {None}),
        lambda: sum(collection.each(_weight)) - toll.ended_weight + new.total(),
    )


def census_of(collection: Collection) -> Census:
    return census_after(collection, no_toll(collection), Counter())
