"""What a running job is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from app.catalog import planner, writes
from app.catalog.catalog import Catalog
from app.catalog.derived import Arrays
from app.catalog.view import Snapshot
from app.storage import arrow, jobs, log
from app.storage.jobs import Job, LeaseLost

Result = dict[str, Any]


@dataclass
class Task:
    catalog: Catalog
    job: Job
    done: float = 0.0
    lost: bool = False

    def check(self) -> None:
        if self.lost:
            raise LeaseLost

    def progress(self, done: float) -> None:
        self.check()
        self.done = max(self.done, done)

    def stage(self, start: float, stop: float) -> Callable[[float], None]:
        """A `progress` for a step that takes this stretch of the whole."""
        self.progress(start)
        return lambda done: self.progress(start + done * (stop - start))

    def snapshot(self) -> Snapshot:
        snapshot = self.catalog.current(self.job.collection)
        if self.job.collection_id not in (None, snapshot.record.id):
            raise log.no_collection(self.job.collection)
        return snapshot

    def derive(self, snapshot: Snapshot, arrays: Arrays, info: dict[str, Any]) -> log.Artifact:
        return log.Artifact(self.catalog.store(arrow.table_of_arrays(arrays), self.job.id), snapshot.record.tally, info)

    def succeed(self, result: Result) -> None:
        """End a job that changes nothing."""
        with self.catalog.database.writing() as tx:
            jobs.succeed(tx, self.job, result)

    def publish(
        self, seen: Snapshot, artifacts: dict[str, log.Artifact], result: Result, *, settled: bool = False
    ) -> None:
        """End a job, and show what it derived, at once. Then plan for the writes that came while it ran.

        `settled` is for a job that is still due, and would only do the same again unless there were such writes.
        """
        with self.catalog.changing(seen) as change:
            jobs.succeed(change.tx, self.job, result)
            record = change.snapshot.record
            for kind, artifact in artifacts.items():
                record = log.publish(change.tx, record, kind, artifact)
            if not artifacts:  # a streak of upserts counts on a new revision to tell it that a job has ended
                record = log.save(change.tx, record)
            if settled and record.version == seen.record.version:
                return
            planner.plan(
                change.tx, record, writes.census(change.snapshot.columns), change.snapshot.artifacts | artifacts
            )
