"""The clustering job: UPGMA on any measure."""

import numpy as np

from app.catalog import analysis, gathering
from workers.task import Task


def run(task: Task) -> None:
    from scipy.cluster import hierarchy  # slow, and most workers never need it
    from scipy.spatial.distance import squareform

    request, collection = analysis.Clustering(**task.job.params), task.collection()
    measure = request.resolve(collection)
    snapshot, rows, _ = gathering.drawn(collection, None, request.filter)
    # A series' DCS score against itself is not 0, hence no check of the diagonal.
    linkage = hierarchy.average(squareform(analysis.matrix(snapshot, measure, rows, task.stage(0, 0.95)), checks=False))
    gaps = np.diff(linkage[:, 2], prepend=linkage[0, 2])
    clusters = request.clusters or (len(rows) - int(gaps.argmax()) if gaps.any() else 1)
    # Cut by the order of the merges. Their heights can tie, which would give fewer clusters than were asked for.
    by_order = np.column_stack([linkage[:, :2], np.arange(len(linkage)), linkage[:, 3]])
    numbers = hierarchy.fcluster(by_order, len(rows) - clusters - 0.5, "distance") - 1
    ids = snapshot.columns.ids_of(rows).to_pylist()
    task.succeed(
        {
            "measure": measure.name,
            "params": vars(measure),
            "clusters": clusters,
            "ids": ids,
            "linkage": linkage.tolist(),
            "assignments": dict(zip(ids, numbers.tolist(), strict=True)),
        }
    )
