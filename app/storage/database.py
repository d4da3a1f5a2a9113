"""Connections and transactions. Everything that differs between SQLite and Postgres is here."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from importlib import resources
from typing import Any

import filelock
import sqlalchemy as sql
from sqlalchemy import Connection
from sqlalchemy.exc import InterfaceError, OperationalError

from app.config import Config
from app.errors import Invalid, Unavailable
from app.storage.tables import collections

_WAIT = 30  # seconds, for a lock or a connection
_PROBES = 8  # connections to Postgres, beside the pool's

logger = logging.getLogger("wavekin.storage")


def _unavailable(error: Exception) -> Unavailable:
    """The cause can name hosts and users, so only the log has it."""
    cause = getattr(error, "orig", error)
    logger.warning("The database failed: %s", cause)
    message = f"The database did not answer ({type(cause).__name__}). The server's log has the cause. Try again."
    return Unavailable("database_unavailable", message)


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
        self._idle_probes: deque[Any] = deque()
        self._probing = nullcontext() if self.embedded else threading.Semaphore(_PROBES)
        if self.embedded:
            options = {"timeout": _WAIT, "isolation_level": None, "check_same_thread": False}
            self._engine = sql.create_engine(url, connect_args=options, max_overflow=-1)
            sql.event.listen(
                self._engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=FULL")
            )
            self._writer = threading.Lock()
            self._writer_file = filelock.FileLock(f"{url.database}.lock", timeout=_WAIT, poll_interval=0.002)
        else:
            options = {"connect_timeout": 10}
            self._engine = sql.create_engine(
                url, connect_args=options, pool_size=8, max_overflow=16, pool_pre_ping=True
            )
        probe = sql.select(collections.c.id, collections.c.revision).where(collections.c.name == sql.bindparam("name"))
        self._probe_sql = str(probe.compile(self._engine))

    @contextmanager
    def _transaction(
        self, sqlite_begin: str, isolation: str, guard: AbstractContextManager[Any]
    ) -> Iterator[Connection]:
        try:
            with guard, self._engine.connect() as connection:
                if self.embedded:
                    connection.exec_driver_sql(sqlite_begin)
                else:
                    connection.execution_options(isolation_level=isolation)
                yield connection
                connection.commit()
        except (OperationalError, InterfaceError, sql.exc.TimeoutError, filelock.Timeout) as error:
            raise _unavailable(error) from error

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment."""
        return self._transaction("BEGIN", "REPEATABLE READ", nullcontext())

    def writing(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN IMMEDIATE", "READ COMMITTED", self._sole_writer())

    @contextmanager
    def _sole_writer(self) -> Iterator[None]:
        """SQLite before 3.51.3 can corrupt a WAL when one connection commits while another checkpoints.

        A checkpoint runs inside a commit, after SQLite has let go of its own lock, so this one is held around both.
        """
        with ExitStack() as locks:
            if self.embedded:
                locks.enter_context(self._writer)
                locks.enter_context(self._writer_file)
            yield

    def revision_of(self, name: str) -> tuple[str, int] | None:
        """A collection's id and revision. Every request asks, so bare driver connections are kept for it."""
        with self._probing:
            try:
                return self._probe(self._idle_probes.pop(), name)
            except (IndexError, self._engine.dialect.loaded_dbapi.Error):  # none is idle, or the server has restarted
                try:
                    return self._probe(self.bare_cursor(), name)
                except (self._engine.dialect.loaded_dbapi.Error, sql.exc.TimeoutError) as error:
                    raise _unavailable(error) from error

    def _probe(self, cursor: Any, name: str) -> tuple[str, int] | None:
        try:
            rows = cursor.execute(self._probe_sql, (name,) if self.embedded else {"name": name}).fetchall()
        except BaseException:
            cursor.connection.close()
            raise
        self._idle_probes.append(cursor)
        return rows[0] if rows else None

    def bare_cursor(self) -> Any:
        pooled = self._engine.raw_connection()
        connection: Any = pooled.driver_connection
        pooled.detach()
        if not self.embedded:
            connection.autocommit = True
        return connection.cursor()

    def migrate(self) -> None:
        from alembic import command, config, util  # slow, and needed once

        if self.embedded:
            with self._sole_writer(), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.writing() as connection:
            take_turns(connection, "wavekin migration")
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(resources.files("migrations")).replace("%", "%%"))
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                message = f"The database belongs to a newer Wavekin, or to another program ({error})."
                raise Unavailable("newer_format", message) from error

    def close(self) -> None:
        while self._idle_probes:
            self._idle_probes.pop().connection.close()
        self._engine.dispose()
