"""Jobs that users ask for. What can be known to fail is refused here, before it is queued."""

import uuid
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from app import limits
from app.catalog import gathering, reads, writes
from app.catalog.analysis import Clustering, Evaluation
from app.catalog.catalog import Catalog, Change
from app.catalog.collection import Collection
from app.catalog.gathering import Drawn
from app.catalog.settings import Strict
from app.errors import Conflict, Invalid
from app.formats.options import Importing
from app.storage import garbage, jobs, log, replies
from app.storage.blobs import Blob
from app.storage.replies import Once

WIDEST = {"compact": 1 << 16, "paper": 1 << 12}  # points in a series that SEAnet can train on
_GLANCE = 64  # series, drawn from a sharded collection to check a request on


class Indexing(Strict):
    summary: Literal["seanet", "pca", "paa"] = "seanet"
    architecture: Literal["compact", "paper"] = "compact"
    decoder: bool = Field(True, description="false is SEAnet-nD.")
    sampling: Literal["seasam", "uniform"] = "seasam"
    train_seconds: float | None = Field(None, gt=0, le=86400, description="By default, a number of steps.")


class Tuning(Strict):
    pass


class Resharding(Strict):
    shards: int = Field(ge=1, le=limits.SHARDS)


def _start(catalog: Catalog, seen: Collection, kind: str, request: BaseModel, once: Once | None) -> writes.Reply:
    def enqueue(change: Change) -> writes.Reply:
        record = change.collection.record
        jobs.cancel(change.tx, collection=record.name, kind=kind, automatic=True)
        return reads.job_shown(jobs.enqueue(change.tx, kind, record.name, record.id, request.model_dump()))

    return writes.write_once(catalog, seen, once, enqueue)


def check_indexable(collection: Collection) -> None:
    collection.check_comparable()
    if not collection.count:
        raise Conflict("empty_collection", "The collection has no series to index. Store some first.")


def start_indexing(catalog: Catalog, name: str, request: Indexing, once: Once | None) -> writes.Reply:
    seen = catalog.current(name)
    check_indexable(seen)
    if request.summary == "seanet" and seen.shape.width > (most := WIDEST[request.architecture]):
        message = f"The {request.architecture} architecture takes series of up to {most} points. Use the pca summary."
        raise Invalid("series_too_long", message)
    return _start(catalog, seen, "index", request, once)


def tunable(collection: Collection, most: int) -> Drawn:
    collection.check_comparable()
    snapshot, rows, _ = drawn = gathering.drawn(collection, most, labelled=True)
    if np.count_nonzero(snapshot.columns.label_counts[1:]) < 2:
        raise Conflict("no_labels", "Tuning needs labelled series of two classes or more. Store or relabel some.")
    if not snapshot.has_two_groups(rows):
        message = f"Tuning needs two groups or more, and all labelled series have one {snapshot.settings.group_by!r}."
        raise Conflict("too_few_groups", message)
    return drawn


def start_tuning(catalog: Catalog, name: str, request: Tuning, once: Once | None) -> writes.Reply:
    tunable(seen := catalog.current(name), _GLANCE)
    return _start(catalog, seen, "tune", request, once)


def start_evaluation(catalog: Catalog, name: str, request: Evaluation, once: Once | None) -> writes.Reply:
    seen, test = catalog.current(name), catalog.current(request.test_collection) if request.test_collection else None
    request.resolve(seen, test, _GLANCE)
    return _start(catalog, seen, "evaluate", request, once)


def start_clustering(catalog: Catalog, name: str, request: Clustering, once: Once | None) -> writes.Reply:
    request.resolve(seen := catalog.current(name))
    return _start(catalog, seen, "cluster", request, once)


def start_resharding(catalog: Catalog, name: str, request: Resharding, once: Once | None) -> writes.Reply:
    """It is a compaction, so that it runs in turn with all else that rewrites the log."""
    catalog.check_shards(request.shards)
    return _start(catalog, catalog.current(name), "compact", request, once)


class Announcement(BaseModel):
    """What a worker is told of an upload that is relayed to it. The job that follows has the same `token`."""

    collection: str
    request: Importing
    size: int
    token: str = Field(default_factory=lambda: uuid.uuid4().hex)


def start_import(catalog: Catalog, announced: Announcement, upload: Any, once: Once | None) -> writes.Reply:
    """`upload` is a spooled file. A missing collection is created by the job, so a failed import leaves none."""
    name, request = announced.collection, announced.request
    catalog.check_shards(request.shards or 1)
    blob: Blob = catalog.blobs.put(upload)
    with catalog.database.writing() as tx:
        record = log.find(tx, name, lock=True)
        if reply := replies.recall(tx, name, once):
            return reply
        params = {"request": request.model_dump(), "file": blob, "token": announced.token}
        job = jobs.enqueue(tx, "import", name, record.id if record else None, params)
        garbage.hold_for(tx, blob["key"], job.id)
        return replies.remember(tx, name, once, reads.job_shown(job))
