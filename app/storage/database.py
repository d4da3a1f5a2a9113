"""Connections and transactions, on SQLite or on Postgres."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import resources
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sql
from sqlalchemy import Connection

from app.config import Config
from app.errors import Invalid, Unavailable, disk_full
from app.storage import waiting
from app.storage.drivers import Append, Postgres, Sqlite
from app.storage.tables import collections
from app.storage.waiting import Breaker, Outage

_BARE = 8  # connections to Postgres, beside the pool's

T = TypeVar("T")

logger = logging.getLogger("wavekin.storage")


def _is_a_fault(error: sql.exc.SQLAlchemyError) -> bool:
    """Of the database, and not of a statement. SQLite reports a damaged file by the base class."""
    faults = sql.exc.OperationalError, sql.exc.InterfaceError, sql.exc.InternalError, sql.exc.TimeoutError
    return isinstance(error, faults) or type(error) is sql.exc.DatabaseError


def _unavailable(error: Exception) -> Unavailable:
    """The cause can name hosts and users, so only the log has it."""
    cause = getattr(error, "orig", error)
    logger.warning("The database failed: %s", cause)
    if isinstance(cause, psycopg.errors.DiskFull) or getattr(cause, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
        return disk_full()
    if isinstance(cause, psycopg.errors.LockNotAvailable):
        return waiting.busy()
    message = f"The database did not answer ({type(cause).__name__}). The server's log has the cause. Try again."
    return Outage("database_unavailable", message)


def _url_of(config: Config) -> sql.URL:
    if config.database_url is None:
        return sql.URL.create("sqlite", database=str(config.data_dir / "wavekin.db"))
    with suppress(sql.exc.ArgumentError, ValueError):
        url = sql.make_url(config.database_url)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    raise Invalid("bad_setting", "WAVEKIN_DATABASE_URL must be postgresql://user:password@host/name, or unset.")


def take_turns(tx: Connection, what: str) -> None:
    """Wait for other writing transactions that have named the same thing. On SQLite they run in turn anyway."""
    if tx.dialect.name == "postgresql":
        tx.execute(sql.select(sql.func.pg_advisory_xact_lock(sql.func.hashtextextended(what, 0))))


class Database:
    def __init__(self, config: Config) -> None:
        config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        url = _url_of(config)
        self.embedded = url.get_backend_name() == "sqlite"
        self._breaker = Breaker("database_unavailable", "The database")
        self._driver = Sqlite(url) if self.embedded else Postgres(url, self._breaker)
        self._engine = self._driver.engine
        self._idle: deque[Any] = deque()  # cursors of bare driver connections, for the statements of every request
        self._bare_turns = threading.Semaphore(_BARE)
        probe = sql.select(collections.c.id, collections.c.revision).where(collections.c.name == sql.bindparam("name"))
        self._probe_sql = str(probe.compile(self._engine))

    @contextmanager
    def _transaction(self, *, writing: bool, patient: bool) -> Iterator[Connection]:
        self._breaker.check()
        try:
            with self._driver.sole_writer(patient) if writing else nullcontext(), self._engine.connect() as connection:
                self._driver.begin(connection, writing=writing, patient=patient)
                yield connection
                connection.commit()
        except sql.exc.SQLAlchemyError as error:
            if _is_a_fault(error):
                raise _unavailable(error) from error
            raise

    def reading(self, *, patient: bool = False) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment. Only a `patient` one waits long for a lock or a statement."""
        return self._transaction(writing=False, patient=patient)

    def writing(self, *, patient: bool = False) -> AbstractContextManager[Connection]:
        return self._transaction(writing=True, patient=patient)

    def revision_of(self, name: str) -> tuple[str, int] | None:
        """A collection's id and revision."""
        rows = self._bare(self._probe, name, repeatable=True)
        return rows[0] if rows else None

    def _probe(self, cursor: Any, name: str) -> list[tuple[str, int]]:
        return cursor.execute(self._probe_sql, (name,) if self.embedded else {"name": name}).fetchall()  # type: ignore[no-any-return]

    def append_if_unchanged(self, values: Append) -> bool:
        """A whole transaction, for `log.append_if_unchanged`."""
        return self._bare(self._driver.append, values, repeatable=False)

    def _bare(self, run: Callable[[Any, Any], T], argument: object, *, repeatable: bool) -> T:
        """Run on a driver's cursor, past SQLAlchemy. What is `repeatable` is tried again if an idle one proves dead."""
        try:
            if self.embedded:
                return self._on_a_cursor(run, argument, repeatable)
            with waiting.turn(self._bare_turns):
                self._breaker.check()
                return self._on_a_cursor(run, argument, repeatable)
        except (self._driver.error, sql.exc.TimeoutError) as error:
            raise _unavailable(error) from error

    def _on_a_cursor(self, run: Callable[[Any, Any], T], argument: object, repeatable: bool) -> T:
        try:
            cursor = self._idle.pop()
        except IndexError:
            cursor, repeatable = self.bare_cursor(), False
        try:
            result = run(cursor, argument)
        except BaseException as error:
            cursor.connection.close()
            if not isinstance(error, self._driver.error):
                raise
            self._close_idle()  # the server may have restarted, and then they are all dead
            if not repeatable:
                raise
            self._breaker.check()
            return self._on_a_cursor(run, argument, False)
        self._idle.append(cursor)
        return result

    def bare_cursor(self) -> Any:
        """Of a driver connection that commits each statement by itself, and that the caller closes."""
        pooled = self._engine.raw_connection()
        connection: Any = pooled.driver_connection
        pooled.detach()
        return connection.cursor()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    def migrate(self) -> None:
        from alembic import command, config, util  # slow, and needed once

        if self.embedded:
            with self._driver.sole_writer(patient=True), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.writing(patient=True) as connection:
            take_turns(connection, "wavekin migration")
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(resources.files("migrations")).replace("%", "%%"))
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                message = f"The database belongs to a newer Wavekin, or to another program ({error})."
                raise Unavailable("newer_format", message) from error

    def close(self) -> None:
        self._close_idle()
        self._engine.dispose()
