"""What differs between SQLite and Postgres."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import psycopg
import sqlalchemy as sql
from psycopg import generators
from psycopg.abc import RV, PQGen
from psycopg.pq.abc import PGresult
from sqlalchemy import Connection

from app.storage import waiting
from app.storage.waiting import Breaker

_FOR_EVER = 7 * 86400.0
_STALLED_SECONDS = 60  # after which Postgres ends a writer's transaction, so that a frozen process blocks no other
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}  # find a host that is gone

KEYS_REVISION = "SELECT coalesce(max(revision), 0) FROM keys"
# These move a collection on by one commit, if it and the keys are as they were seen. Their parameters are an `Append`.
_MOVE = "UPDATE collections SET revision = $2, version = $3, tally = $4"
_AS_SEEN = f"WHERE id = $1 AND revision = $2 - 1 AND ({KEYS_REVISION}) = $5"
_INSERT = "INSERT INTO commits (collection_id, version, base, written, size, payload, blobs)"
_COMMIT = "$1, $3, $3 - 1, $6, $7, $8, '[]'"


class Append(NamedTuple):
    collection_id: str
    revision: int
    version: int
    tally: str
    keys_revision: int
    written: int
    size: int
    payload: bytes


class Sqlite:
    error = sqlite3.Error
    _MOVING = f"{_MOVE} {_AS_SEEN}".replace("$", "?")
    _INSERTING = f"{_INSERT} VALUES ({_COMMIT})".replace("$", "?")

    def __init__(self, url: sql.URL) -> None:
        options = {"timeout": waiting.SECONDS, "isolation_level": None, "check_same_thread": False}
        self.engine = sql.create_engine(url, connect_args=options, max_overflow=-1)
        sql.event.listen(self.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=FULL"))
        self._writer, self._lock_path = threading.Lock(), f"{url.database}.lock"

    @contextmanager
    def sole_writer(self, patient: bool = False) -> Iterator[None]:
        """SQLite before 3.51.3 can corrupt a WAL when one connection commits while another checkpoints.

        A checkpoint runs inside a commit, after SQLite has let go of its own lock, so this one is held around both.
        """
        seconds = _FOR_EVER if patient else waiting.SECONDS
        deadline = time.monotonic() + seconds
        with waiting.turn(self._writer, seconds):
            descriptor = os.open(self._lock_path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                while not _try_to_lock(descriptor):
                    if time.monotonic() > deadline:
                        raise waiting.busy()
                    time.sleep(0.001)
                yield
            finally:
                os.close(descriptor)

    def begin(self, connection: Connection, *, writing: bool, patient: bool) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    def append(self, cursor: Any, values: Append) -> bool:
        with self.sole_writer():
            try:
                cursor.execute("BEGIN IMMEDIATE")
                if moved := bool(cursor.execute(self._MOVING, values[:5]).rowcount):
                    cursor.execute(self._INSERTING, values)
                cursor.execute("COMMIT")
            except BaseException:
                cursor.connection.close()  # under the lock, since that may checkpoint too
                raise
        return moved


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class _Watchful(psycopg.Connection[Any]):
    """Gives up on a server that falls silent. Neither TCP nor a timeout of the server's own notices a frozen one."""

    breaker: Breaker
    patient = has_prepared = False

    def outcome(self) -> PGresult:
        """Of the one statement that has been sent."""
        [result] = self.wait(generators.execute(self.pgconn))
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(result)
        return result  # type: ignore[no-any-return]

    def wait(self, gen: PQGen[RV], *args: Any, **options: Any) -> RV:
        return super().wait(gen if self.patient else self._watched(gen), *args, **options)

    def _watched(self, steps: PQGen[RV]) -> PQGen[RV]:
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):  # psycopg also wakes this ten times a second
                    heard = time.monotonic()
                elif time.monotonic() > heard + waiting.SECONDS:
                    self.breaker.trip()
                    self.pgconn.finish()
                    raise psycopg.OperationalError("the server fell silent")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]


class Postgres:
    error = psycopg.Error
    _APPEND = (
        f"WITH moved AS ({_MOVE} WHERE id = (SELECT id FROM collections {_AS_SEEN} FOR UPDATE SKIP LOCKED) RETURNING 1)"
        f" {_INSERT} SELECT {_COMMIT} FROM moved"
    ).encode()
    _TYPES = ("varchar", "int8", "int8", "json", "int8", "int8", "int8", "bytea")

    def __init__(self, url: sql.URL, breaker: Breaker) -> None:
        self._breaker = breaker
        self.engine = sql.create_engine(
            url, pool_size=8, max_overflow=16, pool_pre_ping=True, pool_timeout=waiting.SECONDS
        )
        sql.event.listen(self.engine, "do_connect", self._connect)
        sql.event.listen(self.engine, "checkin", self._on_return)

    @staticmethod
    def _on_return(connection: _Watchful | None, _record: object) -> None:
        if connection:
            connection.patient = False

    def _connect(self, _dialect: object, _record: object, args: Any, options: dict[str, Any]) -> _Watchful:
        self._breaker.check()
        options = {"connect_timeout": int(waiting.SECONDS), **_KEEPALIVES, **options}
        try:
            connection = _Watchful.connect(*args, autocommit=True, **options)
        except psycopg.errors.ConnectionTimeout:
            self._breaker.trip()
            raise
        connection.breaker = self._breaker
        return connection

    def sole_writer(self, patient: bool = False) -> AbstractContextManager[None]:
        return nullcontext()

    def begin(self, connection: Connection, *, writing: bool, patient: bool) -> None:
        begin = f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if writing else 'REPEATABLE READ'}"
        if writing and not patient:  # a wait for a lock must end before it passes for silence
            begin += f"; SET LOCAL lock_timeout = '{0.8 * waiting.SECONDS:g}s'"
            begin += f"; SET LOCAL idle_in_transaction_session_timeout = '{_STALLED_SECONDS}s'"
        connection.exec_driver_sql(begin)
        bare: Any = connection.connection.driver_connection
        bare.patient = patient

    def append(self, cursor: Any, values: Append) -> bool:
        """By libpq's own calls, since a cursor takes as long as the server does."""
        connection: _Watchful = cursor.connection
        if not connection.has_prepared:
            types = [psycopg.postgres.types[name].oid for name in self._TYPES]
            connection.pgconn.send_prepare(b"append", self._APPEND, types)
            connection.outcome()
            connection.has_prepared = True
        texts = [str(value).encode() for value in values[:-1]]
        connection.pgconn.send_query_prepared(b"append", [*texts, values.payload], [0] * len(texts) + [1])
        return bool(connection.outcome().command_tuples)
