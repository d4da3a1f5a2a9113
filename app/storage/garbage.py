"""Blobs that nothing names. A blob is listed here before it is written, and struck off by the row that names it."""

import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sql
from sqlalchemy import Connection

from app.errors import Unavailable
from app.storage.database import Database
from app.storage.tables import garbage, jobs

UNNAMED_SECONDS = 3600.0  # for a request to name a blob that it wrote
RETIRED_SECONDS = 120.0  # for a reader to open a blob whose name it has read, or a cancelled job to stop writing
PIN_SECONDS = 60.0  # for which a pin outlasts the process that held it

_PIN = "pin-"  # the start of a key that stands for every blob
_CONDEMNED = 0  # as a blob's `due_at`
_SPARED = garbage.c.due_at > _CONDEMNED
_AT_ONCE = 10_000  # keys; SQLite takes 32,766 parameters in a statement, and Postgres 65,535


def _pin_interval() -> float:
    """Seconds between a pin's renewals, and before a lazy one is first written."""
    return PIN_SECONDS / 6


@contextmanager
def expected(database: Database, key: str, job_id: str | None) -> Iterator[None]:
    """List a blob while it is written, and for long after. If it were forgotten before it landed, it would stay."""
    with database.writing() as tx:
        tx.execute(garbage.insert(), {"key": key, "due_at": time.time() + UNNAMED_SECONDS, "job_id": job_id})
    started = time.monotonic()
    with pinned(database, lazily=True):
        try:
            yield
        finally:  # a write that was given up may yet land
            if time.monotonic() > started + _pin_interval():
                with suppress(Unavailable), database.writing() as tx:
                    listed = garbage.update().where(garbage.c.key == key, _SPARED)
                    tx.execute(listed.values(due_at=time.time() + UNNAMED_SECONDS))


def keep(tx: Connection, keys: list[str]) -> None:
    """Strike off blobs that this transaction names."""
    for start in range(0, len(keys), _AT_ONCE):
        some = keys[start : start + _AT_ONCE]
        if tx.execute(garbage.delete().where(garbage.c.key.in_(some), _SPARED)).rowcount < len(some):
            raise Unavailable("write_expired", "The write took too long and nothing was stored. Try again.")


def hold_for(tx: Connection, key: str, job_id: str) -> None:
    """The blob stays listed, and is due once the job has ended."""
    tx.execute(garbage.update().where(garbage.c.key == key).values(job_id=job_id))


def give_up(tx: Connection, key: str) -> None:
    """Make an expected blob due at once, unless something has named it after all."""
    tx.execute(garbage.update().where(garbage.c.key == key, garbage.c.job_id.is_(None)).values(due_at=_CONDEMNED))


def retire(tx: Connection, keys: Iterable[str]) -> None:
    """List blobs that this transaction ceases to name."""
    if rows := [{"key": key, "due_at": time.time() + RETIRED_SECONDS} for key in keys]:
        tx.execute(garbage.insert(), rows)


def _pin(database: Database, key: str) -> None:
    with database.writing() as tx:
        forget(tx, key)
        tx.execute(garbage.insert(), {"key": key, "due_at": time.time() + PIN_SECONDS})


@contextmanager
def pinned(database: Database, *, lazily: bool = False) -> Iterator[None]:
    """Meanwhile, no process removes a blob that was named when this began, or has been since.

    `lazily` relies on the readers' grace at first, and so writes nothing unless the work proves long.
    """
    key, ended = _PIN + uuid.uuid4().hex, threading.Event()

    def hold() -> None:
        written = not lazily
        while not ended.wait(_pin_interval()):
            with suppress(Unavailable):
                _pin(database, key)
                written = True
        if written:
            with suppress(Unavailable), database.writing() as tx:
                forget(tx, key)

    if not lazily:
        _pin(database, key)
    holder = threading.Thread(target=hold, name="pin", daemon=True)
    holder.start()
    try:
        yield
    finally:
        ended.set()
        if not lazily:  # a reader may be in a transaction, for which the holder would have to wait
            holder.join()


def condemn(tx: Connection) -> list[str]:
    """The blobs that are due. From here on nothing can `keep` them."""
    pins = garbage.alias()
    is_pinned = sql.exists().where(pins.c.key.startswith(_PIN), pins.c.due_at >= time.time())
    unsettled = sql.or_(jobs.c.finished_at.is_(None), jobs.c.finished_at > time.time() - RETIRED_SECONDS)
    active = sql.exists().where(jobs.c.id == garbage.c.job_id, unsettled)
    due = sql.or_(garbage.c.due_at < time.time(), garbage.c.job_id.is_not(None))
    condemning = garbage.update().where(due, ~active, ~is_pinned).values(due_at=_CONDEMNED)
    return list(tx.scalars(condemning.returning(garbage.c.key)))


def forget(tx: Connection, key: str) -> None:
    tx.execute(garbage.delete().where(garbage.c.key == key))
