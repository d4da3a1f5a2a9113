"""No wait for a database, a blob store or a lock is endless, and waits in a queue do not add up."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from app.errors import Unavailable

SECONDS = 10.0  # for a lock, or for a server that says nothing
_REST_SECONDS = 1.0  # for which a tripped breaker refuses callers


class Outage(Unavailable):
    """A fault that says nothing of the work that met it, and that passes without a change to the data."""


def be_patient() -> None:
    """For a process on which no request waits, before it opens the store. Its statements and transfers may be large."""
    global SECONDS
    SECONDS = 120.0


def busy() -> Outage:
    return Outage("store_busy", "Another write has held the store for too long. Try again.")


@contextmanager
def turn(lock: "threading.Lock | threading.Semaphore", seconds: float | None = None) -> Iterator[None]:
    if not lock.acquire(timeout=seconds or SECONDS):
        raise busy()
    try:
        yield
    finally:
        lock.release()


class Breaker:
    """After a server has kept one caller waiting in vain, all who queued behind that one fail at once."""

    def __init__(self, code: str, server: str) -> None:
        self._code, self._server, self._until = code, server, 0.0

    def check(self) -> None:
        if time.monotonic() < self._until:
            raise Outage(self._code, f"{self._server} does not answer. Try again.")

    def trip(self) -> None:
        self._until = time.monotonic() + _REST_SECONDS
