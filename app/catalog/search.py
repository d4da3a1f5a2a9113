"""Queries and classification, at one revision. Each shard finds its nearest, and those are merged."""

import heapq
import math
import time
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import Field

from app import capacity, limits
from app.catalog import parts
from app.catalog.choice import Chosen, MeasureName, choose
from app.catalog.collection import Collection
from app.catalog.derived import INDEX
from app.catalog.filters import Filter
from app.catalog.settings import Strict
from app.catalog.snapshot import Snapshot
from app.catalog.table import Columns
from app.catalog.validation import check_values
from app.errors import Conflict, Invalid
from app.formats.batch import Values
from app.index.index import Index, plain_request, sifted_request
from app.index.search import Plan
from app.index.sieve import Sieve
from app.kernels.best import Best, nothing_yet
from app.kernels.jit import Array
from app.measures.base import Measure
from app.measures.corpus import Queries, unseeded
from app.measures.elastic import Euclidean
from app.measures.product import FEWEST_QUERIES

_SEEDED_FROM = 8192  # rows; with fewer, a measure finds its own likely neighbours faster
_FEW_NEIGHBORS = 1024  # for which there is always room
_NEIGHBOR_BYTES = 512  # what each takes in memory, besides its text
_NO_METADATA = orjson.Fragment(b"{}")


class Search(Strict):
    k: int | None = Field(None, ge=1, le=limits.K, description="10 for a query, and 1 to classify.")
    measure: MeasureName | None = Field(None, description="euclidean for a query, and auto to classify.")
    params: dict[str, Any] | None = Field(None, description="Those left out are tuned, or else the defaults.")
    filter: Filter | None = None
    max_distance: float | None = Field(None, ge=0, description="Inclusive.")
    recall: float | None = Field(None, gt=0, le=1, description="A target for Euclidean search. 1 is exact.")
    budget: int | None = Field(None, ge=1, le=2**31, description="In place of recall: how many series to examine.")

    @property
    def within(self) -> float:
        return math.inf if self.max_distance is None else self.max_distance


class Found(NamedTuple):
    best: Best
    exact: Array  # for each query
    summary: str | None


def is_plain(search: Search, classify: bool) -> bool:
    """Whether the search is Euclidean, so that like searches cost about the same."""
    return search.measure == Euclidean.name or not (search.measure or classify)


def check_work(measure: Measure, collection: Collection, pairs: float, most: float, placed: int = 0) -> None:
    """`placed` counts the series that the measure has to prepare afresh."""
    shape = collection.shape
    if (cells := measure.cells(shape) * pairs + measure.cells_to_place(shape) * placed) > most:
        raise Invalid(
            "too_much_work",
            f"This would compare {pairs:.3g} pairs by {measure.name}: {cells:.2g} cells, of at most {most:.2g}. "
            "Send fewer series at once, narrow the band, or add a filter.",
        )


def _by_index(
    snapshot: Snapshot, index: Index, places: Array, sieve: Sieve, k: int, search: Search
) -> tuple[Best, Array]:
    rows, request, plan = snapshot.corpus.rows, sifted_request(places, sieve), None
    if len(request.only):
        return index.nearest(rows, request, Plan(0, 0, exact=True), k, search.within)
    if search.budget is not None and search.budget < snapshot.columns.count:
        plan = Plan(0, max(search.budget, k), exact=False)
        request = request._replace(visits=index.leaves_by_summary(rows, places, plan.budget))
    elif search.recall is not None and search.recall < 1:
        plan = index.plan_for(k, search.recall)
    if plan is None and len(places) >= FEWEST_QUERIES and index.prunes_too_little(len(places)):
        best = Euclidean().nearest(snapshot.corpus, unseeded(places, sieve.mask()[None]), k, search.within)
        return best, np.ones(len(places), np.bool_)
    return index.nearest(rows, request, plan or index.exact_plan(k), k, search.within)


def nearest(snapshot: Snapshot, measure: Measure, places: Array, sieve: Sieve, k: int, search: Search) -> Found:
    corpus, is_euclidean = snapshot.corpus, isinstance(measure, Euclidean)
    if not snapshot.columns.count:
        return Found(nothing_yet(len(places), 1), np.ones(len(places), np.bool_), None)
    k = min(k, snapshot.columns.count)
    index = snapshot.index() if is_euclidean or (measure.takes_seeds and len(corpus) >= _SEEDED_FROM) else None
    summary = snapshot.derived[INDEX].artifact.info["summary"] if index else None
    if index and is_euclidean:
        return Found(*_by_index(snapshot, index, places, sieve, k, search), summary)
    allowed = sieve.mask()[None]
    queries = unseeded(places, allowed)
    if index:
        seeds = index.nearest(corpus.rows, plain_request(places, allowed), index.rough_plan(k + 16), k + 16)[0].rows
        queries = Queries(places, allowed, seeds)
    return Found(measure.nearest(corpus, queries, k, search.within), np.ones(len(places), np.bool_), summary)


def vote(labels: list[Any]) -> tuple[Any, dict[Any, int]]:
    """Labels come nearest first, and so a tie goes to the class with the nearest member."""
    if len(labels) == 1:
        return labels[0], {labels[0]: 1}
    votes = Counter(labels)
    return max(votes, key=votes.__getitem__, default=None), votes


def check_labelled(collection: Collection) -> None:
    collection.check_comparable()
    if not collection.labelled_count:
        raise Conflict(
            "no_labels",
            f"Collection {collection.record.name!r} has no labelled series. Store some, or if its file has labels, "
            "import that again with label_column and on_conflict=replace.",
        )


def _measure_for(collection: Collection, search: Search, classify: bool) -> Chosen:
    chosen = choose(collection, search.measure or ("auto" if classify else Euclidean.name), search.params)
    if search.recall is not None and search.budget is not None:
        raise Invalid("recall_and_budget", "Give recall or budget, not both.")
    if search.max_distance is not None and not chosen.fixed:
        raise Invalid(
            "max_distance_needs_params",
            "max_distance needs a scale that tuning cannot change. Name euclidean, or dtw with radius, "
            "adtw with penalty, msm with cost, or dcs with epsilon and delta.",
        )
    return chosen


def _check_room_for(columns: Columns, rows: Array) -> None:
    """A batch can name one series, with all its metadata, in each of its results."""
    texts = (columns.ids, rows), (columns.documents, columns.metadata[rows])
    size = sum(int((held.offsets[at + 1] - held.offsets[at]).sum()) for held, at in texts)
    codes, counts = np.unique(columns.labels[rows], return_counts=True)
    size += sum(
        len(columns.label_names[code] or "") * count
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True)
    )
    if (needed := 3 * size + _NEIGHBOR_BYTES * len(rows)) > capacity.WORTH_ASKING:
        capacity.require(needed, patience=3)


def _neighbors(columns: Columns, best: Best) -> list[list[dict[str, Any]]]:
    """For each query. Written for speed: this is a good share of a quick one."""
    if best.rows.size > _FEW_NEIGHBORS:
        _check_room_for(columns, best.rows[best.rows >= 0])
    text, offsets, names = columns.ids.data.data, columns.ids.offsets.data, columns.label_names
    labels = columns.labels.data if columns.labelled_count else None
    documents = len(columns.documents.offsets) > 2
    return [
        [
            {
                "id": str(text[offsets[row] : offsets[row + 1]], "utf-8"),
                "distance": distance,
                "label": labels and names[labels[row]],
                "metadata": orjson.Fragment(columns.metadata_of(row)) if documents else _NO_METADATA,
            }
            for row, distance in zip(rows, distances, strict=True)
            if row >= 0
        ]
        for rows, distances in zip(best.rows.tolist(), best.distances.tolist(), strict=True)
    ]


class _Answers(NamedTuple):
    """A shard's. All but the summary have an entry for each query."""

    neighbors: list[list[dict[str, Any]]]
    ties: Array
    examined: Array
    exact: Array
    summary: str | None


def _answers(
    snapshot: Snapshot, search: Search, measure: Measure, queries: Values, k: int, left_out: str | None, classify: bool
) -> _Answers:
    columns, places = snapshot.columns, queries.places()
    own = -1 if left_out is None else int(columns.find(parts.strings([left_out]))[0])
    sieve = snapshot.sieve(search.filter, labelled=classify, but=own)
    if not (isinstance(measure, Euclidean) and INDEX in snapshot.derived):
        sieve = Sieve(sieve.mask())
        rows = int(np.count_nonzero(sieve.alive)) if search.filter else columns.count
        check_work(measure, snapshot, len(places) * rows, limits.REQUEST_CELLS, len(places))
        measure = snapshot.attached(measure)
    best, exact, summary = nearest(snapshot, measure, places, sieve, k, search)
    return _Answers(_neighbors(columns, best), best.ties, best.examined, exact, summary)


def _merged(shares: list[_Answers], k: int) -> _Answers:
    """In the order that each shard's have: by distance, then tie-breaker, then id."""
    neighbors, ties, examined, exact, summaries = zip(*shares, strict=True)
    merged = []
    for query in range(len(exact[0])):
        entries = (
            (neighbor["distance"], tie, neighbor["id"], neighbor)
            for found, tied in zip(neighbors, ties, strict=True)
            for neighbor, tie in zip(found[query], tied[query].tolist(), strict=False)
        )
        merged.append([entry[-1] for entry in heapq.nsmallest(k, entries)])
    summary = next(filter(None, summaries), None)
    return _Answers(merged, np.empty(0), np.sum(examined, axis=0), np.all(exact, axis=0), summary)


def _stored(snapshot: Snapshot, series_id: str) -> Values:
    return snapshot.columns.values_of(np.array([snapshot.row_of(series_id)]), snapshot.channels)


def answer(collection: Collection, search: Search, asked: Values | str, *, classify: bool) -> list[dict[str, Any]]:
    """A reply for each query. A query that is an id is left out of its own answer."""
    started, k, left_out = time.perf_counter(), search.k or (1 if classify else 10), None
    if classify:
        check_labelled(collection)
    measure, tuned, _ = _measure_for(collection, search, classify)
    if isinstance(asked, str):
        collection.check_comparable()
        left_out, asked = asked, collection.owner(asked, _stored, asked)
    else:
        check_values(collection.settings, asked)
    count = asked.size
    if count > limits.BATCH or (count * k > limits.RESULTS and count * collection.count > limits.RESULTS):
        message = f"A batch may have {limits.BATCH} queries and ask for {limits.RESULTS} neighbours. Split it."
        raise Invalid("batch_too_large", message)
    if search.budget and (shards := collection.settings.shards) > 1:
        search = search.model_copy(update={"budget": -(-search.budget // shards)})
    shares = collection.each(_answers, search, measure, asked, k, left_out, classify)
    found, _, counts, exact, summary = shares[0] if len(shares) == 1 else _merged(shares, k)
    took, params, replies = round((time.perf_counter() - started) * 1e3 / count, 4), vars(measure), []
    for neighbors, examined, proved in zip(found, counts.tolist(), exact.tolist(), strict=True):
        stats = {"exact": proved, "examined": examined, "summary": summary, "took_ms": took}
        reply: dict[str, Any] = {"neighbors": neighbors, "measure": measure.name, "params": params, "stats": stats}
        if classify:
            label, votes = vote([neighbor["label"] for neighbor in neighbors])
            reply = {"label": label, "votes": votes, **reply, "tuned": tuned}
        replies.append(reply)
    return replies
