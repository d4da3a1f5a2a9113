"""Requests that look at many series at once: a matrix of distances, and what evaluations and clusterings start from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from app import limits
from app.catalog import parts
from app.catalog.choice import MeasureName, choose
from app.catalog.filters import Filter
from app.catalog.search import check_work, labelled
from app.catalog.settings import NAME_PATTERN, Strict, Text
from app.catalog.validation import check_values
from app.catalog.view import Snapshot
from app.catalog.writes import rows_named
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

    def resolve(self, snapshot: Snapshot) -> tuple[Measure, Array]:
        """The measure and the rows, or the reason why this cannot be done."""
        snapshot.check_comparable()
        measure, rows = (
            choose(snapshot, self.measure, self.params).measure,
            np.flatnonzero(snapshot.matching(self.filter)),
        )
        if isinstance(measure, Dcs) and not measure.symmetric:
            raise Invalid("bad_params", "UPGMA needs a symmetric score. Leave symmetric true.")
        if len(rows) < max(2, self.clusters or 0):
            raise Conflict(
                "too_few_series", f"There are {len(rows)} series, and this needs {max(2, self.clusters or 0)}."
            )
        if len(rows) > limits.CLUSTERED:
            raise Invalid(
                "too_much_work", f"There are {len(rows)} series, and the limit is {limits.CLUSTERED}. Add a filter."
            )
        check_work(measure, snapshot, len(rows) ** 2 / 2, limits.JOB_CELLS / _UNPRUNED)
        return measure, rows


class Evaluation(Strict):
    test_collection: str | None = Field(None, pattern=NAME_PATTERN, description="Without one, it cross-validates.")
    measure: MeasureName = "auto"
    params: dict[str, Any] | None = None
    k: int = Field(1, ge=1, le=100)
    filter: Filter | None = Field(None, description="Which of this collection's series take part.")
    sample: int = Field(10_000, ge=1, le=1_000_000, description="The most series to classify, sampled by class.")

    def resolve(self, snapshot: Snapshot, test: Snapshot | None) -> tuple[Measure, Array]:
        rows = np.flatnonzero(labelled(snapshot, self.filter))
        measure = choose(snapshot, self.measure, self.params).measure
        if test:
            first = np.flatnonzero(labelled(test, None))[:1]
            check_values(snapshot.settings, test.columns.values_of(first, test.corpus.shape.channels))
        if len(np.unique(snapshot.groups(rows))) < (1 if test else 2):
            raise Conflict(
                "too_few_series",
                "Too few labelled series, or groups of them, take part. Store more, or widen the filter.",
            )
        check_work(measure, snapshot, 10 * len(rows), limits.JOB_CELLS / 10)
        return measure, rows


def matrix(snapshot: Snapshot, measure: Measure, rows: Array, progress: Callable[[float], None] | None = None) -> Array:
    """Entry (i, j) is for series i as the query and j as the stored one, which matters only to one-sided DCS."""
    corpus, count = snapshot.corpus.subset(rows), len(rows)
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


def distances(snapshot: Snapshot, request: Distances) -> dict[str, Any]:
    rows, measure = (
        rows_named(snapshot, parts.strings(request.ids)),
        choose(snapshot, request.measure, request.params).measure,
    )
    check_work(measure, snapshot, len(rows) ** 2 / 2, limits.REQUEST_CELLS / _UNPRUNED)
    return {
        "ids": request.ids,
        "matrix": matrix(snapshot, measure, rows),
        "measure": measure.name,
        "params": vars(measure),
    }
