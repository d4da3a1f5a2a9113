"""The cheapest path through an elastic table. Two rows of costs are kept, and two bits a cell for the way back."""

import math

import numpy as np

from app.kernels.jit import Array, entry, inlined
from app.measures.recurrence import Recurrence, msm_cell, warp_cell

_DIAGONAL, _UP, _LEFT = range(3)


def band_of(length: int, rule: Recurrence) -> int:
    """The most cells in a row of the table."""
    return min(length, 2 * rule.radius + 1)


@inlined
def _cell(rule: Recurrence, stored: Array, query: Array, i: int, j: int, before: tuple[float, float, float]) -> float:
    if rule.msm:
        a, b = stored[0], query[0]
        return msm_cell(rule.price, a[i], a[max(i - 1, 0)], b[j], b[max(j - 1, 0)], *before)  # type: ignore[no-any-return]
    cost = 0.0
    for channel in range(len(stored)):
        cost += (stored[channel, i] - query[channel, j]) ** 2
    return warp_cell(rule.price, cost, *before)  # type: ignore[no-any-return]


@entry
def _trace(rule: Recurrence, stored: Array, query: Array, moves: Array, steps: Array) -> tuple[float, int]:
    """The path's cost, and where in `steps` it starts. Column j of a row of costs is kept at j + 1."""
    length = stored.shape[1]
    above, row = np.full(length + 1, np.inf), np.full(length + 1, np.inf)
    above[0] = 0.0
    for i in range(length):
        low = max(0, i - rule.radius)
        row[low] = np.inf
        for j in range(low, min(length, i + rule.radius + 1)):
            diagonal = _cell(rule, stored, query, i, j, (above[j], np.inf, np.inf))
            up = _cell(rule, stored, query, i, j, (np.inf, above[j + 1], np.inf))
            row[j + 1] = best = _cell(rule, stored, query, i, j, (above[j], above[j + 1], row[j]))
            move = _DIAGONAL if diagonal == best else _UP if up == best else _LEFT
            moves[i, (j - low) >> 2] |= move << 2 * ((j - low) & 3)
        above, row = row, above
    i, j, first = length - 1, length - 1, len(steps)
    while i >= 0:
        first -= 1
        steps[first, 0], steps[first, 1] = j, i
        column = j - max(0, i - rule.radius)
        move = moves[i, column >> 2] >> 2 * (column & 3) & 3
        i, j = i - (move != _LEFT), j - (move != _UP)
    return above[length], first


def _cheapest(rule: Recurrence, stored: Array, query: Array) -> tuple[float, Array]:
    length = stored.shape[1]
    moves, steps = np.zeros((length, -(-band_of(length, rule) // 4)), np.uint8), np.empty((2 * length, 2), np.int64)
    cost, first = _trace(rule, stored, query, moves, steps)
    return cost, steps[first:]


def align(rule: Recurrence, stored: Array, query: Array) -> tuple[float, list[Array]]:
    """The distance between two (channels, length) series, and the path that they share, or for MSM each channel's.

    A path's rows are (point of the query, point of the stored series).
    """
    rule = Recurrence(rule.msm, min(rule.radius, stored.shape[1]), float(rule.price))
    if rule.msm:
        found = [_cheapest(rule, a[None], b[None]) for a, b in zip(stored, query, strict=True)]
        return sum(cost for cost, _ in found), [path for _, path in found]
    cost, path = _cheapest(rule, stored, query)
    # As in a search, a plain Euclidean distance is safe from squares that vanish.
    return math.sqrt(cost) if rule.radius else math.dist(stored.flat, query.flat), [path]
