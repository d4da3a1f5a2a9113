"""The k best rows so far, in the order that every answer has: by distance, then tie-breaker, then id.

Each query has a heap with its worst entry on top. A heap starts full of placeholders (row -1) at the greatest distance
that is wanted, so `distances[query, 0]` is always the bound to beat.
"""

from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, entry, inlined, kernel
from app.kernels.rows import Rows


class Best(NamedTuple):
    distances: Array  # float64 (queries, k)
    ties: Array  # float64 (queries, k)
    rows: Array  # int64 (queries, k)
    examined: Array  # int64 (queries,)

    def part(self, queries: slice) -> "Best":
        return Best(self.distances[queries], self.ties[queries], self.rows[queries], self.examined[queries])

    def fork(self) -> "Best":
        """A copy for another thread to go on with, and to `merge` back."""
        return Best(self.distances.copy(), self.ties.copy(), self.rows.copy(), np.zeros_like(self.examined))


def nothing_yet(queries: int, k: int, max_distance: float = np.inf) -> Best:
    best = Best(
        np.empty((queries, k)), np.empty((queries, k)), np.empty((queries, k), np.int64), np.zeros(queries, np.int64)
    )
    best.distances.fill(max_distance)
    best.ties.fill(np.inf)
    best.rows.fill(-1)
    return best


@kernel
def _id_before(rows: Rows, a: int, b: int) -> bool:
    i, j = rows.id_offsets[a], rows.id_offsets[b]
    i_end, j_end = rows.id_offsets[a + 1], rows.id_offsets[b + 1]
    while i < i_end and j < j_end and rows.id_bytes[i] == rows.id_bytes[j]:
        i, j = i + 1, j + 1
    return bool(j < j_end and (i == i_end or rows.id_bytes[i] < rows.id_bytes[j]))


@inlined
def _before(rows: Rows, best: Best, query: int, distance: float, tie: float, row: int, slot: int) -> bool:
    if distance != best.distances[query, slot]:
        return bool(distance < best.distances[query, slot])
    if tie != best.ties[query, slot] or row < 0:
        return bool(tie < best.ties[query, slot])
    return _id_before(rows, row, best.rows[query, slot])


@inlined
def _slot(best: Best, query: int, slot: int) -> tuple[float, float, int]:
    return best.distances[query, slot], best.ties[query, slot], best.rows[query, slot]


@kernel
def _replace_top(rows: Rows, best: Best, query: int, size: int, distance: float, tie: float, row: int) -> None:
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size:
            left = _slot(best, query, child)
            child += _before(rows, best, query, left[0], left[1], left[2], child + 1)
        if not _before(rows, best, query, distance, tie, row, child):
            break
        best.distances[query, slot], best.ties[query, slot], best.rows[query, slot] = _slot(best, query, child)
        slot = child
    best.distances[query, slot], best.ties[query, slot], best.rows[query, slot] = distance, tie, row


@kernel
def holds(best: Best, query: int, row: int) -> bool:
    found = False
    for slot in range(best.rows.shape[1]):
        found |= best.rows[query, slot] == row
    return found


@kernel
def offer(rows: Rows, best: Best, query: int, distance: float, tie: float, row: int) -> None:
    """Keep the row if it is among the best. The caller offers no row that the heap holds."""
    if _before(rows, best, query, distance, tie, row, 0):
        _replace_top(rows, best, query, best.rows.shape[1], distance, tie, row)


@entry
def merge(rows: Rows, best: Best, other: Best) -> None:
    """Offer to each heap of `best` what the same query's heap in `other` holds."""
    for query in range(len(best.rows)):
        best.examined[query] += other.examined[query]
        known = set(best.rows[query])  # `holds` would make this quadratic in k
        for slot in range(other.rows.shape[1]):
            distance, tie, row = _slot(other, query, slot)
            if row >= 0 and row not in known:
                offer(rows, best, query, distance, tie, row)


@entry
def rank(rows: Rows, best: Best) -> None:
    """Turn the heaps into lists, best first and placeholders last."""
    for query in range(len(best.rows)):
        for size in range(best.rows.shape[1] - 1, 0, -1):
            worst, last = _slot(best, query, 0), _slot(best, query, size)
            _replace_top(rows, best, query, size, last[0], last[1], last[2])
            best.distances[query, size], best.ties[query, size], best.rows[query, size] = worst
