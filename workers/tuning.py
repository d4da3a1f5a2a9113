"""The jobs that tune the classifier, and that build the DCS dictionaries."""

from typing import Any

import numpy as np

from app.catalog import derived
from app.catalog.choice import tuned_params
from app.catalog.derived import CLASSIFIER, DICTIONARIES
from app.catalog.requests import tunable
from app.catalog.snapshot import Snapshot
from app.errors import Conflict
from app.measures import auto
from app.measures.dcs import Dcs
from app.measures.learned import Learned
from workers.task import Artifacts, Task

_DRAWN = 8000  # series of a sharded collection: as many as any measure is fitted to


def _dictionaries(task: Task, snapshot: Snapshot, params: dict[str, object]) -> Artifacts:
    measure = Dcs.default(snapshot.shape).model_copy(update=params)
    snapshot.attached(measure)  # so that only new series are parsed, if the rule is the same
    arrays = derived.dictionary_arrays(snapshot.columns, snapshot.corpus, measure.rule)
    return {DICTIONARIES: task.derive(snapshot, arrays, {"rule": measure.rule._asdict()})}


def _classifier(task: Task, snapshot: Snapshot, learned: Learned | None, info: dict[str, Any]) -> Artifacts:
    arrays = derived.classifier_arrays(snapshot.columns, snapshot.corpus, learned)
    task.progress(0.95)
    return {CLASSIFIER: task.derive(snapshot, arrays, info)}


def _tuned(task: Task, snapshot: Snapshot, learned: Learned | None, info: dict[str, Any]) -> Artifacts:
    params = info["measures"].get(Dcs.name, {}).get("params", {})
    return _classifier(task, snapshot, learned, info) | _dictionaries(task, snapshot, params)


def build_dictionaries(task: Task) -> None:
    collection = task.collection()
    count, params = collection.count, tuned_params(collection, Dcs.name)
    task.publish(collection, task.on_shards(collection, _dictionaries, params), {"series": count})


def tune(task: Task) -> None:
    collection = task.collection()
    try:
        snapshot, rows, _ = tunable(collection, _DRAWN)
    except Conflict as error:
        if not task.job.automatic:
            raise
        # A failure would hold off the next automatic job, which the very next write may make possible.
        wanted = DICTIONARIES not in collection.artifacts  # the planner leaves them to tuning
        artifacts = task.on_shards(collection, _dictionaries, {}) if wanted else {}
        task.publish(collection, artifacts, {"skipped": error.message}, settled=True)
        return
    corpus = snapshot.corpus
    # Classes are numbered by their names, which unlike their codes are the same in every process.
    ranks = np.argsort(np.argsort(np.array(snapshot.columns.label_names[1:], object)))
    classes = ranks[snapshot.columns.labels[rows] - 1]
    choice = auto.tune(corpus, rows, classes, snapshot.groups(rows), task.stage(0, 0.8))
    measures = {
        name: {
            "params": tuning.measure.model_dump(),
            "accuracy": round(float(np.nanmean(tuning.hits)), 4),
            "tested": int(np.isfinite(tuning.hits).sum()),
            "grid": tuning.grid,
        }
        for name, tuning in choice.tunings.items()
    }
    summary = {
        "measure": choice.chosen,
        "params": measures[choice.chosen]["params"],
        "accuracy": measures[choice.chosen]["accuracy"],
        "reason": choice.reason,
        "series": choice.series,
        "folds": choice.folds,
    }
    learned = Learned().refitted(corpus, rows, classes) if Learned.name in measures else None
    task.progress(0.85)
    info = summary | {"measures": measures}
    artifacts = task.on_shards(collection, _tuned, learned, info)
    if snapshot is not collection:  # the sample's classifier serves gathered series, and any shard without its own
        artifacts |= _classifier(task, snapshot, learned, info)
    task.publish(collection, artifacts, summary)
