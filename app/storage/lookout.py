"""Asks for revisions from the event loop, where a hand-off to a thread would cost more than the question.

It never waits long: where it has no answer at once, it says so, and the caller goes by a thread.
"""

import select
import sqlite3
import time
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import pq

from app.storage.database import Database
from app.storage.drivers import KEYS_REVISION

_COLLECTION = f"SELECT ({KEYS_REVISION}), revision, id FROM collections WHERE name = ?"

_PATIENCE_MS = 1  # for an answer
_SLOW_SECONDS = 5e-4  # to wait longer is dearer than a thread
_REST_SECONDS = 0.02  # after a slow answer, so that a distant database takes little of the loop's time
_DEAD_SECONDS = 5.0  # without an answer, after which the connection is given up

Row = tuple[Any, ...]  # the keys' revision; and if a collection was named, its revision and id


class Lookout:
    """On SQLite, which answers in a few microseconds."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cursor: Any = None
        self._rows: list[Row] = []

    def connect(self) -> None:
        """Unless it is connected. This may block, so it is the one method for another thread."""
        if self._cursor is None:
            self._cursor = self._open()

    def _open(self) -> Any:
        return self._database.bare_cursor()

    def ask(self, name: str | None = None) -> bool:
        """Ask for the keys' revision, and for that of a collection if one is named. False if no answer will come."""
        if self._cursor is None:
            return False
        try:
            asked = self._cursor.execute(KEYS_REVISION) if name is None else self._cursor.execute(_COLLECTION, (name,))
            self._rows = asked.fetchall()
        except sqlite3.Error:
            self.close()
            return False
        return True

    def answer(self) -> Row | None:
        """To the last question. None if it is late, or if there is no such collection."""
        return self._rows[0] if self._rows else None

    def close(self) -> None:
        if (cursor := self._cursor) is not None:
            self._cursor = None
            cursor.connection.close()


class _PostgresLookout(Lookout):
    """The server works on the question while the caller does its own work."""

    _asked_at: float | None = None  # while an answer is owed
    _rest_until = 0.0

    def _open(self) -> Any:
        cursor = super()._open()
        self._server: Any = cursor.connection.pgconn
        for name, text in ((b"keys", KEYS_REVISION), (b"collection", _COLLECTION)):
            self._server.prepare(name, text.replace("?", "$1").encode())  # a failure shows when it is used
        self._readable, self._asked_at = select.poll(), None
        self._readable.register(self._server.socket, select.POLLIN)
        return cursor

    def ask(self, name: str | None = None) -> bool:
        if self._cursor is None or (now := time.monotonic()) < self._rest_until:
            return False
        with suppress(psycopg.Error):
            if self._asked_at is not None and self._result(0) is None and now < self._asked_at + _DEAD_SECONDS:
                return False
            if self._asked_at is None:  # so that no late answer is taken for this one's
                self._server.send_query_prepared(*((b"keys", []) if name is None else (b"collection", [name.encode()])))
                self._asked_at = now
                return True
        self.close()
        return False

    def _result(self, milliseconds: int) -> Any:
        """None unless the whole answer has come."""
        if self._readable.poll(milliseconds):
            self._server.consume_input()
        while not self._server.is_busy():
            if (result := self._server.get_result()) is None:
                self._asked_at = None
                return self._last
            if result.status != pq.ExecStatus.TUPLES_OK:
                raise psycopg.OperationalError
            self._last: Any = result
        return None

    def answer(self) -> Row | None:
        started = time.monotonic()
        try:
            result = self._result(_PATIENCE_MS)
        except psycopg.Error:
            self.close()
            return None
        if (now := time.monotonic()) - started > _SLOW_SECONDS:
            self._rest_until = now + _REST_SECONDS
        if result is None or not result.ntuples:
            return None
        if result.nfields == 1:
            return (int(result.get_value(0, 0)),)
        return int(result.get_value(0, 0)), int(result.get_value(0, 1)), result.get_value(0, 2).decode()


def lookout_on(database: Database) -> Lookout:
    return Lookout(database) if database.embedded else _PostgresLookout(database)
