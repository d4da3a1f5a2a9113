"""Numbers that the API processes of one server share: a table in memory, in which each writes only its own row.

To count a request takes three additions and no lock, since only the event loop counts.
"""

import mmap
import os
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array

STATUSES = (200, 201, 202, 204, 304, 307, 400, 401, 403, 404, 405, 409, 413, 422, 499, 500, 503, 504, 0)  # 0: others
BUCKETS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
FIGURES = ("stopping", "memory", "held", "evictions", "requests", "slow", "waiting")

_PLACES = {status: place for place, status in enumerate(STATUSES)}
_OTHER, _FIRST_BUCKET = _PLACES[0], len(STATUSES)
_SECONDS = _FIRST_BUCKET + len(BUCKETS) + 1
_ROUTE = _SECONDS + 1  # cells of a route: its statuses, its buckets, and its sum of seconds


class Seat(NamedTuple):
    """A process's place among those of its server. One that starts again has the same, and counts on."""

    number: int = 0
    of: int = 1
    descriptor: int = -1  # of the file that they share


class Totals(NamedTuple):
    """The counts of all processes, with a row for each route."""

    statuses: Array
    buckets: Array
    seconds: Array


class Board:
    def __init__(self, routes: int, seat: Seat) -> None:
        width = routes * _ROUTE + len(FIGURES)
        if seat.descriptor >= 0:
            os.ftruncate(seat.descriptor, 8 * width * seat.of)
        memory = mmap.mmap(seat.descriptor, 8 * width * seat.of)
        self._table = np.frombuffer(memory).reshape(seat.of, width)
        self._own = memoryview(memory).cast("d")[seat.number * width :][:width]

    def count(self, route: int, status: int, seconds: float) -> None:
        cells, first = self._own, route * _ROUTE
        cells[first + _PLACES.get(status, _OTHER)] += 1
        cells[first + _FIRST_BUCKET + bisect_left(BUCKETS, seconds)] += 1
        cells[first + _SECONDS] += seconds

    def post(self, **figures: float) -> None:
        """Set some of this process's `FIGURES`."""
        for name, value in figures.items():
            self._own[FIGURES.index(name) - len(FIGURES)] = value

    def figure(self, name: str) -> list[float]:
        """What each process has posted under this name."""
        return self._table[:, FIGURES.index(name) - len(FIGURES)].tolist()  # type: ignore[no-any-return]

    def totals(self) -> Totals:
        routes = self._table[:, : -len(FIGURES)].sum(axis=0).reshape(-1, _ROUTE)
        return Totals(routes[:, :_FIRST_BUCKET], routes[:, _FIRST_BUCKET:_SECONDS], routes[:, _SECONDS])
