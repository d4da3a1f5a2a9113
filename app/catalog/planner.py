"""Which jobs start by themselves, and when. It runs in the transaction of each change, so no job is ever missed."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from app.catalog.derived import CLASSIFIER, DICTIONARIES, INDEX
from app.storage import jobs
from app.storage.log import Artifact, Record, Tally

INDEX_FROM = 2048  # series; fewer are scanned as fast
MOST_COMMITS = 256
_DEAD = 1 / 8  # of the live series
_QUIET_SECONDS, _LONGEST_WAIT = 1.0, 10.0  # a job waits for a pause in the writes, but not for ever
_RETRY_SECONDS = 600.0  # until an automatic job that failed or was cancelled may start again


@dataclass(frozen=True)
class Census:
    series: int
    labelled: int
    classes: int
    weight: Callable[[], int]  # see `Columns.weight`; it takes a pass over the rows


def many_dead(tally: Tally, census: Census) -> bool:
    """Whether to rewrite the log. Until then every process keeps the dead rows, so this bounds its memory."""
    return tally.dead > max(1000, _DEAD * census.series) and tally.dead > _DEAD * census.weight()


def due(record: Record, census: Census, artifacts: dict[str, Artifact]) -> list[str]:
    tally, kinds = record.tally, []
    index, dictionaries, classifier = (artifacts.get(kind) for kind in (INDEX, DICTIONARIES, CLASSIFIER))
    if tally.commits > MOST_COMMITS or many_dead(tally, census):
        kinds.append("compact")
    if census.series == 0 or record.settings["lengths"] == "any":
        return kinds
    index_is_behind = index and tally.changed - index.tally.changed >= max(1024, census.series / 100)
    if index_is_behind or (not index and census.series >= INDEX_FROM):
        kinds.append("index")
    if census.classes >= 2 and (
        not classifier or tally.relabelled - classifier.tally.relabelled > census.labelled / 20
    ):
        kinds.append("tune")  # which stores the dictionaries too
    elif not dictionaries or tally.written - dictionaries.tally.written >= max(16, census.series / 10):
        kinds.append("dictionaries")
    return kinds


def plan(tx: Connection, record: Record, census: Census, artifacts: dict[str, Artifact]) -> None:
    """The collection is locked. A running job plans again when it ends."""
    kinds, now = due(record, census, artifacts), time.time()
    active = {job.kind: job for job in jobs.active(tx, record.name)} if kinds else {}
    for kind in kinds:
        if job := active.get(kind):
            waiting = job.automatic and job.state == "queued" and job.attempt == 0
            if waiting and job.due_at < now + _QUIET_SECONDS / 2 and now < job.created_at + _LONGEST_WAIT:
                jobs.postpone(tx, job, now + _QUIET_SECONDS)
        elif not _gave_up(tx, record, kind):
            jobs.enqueue(tx, kind, record.name, record.id, {"version": record.version}, _QUIET_SECONDS)


def _gave_up(tx: Connection, record: Record, kind: str) -> bool:
    """Whether the last automatic job failed or was cancelled, with too little time or change since to try again."""
    for job in jobs.recent(tx, 1, collection=record.name, collection_id=record.id, kind=kind):
        if job.automatic and job.state != "succeeded" and time.time() < (job.finished_at or 0) + _RETRY_SECONDS:
            return bool(record.version <= 1.1 * job.params["version"])
    return False
