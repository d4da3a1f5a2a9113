"""The compaction job. It folds the newest commits into one or, when many rows are dead, rewrites the whole log.

Given a number of shards, it rewrites the whole log for that many, and the collection then has them.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.catalog import parts, planner, sharing
from app.catalog.catalog import Change
from app.catalog.census import census_of
from app.catalog.derived import CLASSIFIER, DICTIONARIES, INDEX
from app.catalog.snapshot import Snapshot
from app.catalog.view import runs_of
from app.storage import jobs, log
from workers.task import Task

_PART_POINTS = 1 << 23
_SMALL_BYTES = 1 << 20  # a commit that is always worth folding
_LAG_SECONDS = 1.5  # by which a view of a busy collection may be behind


def _suffix(commits: list[log.Commit]) -> list[log.Commit]:
    """Enough of the newest commits that few are left, and then any that is not much larger than those together.

    So sizes fall steeply along the log, and a series is rewritten a logarithmic number of times.
    """
    first, size = len(commits), 0
    while first and (first > planner.MOST_COMMITS // 4 or commits[first - 1].size < 2 * size + _SMALL_BYTES):
        first -= 1
        size += commits[first].size
    return commits[min(first, len(commits) - 1) :]


def _points_from(snapshot: Snapshot, row: int, first: int) -> Iterator[pa.Table]:
    rows, step = np.array([row]), max(1, _PART_POINTS // snapshot.channels)
    for start in range(first, snapshot.columns.lengths(rows)[0], step):
        yield parts.append(snapshot.columns.batch_of(rows, snapshot.channels, start, start + step), [start])


def _appends_to_older_rows(snapshot: Snapshot, folded: list[pa.Table], first_row: int) -> Iterator[pa.Table]:
    """The points that the folded parts added. Those before them stay where they are."""
    firsts: dict[int, int] = {}
    for part in folded:
        if parts.operation_of(part) == parts.APPEND:
            for row, at in zip(
                snapshot.columns.find(part["id"].chunk(0)).tolist(), part["at"].to_pylist(), strict=True
            ):
                if 0 <= row < first_row:
                    firsts.setdefault(row, at)
    for row, first in firsts.items():
        yield from _points_from(snapshot, row, first)


def _changes_to_older_rows(snapshot: Snapshot, commits: list[log.Commit], first_row: int) -> Iterator[pa.Table]:
    folded = [part for run, _ in runs_of(snapshot.blobs, commits, snapshot.share, 0) for part in run]
    yield from _appends_to_older_rows(snapshot, folded, first_row)
    ids = [chunk for part in folded for chunk in part["id"].chunks]
    touched, columns = pc.unique(pa.chunked_array(ids, pa.large_string())), snapshot.columns
    rows = columns.find(touched)
    if (rows < 0).any():
        yield parts.delete(touched.filter(rows < 0))
    if len(older := rows[(rows >= 0) & (rows < first_row)]):
        every = np.ones(len(older), np.bool_)
        yield parts.patch(columns.ids_of(older), columns.labels_of(older), every, columns.documents_of(older), every)


def _live_rows(snapshot: Snapshot, first_row: int) -> Iterator[pa.Table]:
    columns, channels = snapshot.columns, snapshot.channels
    rows = first_row + np.flatnonzero(columns.alive[first_row:])
    sizes = columns.lengths(rows) * channels
    long = (sizes > _PART_POINTS) & (snapshot.settings.lengths == "any")  # such a recording goes alone, in pieces
    step = _PART_POINTS // (1 + snapshot.share.shards // 8)  # the worker holds a few parts from each shard
    # A part begins at each multiple of `step` points, and after each long recording.
    starts = np.flatnonzero((np.diff(np.cumsum(sizes) // step, prepend=-1) > 0) | np.roll(long, 1))
    for start, some in zip(starts, np.split(rows, starts[1:]), strict=False):
        stop = _PART_POINTS // channels if long[start] else None
        yield parts.upsert(columns.batch_of(some, channels, 0, stop), columns.serials[some])
        if stop:
            yield from _points_from(snapshot, int(some[0]), stop)


def _folded(snapshot: Snapshot, commits: list[log.Commit], first_serial: int | None) -> Iterator[pa.Table]:
    """The parts that take the commits' place. Without a serial number to start from, they are the whole log."""
    first_row = int(np.searchsorted(snapshot.columns.serials, first_serial or 0))
    if first_serial is not None:
        yield from _changes_to_older_rows(snapshot, commits, first_row)
    yield from _live_rows(snapshot, first_row)


def _resharded(change: Change, shards: int) -> log.Record:
    """What was derived for the old shards goes, and is built again. The classifier serves meanwhile."""
    tx, record, artifacts = change.tx, change.collection.record, change.collection.artifacts
    log.withdraw(tx, record, INDEX, DICTIONARIES, "%/%")  # the last matches every shard's own
    if INDEX in artifacts and change.collection.count:
        jobs.cancel(tx, collection=record.name, kind="index", automatic=True)  # it would forget the options
        jobs.enqueue(tx, "index", record.name, record.id, artifacts[INDEX].info["model"]["options"])
    if CLASSIFIER in artifacts:
        jobs.enqueue(tx, "tune", record.name, record.id, {"version": record.version}, delay=0)
    return replace(record, settings=record.settings | {"shards": shards})


def run(task: Task) -> None:
    catalog, asked = task.catalog, task.job.params.get("shards")
    with catalog.database.reading() as tx:
        seen = catalog.as_read_by(tx, task.job.collection)
        every = log.commits_after(tx, seen.record.id, 0)
    read_at = time.monotonic()
    every = [commit for commit in every if commit.version <= seen.record.version]
    commits = every if asked or planner.many_dead(seen.record.tally, census_of(seen)) else _suffix(every)
    kept, shards, blobs = every[: len(every) - len(commits)], asked or seen.settings.shards, []
    for part in sharing.in_order(seen.streams(_folded, commits if kept else [], kept[-1].written if kept else None)):
        task.check()
        blobs += catalog.store_part(part, shards, task.job.id)
    if catalog.database.revision_of(seen.record.name) != (seen.record.id, seen.record.revision):
        # A view that has not yet passed the folded commits would have to load the whole collection again.
        time.sleep(max(0, read_at + _LAG_SECONDS - time.monotonic()))
    with catalog.changing(seen) as change:
        now, result = change.collection, {"commits": len(commits), "bytes": sum(blob["size"] for blob in blobs)}
        jobs.succeed(change.tx, task.job, result | {"shards": shards})
        record = now.record if shards == now.settings.shards else _resharded(change, shards)
        record = log.fold(change.tx, record, kept[-1].version if kept else 0, seen.record, blobs)
        planner.plan(change.tx, record, census_of(now), log.artifacts_of(change.tx, record.id))
