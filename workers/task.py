"""What a running job is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from app.catalog import planner
from app.catalog.catalog import Catalog
from app.catalog.census import census_of
from app.catalog.collection import Collection
from app.catalog.derived import Arrays
from app.catalog.snapshot import Snapshot
from app.errors import Unavailable
from app.storage import arrow, jobs, log
from app.storage.jobs import Job, LeaseLost
from workers.head_start import HeadStart

Result = dict[str, Any]
Artifacts = dict[str, log.Artifact]
Deriving = Callable[..., Artifacts]  # from a task, a snapshot and further arguments


def _on_shard(job: Job, work: Deriving, args: tuple[Any, ...], catalog: Catalog, snapshot: Snapshot) -> Artifacts:
    return work(Task(catalog, job), snapshot, *args) if snapshot.count else {}


@dataclass
class Task:
    catalog: Catalog
    job: Job
    done: float = 0.0
    lost: bool = False
    head_start: HeadStart | None = None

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

    def collection(self) -> Collection:
        collection = self.catalog.current(self.job.collection)
        if self.job.collection_id not in (None, collection.record.id):
            raise log.no_collection(self.job.collection)
        return collection

    def derive(self, seen: Collection, arrays: Arrays, info: dict[str, Any]) -> log.Artifact:
        return log.Artifact(self.catalog.store(arrow.table_of_arrays(arrays), self.job.id), seen.record.tally, info)

    def on_shards(self, collection: Collection, work: Deriving, *args: Any) -> Artifacts:
        """What `work` derives from each shard that has series. `derived.own_artifacts` explains the kinds."""
        if isinstance(collection, Snapshot):
            return work(self, collection, *args) if collection.count else {}
        assert self.catalog.cluster
        shares = self.catalog.cluster.apart(collection, partial(_on_shard, self.job, work, args))
        infos = {kind: artifact.info for share in shares for kind, artifact in share.items()}
        return {kind: self.derive(collection, {}, info) for kind, info in infos.items()} | {
            f"{kind}/{shard}": artifact for shard, share in enumerate(shares) for kind, artifact in share.items()
        }

    def succeed(self, result: Result) -> None:
        """End a job that changes nothing."""
        with self.catalog.database.writing() as tx:
            jobs.succeed(tx, self.job, result)

    def publish(self, seen: Collection, artifacts: Artifacts, result: Result, *, settled: bool = False) -> None:
        """End a job, and show what it derived, at once. Then plan for the writes that came while it ran.

        `settled` is for a job that is still due, and would only do the same again unless there were such writes.
        """
        with self.catalog.changing(seen) as change:
            now = change.collection
            if now.settings.shards != seen.settings.shards:
                raise Unavailable("resharded", "The number of shards changed while this job ran.")
            jobs.succeed(change.tx, self.job, result)
            record, census = now.record, census_of(now)
            for kind, artifact in sorted(artifacts.items()):
                record = log.publish(change.tx, record, kind, artifact)
            if not artifacts:  # a streak of upserts counts on a new revision to tell it that a job has ended
                record = log.save(change.tx, record)
            if settled and record.version == seen.record.version:
                return
            planner.plan(change.tx, record, census, now.artifacts | artifacts)
