"""The evaluation job: how well a measure classifies a test collection, or this one by cross-validation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from app import limits
from app.catalog import gathering, search
from app.catalog.analysis import Evaluation
from app.catalog.snapshot import Snapshot
from app.catalog.validation import check_values
from app.index.sieve import Sieve, marked
from app.kernels.jit import Array
from app.kernels.rows import rows_in
from app.measures.base import Measure
from app.measures.corpus import unseeded
from app.measures.learned import Learned
from app.measures.trial import balanced_order, folds_of
from workers.task import Task

_FOLDS = 10
_REFITTED = 3000  # series, when each fold needs a fit
_MISTAKES = 20
_STORED = 1_000_000  # the most series of a sharded collection to classify against


class Verdict(NamedTuple):
    id: str
    label: str | None
    predicted: str | None
    neighbor: str
    distance: float


def _classify(
    snapshot: Snapshot, measure: Measure, allowed: Array, k: int, test: Snapshot, rows: Array, refitted: bool = False
) -> Iterator[Verdict]:
    columns, mask = snapshot.columns, np.zeros(len(snapshot.corpus), np.bool_)
    mask[allowed] = True
    sieve = Sieve(columns.alive, ([marked(mask)],))
    # A fold's own fit must place every row that it is shown, so it is shown no others.
    alone = snapshot.corpus.subset(allowed) if refitted else None
    step = min(256, rows_in(test.corpus.shape, 1 << 20))
    for some in np.split(rows, range(step, len(rows), step)):
        values = test.columns.values_of(some, test.corpus.shape.channels)
        check_values(snapshot.settings, values)
        if alone:
            best = measure.nearest(alone, unseeded(values.places(), mask[None, allowed]), min(k, len(allowed)))
        else:
            best = search.nearest(snapshot, measure, values.places(), sieve, k, search.Search()).best
        found = allowed[best.rows] if alone else best.rows
        for row, neighbors, distances in zip(some.tolist(), found.tolist(), best.distances.tolist(), strict=True):
            labels = [columns.label_of(neighbor) for neighbor in neighbors if neighbor >= 0]
            nearest = labels.index(predicted := search.vote(labels)[0])
            own = test.columns.id_of(row), test.columns.label_of(row)
            yield Verdict(*own, predicted, columns.id_of(neighbors[nearest]), distances[nearest])


def _cross_validate(snapshot: Snapshot, measure: Measure, k: int, rows: Array, most: int) -> Iterator[Verdict]:
    """`rows` are in a balanced order, and the first `most` are classified."""
    classes = snapshot.columns.labels[rows]
    folds = folds_of(classes, snapshot.groups(rows), _FOLDS, np.random.default_rng(0))
    for fold in np.unique(folds[:most]):
        others = np.flatnonzero(folds != fold)[: _REFITTED if isinstance(measure, Learned) else None]
        refitted = measure.refitted(snapshot.corpus, rows[others], classes[others])
        asked = rows[:most][folds[:most] == fold]
        yield from _classify(snapshot, refitted, rows[others], k, snapshot, asked, refitted is not measure)


def _report(verdicts: list[Verdict]) -> dict[str, Any]:
    labels, codes = np.unique(np.array([(one.label, one.predicted) for one in verdicts], object), return_inverse=True)
    truth, predicted = codes.reshape(-1, 2).T
    right, support, claimed = (
        np.bincount(some, minlength=len(labels)) for some in (truth[truth == predicted], truth, predicted)
    )
    classes = {
        label: {
            "support": count,
            "precision": hits / claims if claims else None,
            "recall": hits / count if count else None,
            "f1": 2 * hits / (count + claims),
        }
        for label, hits, count, claims in zip(labels, right.tolist(), support.tolist(), claimed.tolist(), strict=True)
    }
    confusion = None
    if len(labels) <= limits.CLASSES:
        matrix = np.bincount(truth * len(labels) + predicted, minlength=len(labels) ** 2).reshape(len(labels), -1)
        confusion = {"labels": labels.tolist(), "matrix": matrix.tolist()}
    # The worst mistakes are those that lie nearest to a series of the wrong class.
    mistakes = sorted((one for one in verdicts if one.label != one.predicted), key=lambda one: (one.distance, one.id))
    return {
        "accuracy": float((truth == predicted).mean()),
        "tested": len(verdicts),
        "classes": classes,
        "confusion": confusion,
        "mistakes": [one._asdict() for one in mistakes[:_MISTAKES]],
    }


def run(task: Task) -> None:
    request = Evaluation(**task.job.params)
    test = task.catalog.current(request.test_collection) if request.test_collection else None
    measure, stored = request.resolve(task.collection(), test, _STORED)
    snapshot, rows, _ = stored
    measure = snapshot.attached(measure)
    if test:  # a shard keeps a revision for a short time only
        test = task.catalog.current(test.record.name)
    source, asked, total = gathering.drawn(test, request.sample, labelled=True) if test else stored
    asked = asked[balanced_order(source.columns.labels[asked], np.random.default_rng(0))]
    affordable = int(limits.JOB_CELLS / 10 / (measure.cells(snapshot.corpus.shape) * len(rows)))
    most = min(len(asked), request.sample, affordable)
    verdicts = []
    for verdict in (
        _classify(snapshot, measure, rows, request.k, source, asked[:most])
        if test
        else _cross_validate(snapshot, measure, request.k, asked, most)
    ):
        verdicts.append(verdict)
        task.progress(len(verdicts) / (most + 1))
    how = {"measure": measure.name, "params": vars(measure), "k": request.k, "test_collection": request.test_collection}
    task.succeed(how | {"sampled": most < total, "compared_with": len(rows)} | _report(verdicts))
