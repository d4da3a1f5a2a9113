"""Requests that look at many series at once: a matrix of distances, and what evaluations and clusterings start from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from app import limits
from app.catalog import gathering, parts
from app.catalog.choice import MeasureName, choose
from app.catalog.collection import Collection
from app.catalog.filters import Filter
from app.catalog.gathering import Drawn
from app.catalog.search import check_labelled, check_work
from app.catalog.settings import NAME_PATTERN, Strict, Text
from app.catalog.snapshot import Snapshot
from app.catalog.validation import check_values
from app.errors import Conflict, Invalid
from app.kernels.jit import Array
from app.measures.base import Measure
from app.measures.corpus import unseeded
from app.measures.dcs import Dcs

_UNPRUNED = 4  # how much dearer a pair is when its exact value is wanted


class Distances(Strict):
    ids: list[Text] = Field(min_length=1, max_length=limits.MATRIX_IDS)
    measure: MeasureName = "euclidean"
    params: dict[str, Any] | None = None


class Clustering(Strict):
    clusters: int | None = Field(None, ge=1, description="By default, the tree is cut across its widest gap.")
    measure: MeasureName = "euclidean"
    params: dict[str, Any] | None = None
    filter: Filter | None = None

    def resolve(self, collection: Collection) -> Measure:
        """The measure, or the reason why this cannot be done."""
        collection.check_comparable()
        measure = choose(collection, self.measure, self.params).measure
        count = gathering.count_of(collection, self.filter)
        if isinstance(measure, Dcs) and not measure.symmetric:
            raise Invalid("bad_params", "UPGMA needs a symmetric score. Leave symmetric true.")
        if count < max(2, self.clusters or 0):
            raise Conflict("too_few_series", f"There are {count} series, and this needs {max(2, self.clusters or 0)}.")
        if count > limits.CLUSTERED:
            raise Invalid(
                "too_much_work", f"There are {count} series, and the limit is {limits.CLUSTERED}. Add a filter."
            )
        check_work(measure, collection, count**2 / 2, limits.JOB_CELLS / _UNPRUNED, 2 * count)
        return measure


class Evaluation(Strict):
    test_collection: str | None = Field(None, pattern=NAME_PATTERN, description="Without one, it cross-validates.")
    measure: MeasureName = "auto"
    params: dict[str, Any] | None = None
    k: int = Field(1, ge=1, le=100)
    filter: Filter | None = Field(None, description="Which of this collection's series take part.")
    sample: int = Field(10_000, ge=1, le=1_000_000, description="The most series to classify, sampled by class.")

    def resolve(self, collection: Collection, test: Collection | None, most: int) -> tuple[Measure, Drawn]:
        """The measure, and the series that take part. Of a sharded collection's, those are about `most` at most."""
        check_labelled(collection)
        snapshot, rows, _ = drawn = gathering.drawn(collection, most, self.filter, labelled=True)
        measure = choose(collection, self.measure, self.params).measure
        if test:
            check_labelled(test)
            some, first, _ = gathering.drawn(test, 1, labelled=True)
            check_values(snapshot.settings, some.columns.values_of(first[:1], test.channels))
        if not len(rows) or not (test or snapshot.has_two_groups(rows)):
            raise Conflict(
                "too_few_series",
                "Too few labelled series, or groups of them, take part. Store more, or widen the filter.",
            )
        check_work(measure, snapshot, 10 * len(rows), limits.JOB_CELLS / 10)
        return measure, drawn


def matrix(snapshot: Snapshot, measure: Measure, rows: Array, progress: Callable[[float], None] | None = None) -> Array:
    """Entry (i, j) is for series i as the query and j as the stored one, which matters only to one-sided DCS."""
    measure, corpus, count = snapshot.attached(measure), snapshot.corpus.subset(rows), len(rows)
    symmetric = getattr(measure, "symmetric", True)
    out, step = np.zeros((count, count)), max(2, min(128, int(1e10 / (measure.cells(corpus.shape) * count))))
    for start in range(0, count, step):
        asked = np.arange(start, min(start + step, count))
        allowed = (np.arange(count) >= asked[:, None]) | (not symmetric)
        best = measure.nearest(corpus, unseeded(corpus.rows.places[asked], allowed), count)
        queries, ranks = np.nonzero(best.rows >= 0)
        out[asked[queries], best.rows[queries, ranks]] = best.distances[queries, ranks]
        if progress:
            progress(1 - (1 - asked[-1] / count) ** 2)
    return np.maximum(out, out.T) if symmetric else out


def distances(collection: Collection, request: Distances) -> dict[str, Any]:
    collection.check_comparable()
    measure = choose(collection, request.measure, request.params).measure
    count = len(request.ids)  # each is placed once as a stored series, and once as a query
    check_work(measure, collection, count**2 / 2, limits.REQUEST_CELLS / _UNPRUNED, 2 * count)
    snapshot = gathering.holding(collection, request.ids)
    rows = snapshot.rows_of(parts.strings(request.ids))
    return {
        "ids": request.ids,
        "matrix": matrix(snapshot, measure, rows),
        "measure": measure.name,
        "params": vars(measure),
    }
