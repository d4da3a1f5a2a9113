"""The rows that a measure searches, and the queries that it is asked."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from app.kernels.frame import Frame, narrowed
from app.kernels.jit import Array
from app.kernels.rows import Rows, Shape
from app.measures.caches import Caches, Derive, RowCache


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
