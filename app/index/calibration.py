"""How much effort a recall takes, measured on stored series that stand in for queries.

A stored series is an easier query than a real one: windows that overlap it, or lie next to it in a recording, are
neighbours that are easy to find. So those, and the series itself, are taken out of both the search and the truth.
"""

from typing import Any

import numpy as np

from app.index.index import Index, plain_request
from app.index.search import Plan
from app.index.tree import LEAF_SIZE
from app.kernels.frame import narrowed
from app.kernels.jit import Array
from app.kernels.rows import Rows

KS = (1, 10, 100)
_QUERIES = 1000
_SUSPECTS = 32  # nearest neighbours that are checked for overlap


def overlapping(window: Array, others: Array) -> Array:
    """Which of the others are the window shifted by under three quarters of its length, up to a level and a scale."""
    n = len(window)
    if n < 32:
        return np.zeros(len(others), np.bool_)
    lags = np.arange(-(3 * n // 4), 3 * n // 4 + 1)
    sizes, starts = n - np.abs(lags), np.maximum(lags, 0)

    def moments(series: Array, firsts: Array) -> tuple[Array, Array]:
        sums, squares = (np.cumsum(np.pad(powers, [(0, 0), (1, 0)]), axis=1) for powers in (series, series**2))
        total = sums[:, firsts + sizes] - sums[:, firsts]
        return total, squares[:, firsts + sizes] - squares[:, firsts] - total**2 / sizes

    (own_sum, own_spread), (sums, spreads) = moments(window[None], starts), moments(others, starts[::-1])
    products = np.fft.irfft(np.fft.rfft(window, 2 * n) * np.fft.rfft(others, 2 * n).conj())[:, lags]
    covariances = products - own_sum * sums / sizes
    return ((covariances**2 > 0.99999 * own_spread * spreads) & (covariances > 0)).any(axis=1)  # type: ignore[no-any-return]


class Rehearsal:
    """Stand-in queries, with their true neighbours."""

    def __init__(self, index: Index, rows: Rows) -> None:
        self._rows, members = rows, np.sort(index.layout.codes.rows)
        count = min(len(members), _QUERIES, max(25, (1 << 21) // rows.shape.width))
        ranks = np.random.default_rng(0).permutation(len(members))[:count]
        asked, reach = members[ranks], min(32, len(members) // 10_000)
        live = np.zeros((1, len(rows.places)), np.bool_)
        live[0, members] = True
        suspects = index.nearest(rows, plain_request(rows.places[asked], live), index.rough_plan(_SUSPECTS), _SUSPECTS)[
            0
        ].rows
        for row, near in zip(asked, suspects, strict=True):
            series = narrowed(rows.shape, index.layout.book.frame, rows.places[np.append(row, near)])[0]
            series = series[:, : rows.shape.length].astype(np.float64)
            near[~overlapping(series[0], series[1:])] = -1
        beside = members[np.clip(ranks[:, None] + np.arange(-reach, reach + 1), 0, len(members) - 1)]
        barred = np.concatenate([beside, suspects], axis=1)
        positions = np.append(index.layout.positions, -1).astype(np.int64)
        self._request = plain_request(rows.places[asked], live)._replace(barred=positions[barred])
        self.truth = self.distances(index, index.exact_plan(KS[-1]), KS[-1])[0]

    def __len__(self) -> int:
        return len(self._request.places)

    def distances(self, index: Index, plan: Plan, k: int, count: int | None = None) -> tuple[Array, float]:
        """The distances that a plan finds for the first `count` queries, and how many series it examines for one."""
        request = self._request.part(slice(count))
        best = index.nearest(self._rows, request, plan, k)[0]
        return best.distances, float(best.examined.mean())

    def recall(self, index: Index, plan: Plan, k: int) -> tuple[float, float]:
        count = len(self) if k <= 10 else min(len(self), 200)
        found, examined = self.distances(index, plan, k, count)
        return float((found <= self.truth[:count, k - 1 : k]).mean()), examined


def curve(index: Index, rehearsal: Rehearsal, k: int) -> list[dict[str, Any]]:
    """Recall at rising effort, until it is all but 1 or an exact search would be as fast."""
    points: list[dict[str, Any]] = []
    series = len(index.layout.codes.rows)
    effort, most = (max(k, 4), min(4096, series / 50)) if index.has_graph else (max(4 * k, LEAF_SIZE), series / 8)
    while effort <= most and (not points or points[-1]["recall"] < 0.997):
        recall, examined = rehearsal.recall(index, index.plan_of(effort), k)
        points.append({"effort": effort, "examined": round(examined), "recall": round(recall, 4)})
        effort = effort * 3 // 2
    return points
