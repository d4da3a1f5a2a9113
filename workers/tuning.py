"""The jobs that tune the classifier, and that build the DCS dictionaries."""

import numpy as np

from app.catalog import derived
from app.catalog.choice import tuned_params
from app.catalog.derived import CLASSIFIER, DICTIONARIES
from app.catalog.requests import tunable_rows
from app.catalog.view import Snapshot
from app.errors import Conflict
from app.measures import auto
from app.measures.dcs import Dcs
from app.measures.learned import Learned
from app.storage.log import Artifact
from workers.task import Task


def _dictionaries(task: Task, snapshot: Snapshot, params: dict[str, object]) -> Artifact:
    rule = Dcs.default(snapshot.corpus.shape).model_copy(update=params).rule
    snapshot.attach_dictionaries()  # so that only new series are parsed, if the rule is the same
    return task.derive(
        snapshot, derived.dictionary_arrays(snapshot.columns, snapshot.corpus, rule), {"rule": rule._asdict()}
    )


def build_dictionaries(task: Task) -> None:
    snapshot = task.snapshot()
    count, params = snapshot.columns.count, tuned_params(snapshot, Dcs.name)
    task.publish(snapshot, {DICTIONARIES: _dictionaries(task, snapshot, params)} if count else {}, {"series": count})


def tune(task: Task) -> None:
    snapshot = task.snapshot()
    try:
        rows, corpus = tunable_rows(snapshot), snapshot.corpus
    except Conflict as error:
        if not task.job.automatic:
            raise
        # A failure would hold off the next automatic job, which the very next write may make possible.
        wanted = snapshot.columns.count and DICTIONARIES not in snapshot.artifacts  # the planner leaves them to tuning
        artifacts = {DICTIONARIES: _dictionaries(task, snapshot, {})} if wanted else {}
        task.publish(snapshot, artifacts, {"skipped": error.message}, settled=True)
        return
    # Classes are numbered by their names, which unlike their codes are the same in every process.
    classes = np.argsort(np.argsort(np.array(snapshot.columns.label_names[1:], object)))[
        snapshot.columns.labels[rows] - 1
    ]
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
    arrays = derived.classifier_arrays(snapshot.columns, corpus, learned)
    task.progress(0.95)
    artifacts = {
        CLASSIFIER: task.derive(snapshot, arrays, summary | {"measures": measures}),
        DICTIONARIES: _dictionaries(
            task, snapshot, choice.tunings[Dcs.name].measure.model_dump() if Dcs.name in measures else {}
        ),
    }
    task.publish(snapshot, artifacts, summary)
