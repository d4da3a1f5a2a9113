"""Connections and transactions. Everything that differs between SQLite and Postgres is here."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib import resources
from typing import Any

import filelock
import sqlalchemy as sql
from sqlalchemy import Connection
from sqlalchemy.exc import InterfaceError, OperationalError

from app.config import Config
from app.errors import Unavailable
from app.storage.tables import collections

_WAIT = 30  # seconds, for a lock or a connection
_MIGRATION_LOCK = 0x77617665


def _unavailable(error: Exception) -> Unavailable:
    cause = type(getattr(error, "orig", error)).__name__
    return Unavailable("database_unavailable", f"The database did not answer ({cause}). Try again shortly.")


class Database:
    def __init__(self, config: Config) -> None:
        config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        default = sql.URL.create("sqlite", database=str(config.data_dir / "wavekin.db"))
        url = sql.make_url(config.database_url or default)
        self.embedded = url.get_backend_name() == "sqlite"
        self._local = threading.local()
        self._probes: list[Any] = []
        if self.embedded:
            options = {"timeout": _WAIT, "isolation_level": None, "check_same_thread": False}
            self._engine = sql.create_engine(url, connect_args=options, max_overflow=-1)
            sql.event.listen(
                self._engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=FULL")
            )
            self._writer = threading.Lock()
            self._writer_file = filelock.FileLock(f"{url.database}.lock", timeout=_WAIT, poll_interval=0.002)
        else:
            url = url.set(drivername="postgresql+psycopg")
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
        """A collection's id and revision. Every request asks, so each thread keeps a driver connection for it."""
        for retry in (True, False):
            try:
                cursor = getattr(self._local, "cursor", None) or self._open_probe()
                rows = cursor.execute(self._probe_sql, (name,) if self.embedded else {"name": name}).fetchall()
            except self._engine.dialect.loaded_dbapi.Error as error:
                self._local.cursor = None
                if not retry:
                    raise _unavailable(error) from error
            else:
                break
        return rows[0] if rows else None

    def _open_probe(self) -> Any:
        pooled = self._engine.raw_connection()
        connection: Any = pooled.driver_connection
        pooled.detach()
        if not self.embedded:
            connection.autocommit = True
        self._probes.append(pooled)
        self._local.cursor = connection.cursor()
        return self._local.cursor

    def migrate(self) -> None:
        from alembic import command, config  # slow, and needed once

        if self.embedded:
            with self._sole_writer(), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.writing() as connection:
            if not self.embedded:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(resources.files("migrations")).replace("%", "%%"))
            command.upgrade(settings, "head")

    def close(self) -> None:
        for connection in self._probes:
            connection.close()
        self._engine.dispose()
