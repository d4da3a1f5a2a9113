"""The rows that a measure searches, with what measures work out once for each row."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from app.kernels import pool
from app.kernels.best import Best, merge
from app.kernels.frame import Frame, fit_frame, narrowed
from app.kernels.jit import Array
from app.kernels.memory import Growing
from app.kernels.rows import Rows, Shape

Derive = Callable[[Array], tuple[Array, ...]]  # from `Rows.places` to arrays with one row for each

_ON_DEMAND = 4  # how many caches, besides the pinned ones, a collection keeps


class RowCache:
    """Arrays derived row by row. Rows are only ever appended, so each is derived once."""

    def __init__(self, derive: Derive, known: tuple[Array, ...] = ()) -> None:
        self._derive = derive
        self._lock = threading.Lock()
        self._columns: list[Growing] = []
        if known:
            self._append(known)

    def _append(self, arrays: tuple[Array, ...], room: int = 0) -> None:
        self._columns = self._columns or [Growing(array.dtype, array.shape[1:]) for array in arrays]
        for column, array in zip(self._columns, arrays, strict=True):
            column.reserve(room)
            column.extend(array)

    def covering(self, rows: Rows) -> list[Array]:
        with self._lock:
            done, count = len(self._columns[0]) if self._columns else 0, len(rows.places)
            step = max(16, (1 << 24) // rows.shape.width)
            for start in range(done, count, step):
                self._append(self._derive(rows.places[start : start + step]), count - start)
            return [column.array for column in self._columns]


class Caches:
    """A collection's row caches. Those that hold stored data are pinned; of the rest, the last few used are kept."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pinned: dict[str, tuple[Hashable, RowCache]] = {}
        self._recent: OrderedDict[Hashable, RowCache] = OrderedDict()
        self.frame: Frame | None = None

    def pin(self, role: str, key: Hashable, cache: RowCache) -> None:
        with self._lock:
            self._pinned[role] = key, cache
            self._recent.pop(key, None)

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._recent.pop(key, None)

    def get(self, key: Hashable, derive: Derive) -> RowCache:
        with self._lock:
            for pinned_key, cache in self._pinned.values():
                if pinned_key == key:
                    return cache
            cache = self._recent.setdefault(key, RowCache(derive))
            self._recent.move_to_end(key)
            if len(self._recent) > _ON_DEMAND:
                self._recent.popitem(last=False)
            return cache

    def frame_for(self, rows: Rows) -> Frame:
        with self._lock:
            self.frame = self.frame or fit_frame(rows.shape, rows.places)
            return self.frame


class Dense(NamedTuple):
    """Every row, prepared and in float32, for bounds."""

    frame: Frame
    values: Array  # float32 (rows, width)
    peaks: Array  # float32: each row's greatest magnitude, which bounds its rounding error


@dataclass(frozen=True)
class Corpus:
    rows: Rows
    caches: Caches = field(default_factory=Caches)

    def __len__(self) -> int:
        return len(self.rows.places)

    @property
    def shape(self) -> Shape:
        return self.rows.shape

    def derived(self, key: Hashable, derive: Derive) -> list[Array]:
        return self.caches.get(key, derive).covering(self.rows)

    def pin(self, role: str, key: Hashable, derive: Derive, rows: Array, stored: Array) -> None:
        """Start a cache from what was stored for some rows, among which -1 is one that is gone."""
        known = np.zeros(rows.max(initial=-1) + 2, np.bool_)
        values = np.empty((len(known), *stored.shape[1:]), stored.dtype)
        known[rows], values[rows] = True, stored
        if len(missing := np.flatnonzero(~known[:-1])):
            values[missing] = derive(self.rows.places[missing])[0]
        self.caches.pin(role, key, RowCache(derive, (values[:-1],)))

    def dense(self) -> Dense:
        shape, frame = self.shape, self.caches.frame_for(self.rows)
        return Dense(frame, *self.derived("dense", lambda places: narrowed(shape, frame, places)))

    def subset(self, rows: Array) -> "Corpus":
        """These rows alone, numbered from 0."""
        starts, sizes = self.rows.id_offsets[rows], self.rows.id_offsets[rows + 1] - self.rows.id_offsets[rows]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        id_bytes = self.rows.id_bytes[np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])]
        return Corpus(Rows(self.shape, self.rows.places[rows], id_bytes, offsets))


class Queries(NamedTuple):
    places: Array  # as in `Rows`; the caller keeps the values alive
    allowed: Array  # bool (1 or queries, rows): the rows that may be answers
    seeds: Array  # int64 (queries, any): likely neighbours, to look at first; -1 for none

    def part(self, queries: slice) -> "Queries":
        allowed = self.allowed if len(self.allowed) == 1 else self.allowed[queries]
        return Queries(self.places[queries], allowed, self.seeds[queries])


def unseeded(places: Array, allowed: Array) -> Queries:
    return Queries(places, allowed, np.empty((len(places), 0), np.int64))


Scan = Callable[[Queries, int, int, Best], None]  # searches the rows from a start to a stop

_WORTH_A_THREAD = 3e7  # cells


def scan_on_all_cores(scan: Scan, rows: Rows, queries: Queries, best: Best, cells: float) -> None:
    """Share a scan out by queries or, if they are too few, by rows. `cells` is the cost of one pair."""
    count, asked = len(rows.places), len(queries.places)
    if pool.threads() == 1 or cells * count * asked < _WORTH_A_THREAD:
        scan(queries, 0, count, best)
    elif asked >= pool.threads() or count < 256:
        pool.spread(lambda part: scan(queries.part(part), 0, count, best.part(part)), asked, pool.share(asked, 256))
    else:
        shares: list[Best] = []

        def scan_share(part: slice) -> None:
            shares.append(share := best.fork())
            scan(queries, part.start, part.stop, share)

        pool.spread(scan_share, count, -(-count // pool.threads()))
        for share in shares:
            merge(rows, best, share)
