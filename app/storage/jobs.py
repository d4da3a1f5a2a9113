"""The job queue. A running job is a row with a lease, and its attempt number fences every write that it makes."""

import functools
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sql
from sqlalchemy import Connection

from app import logs
from app.errors import NotFound, quoted
from app.storage.tables import jobs

LEASE_SECONDS = 15.0
MOST_FAILURES = 3
_MOST_ATTEMPTS = 3000  # at one every 30 s, a day of outage
_KEPT_SECONDS = 30 * 86400

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True)
class Job:
    id: str
    kind: str
    collection: str
    collection_id: str | None
    params: dict[str, Any]
    automatic: bool
    due_at: float
    created_at: float
    state: State = "queued"
    progress: float = 0
    result: dict[str, Any] | None = None
    error: dict[str, str] | None = None
    attempt: int = 0
    failures: int = 0
    finished_at: float | None = None
    request_id: str | None = field(default_factory=logs.request_id)


class LeaseLost(Exception):
    """The job was cancelled, or handed to another worker."""


_UNFINISHED = ["queued", "running"]
_BY_ID = jobs.select().where(jobs.c.id == sql.bindparam("id"))
_ACTIVE = jobs.c.state.in_(_UNFINISHED)


def enqueue(
    tx: Connection,
    kind: str,
    collection: str,
    collection_id: str | None,
    params: dict[str, Any],
    delay: float | None = None,
) -> Job:
    """With a `delay`, the job counts as automatic."""
    now, automatic = time.time(), delay is not None
    job = Job(
        uuid.uuid4().hex, kind, collection, collection_id, params, automatic, due_at=now + (delay or 0), created_at=now
    )
    tx.execute(jobs.insert(), vars(job))
    return job


def get(tx: Connection, job_id: str) -> Job:
    # Postgres raises on a NUL in text, where it should find nothing.
    row = tx.execute(_BY_ID, {"id": job_id}).first() if job_id.isalnum() else None
    if row is None:
        raise NotFound("job_not_found", f"There is no job {quoted(job_id)}.")
    return Job(**row._asdict())


def recent(tx: Connection, limit: int, **equal: str | None) -> list[Job]:
    query = jobs.select().where(*(jobs.c[name] == value for name, value in equal.items() if value is not None))
    return [Job(**row._asdict()) for row in tx.execute(query.order_by(jobs.c.created_at.desc()).limit(limit))]


def active(tx: Connection, collection: str) -> list[Job]:
    query = jobs.select().where(_ACTIVE, jobs.c.collection == collection).order_by(jobs.c.created_at)
    return [Job(**row._asdict()) for row in tx.execute(query)]


def by_kind_and_state(tx: Connection) -> list[tuple[str, State, int, float]]:
    """With the number of jobs in each group, and the earliest `due_at`."""
    groups = jobs.c.kind, jobs.c.state
    query = sql.select(*groups, sql.func.count(), sql.func.min(jobs.c.due_at)).group_by(*groups)
    return list(tx.execute(query))


def postpone(tx: Connection, job: Job, until: float) -> None:
    tx.execute(jobs.update().where(jobs.c.id == job.id, jobs.c.state == "queued").values(due_at=until))


def cancel(tx: Connection, **equal: object) -> None:
    which = (jobs.c[name] == value for name, value in equal.items())
    tx.execute(jobs.update().where(_ACTIVE, *which).values(state="cancelled", finished_at=time.time()))


@functools.cache
def _claimable(kinds: tuple[str, ...], take_over: bool) -> sql.Select[*tuple[Any, ...]]:
    """Due jobs, and with `take_over` those whose lease has run out. Those of one kind on one collection run in turn."""
    earlier = jobs.alias()
    waiting_on = sql.exists().where(
        earlier.c.state.in_(_UNFINISHED),
        earlier.c.collection == jobs.c.collection,
        earlier.c.kind == jobs.c.kind,
        earlier.c.created_at < jobs.c.created_at,
    )
    state = _ACTIVE if take_over else jobs.c.state == "queued"
    now: sql.BindParameter[float] = sql.bindparam("now", callable_=time.time)
    query = jobs.select().where(state, jobs.c.due_at <= now, jobs.c.kind.in_(kinds), ~waiting_on)
    return query.order_by(jobs.c.automatic, jobs.c.created_at).limit(1)


def next_claimable(tx: Connection, kinds: Sequence[str], *, take_over: bool = True) -> Job | None:
    row = tx.execute(_claimable(tuple(kinds), take_over)).first()
    return Job(**row._asdict()) if row else None


def claim(tx: Connection, kinds: Sequence[str], *, take_over: bool = True) -> Job | None:
    while row := tx.execute(_claimable(tuple(kinds), take_over).with_for_update(skip_locked=True, of=jobs)).first():
        job = Job(**row._asdict())
        failures = job.failures + (job.state == "running")  # its lease ran out
        if failures >= MOST_FAILURES:
            message = (
                f"The worker died or froze while running this job, which has had {failures} tries. Check its memory."
            )
            fail(tx, job, {"code": "worker_lost", "message": message}, retry=False)
            continue
        lease = {"attempt": job.attempt + 1, "failures": failures, "due_at": time.time() + LEASE_SECONDS}
        tx.execute(jobs.update().where(jobs.c.id == job.id).values(state="running", progress=0, **lease))
        return get(tx, job.id)
    return None


def _fenced(tx: Connection, job: Job, **values: object) -> None:
    held = jobs.c.id == job.id, jobs.c.attempt == job.attempt, jobs.c.state == "running"
    if not tx.execute(jobs.update().where(*held).values(**values)).rowcount:
        raise LeaseLost


def renew(tx: Connection, job: Job, progress: float) -> None:
    _fenced(tx, job, progress=progress, due_at=time.time() + LEASE_SECONDS)


def succeed(tx: Connection, job: Job, result: dict[str, Any]) -> None:
    _fenced(tx, job, state="succeeded", progress=1.0, result=result, error=None, finished_at=time.time())


def fail(tx: Connection, job: Job, error: dict[str, str], *, retry: bool) -> None:
    failures = job.failures + 1
    if retry and failures < MOST_FAILURES:
        _fenced(tx, job, state="queued", error=error, failures=failures, due_at=time.time() + failures**2)
    else:
        _fenced(tx, job, state="failed", error=error, failures=failures, finished_at=time.time())


def release(tx: Connection, job: Job) -> None:
    """Hand a job back through no fault of its own."""
    _fenced(tx, job, state="queued", progress=0, due_at=time.time())


def wait_out(tx: Connection, job: Job, error: dict[str, str]) -> None:
    """An outage is no failure of the job's, unless the job has met nothing else for very long."""
    if job.attempt >= _MOST_ATTEMPTS:
        return fail(tx, job, error, retry=True)
    return _fenced(tx, job, state="queued", progress=0, error=error, due_at=time.time() + min(job.attempt, 30))


def forget_old(tx: Connection) -> None:
    tx.execute(jobs.delete().where(jobs.c.finished_at < time.time() - _KEPT_SECONDS))
