"""The compaction job. It folds the newest commits into one or, when most rows are dead, rewrites the whole log."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.catalog import parts, planner, writes
from app.catalog.view import Snapshot, parts_of
from app.storage import jobs, log
from app.storage.blobs import Blobs
from workers.task import Task

_PART_POINTS = 1 << 23


def _suffix(commits: list[log.Commit]) -> list[log.Commit]:
    """Enough of the newest commits that few are left, and then any that is not much larger than those together.

    So sizes fall steeply along the log, and a series is rewritten a logarithmic number of times.
    """
    first, size = len(commits), 0
    while first and (first > planner.MOST_COMMITS // 4 or commits[first - 1].size < 2 * size + (1 << 20)):
        first -= 1
        size += commits[first].size
    return commits[min(first, len(commits) - 1) :]


def _changes_to_older_rows(
    blobs: Blobs, snapshot: Snapshot, commits: list[log.Commit], first_row: int
) -> Iterator[pa.Table]:
    ids = [chunk for commit in commits for part in parts_of(blobs, commit) for chunk in part["id"].chunks]
    touched, columns = pc.unique(pa.chunked_array(ids, pa.large_string())), snapshot.columns
    rows = columns.find(touched)
    if (rows < 0).any():
        yield parts.delete(touched.filter(rows < 0))
    if len(older := rows[(rows >= 0) & (rows < first_row)]):
        every = np.ones(len(older), np.bool_)
        yield parts.patch(columns.ids_of(older), columns.labels_of(older), every, columns.documents_of(older), every)


def _live_rows(snapshot: Snapshot, first_row: int) -> Iterator[pa.Table]:
    columns, channels = snapshot.columns, snapshot.corpus.shape.channels
    rows = first_row + np.flatnonzero(columns.alive[first_row:])
    part_of = np.cumsum(np.abs(columns.places[rows, 1])) * channels // _PART_POINTS
    for some in np.split(rows, np.flatnonzero(np.diff(part_of)) + 1) if len(rows) else ():
        yield parts.upsert(columns.batch_of(some, channels), columns.serials[some])


def run(task: Task) -> None:
    catalog = task.catalog
    with catalog.database.reading() as tx:
        snapshot = catalog.as_read_by(tx, task.job.collection)
        every = log.commits_after(tx, snapshot.record.id, 0)
    every = [commit for commit in every if commit.version <= snapshot.record.version]
    commits = every if planner.mostly_dead(snapshot.record.tally, snapshot.columns.count) else _suffix(every)
    kept = every[: len(every) - len(commits)]
    first_row = int(np.searchsorted(snapshot.columns.serials, kept[-1].written if kept else 0))
    blobs = []
    for some in (
        _changes_to_older_rows(catalog.blobs, snapshot, commits, first_row) if kept else (),
        _live_rows(snapshot, first_row),
    ):
        for part in some:
            task.check()
            blobs.append(catalog.store(part, task.job.id))
    with catalog.changing(snapshot) as change:
        jobs.succeed(change.tx, task.job, {"commits": len(commits), "bytes": sum(blob["size"] for blob in blobs)})
        record = log.fold(change.tx, change.snapshot.record, commits[0].base, snapshot.record, blobs)
        planner.plan(change.tx, record, writes.census(change.snapshot.columns), change.snapshot.artifacts)
