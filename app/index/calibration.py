"""How much effort a recall takes, measured on stored series that stand in for queries.

A stored series is not like a real query: the graph was shaped around it, and windows that overlap it or lie next to it
in a recording are neighbours that are easy to find. So runs of series are held out of the index and its graph. The
queries come from the middle of those runs, and any window elsewhere that overlaps a query is barred from its search.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from app.index.index import Index, plain_request
from app.index.search import Plan
from app.kernels.frame import narrowed
from app.kernels.jit import Array
from app.kernels.rows import Rows

KS = (1, 10, 100)
_QUERIES, _RUNS, _LONGEST_RUN = 2000, 1000, 40
_HELD_OUT = 0.05  # of the series
_SUSPECTS = 32  # nearest neighbours that are checked for overlap
_GROWTH, _GAIN = 1.4, 0.03  # in series examined, and in recall, from one point of a curve to the next
_WORK = 6_000_000  # series examined for one point. Costly plans miss little, so fewer queries measure them as well
_ENOUGH = 0.997  # a recall at which a curve ends


class Point(NamedTuple):
    plan: Plan
    recall: float
    examined: float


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


def _runs(count: int) -> Array:
    """Ranks among `count` series: a row for each run, which starts anywhere in its own stretch of them."""
    runs = max(1, min(_RUNS, int(count * _HELD_OUT)))
    length = max(1 + (runs == _RUNS), min(_LONGEST_RUN, int(count * _HELD_OUT / runs)))
    starts = np.arange(runs) * count // runs + np.random.default_rng(0).integers(count // runs - length + 1, size=runs)
    return starts[:, None] + np.arange(length)


class Rehearsal:
    """Stand-in queries, with their true neighbours. Its searches take an index that is `without` the `held` series."""

    def __init__(self, index: Index, rows: Rows) -> None:
        self._rows, members = rows, np.sort(index.layout.codes.rows)
        runs = members[_runs(len(members))]
        self.held: Array = index.layout.positions[runs.ravel()]
        middles = runs[:, np.unique([2 * runs.shape[1] // 5, 3 * runs.shape[1] // 5])].ravel()
        count = min(_QUERIES, max(100, (1 << 22) // rows.shape.width))
        asked = np.random.default_rng(0).permutation(middles)[:count]
        live = np.zeros((1, len(rows.places)), np.bool_)
        live[0, members], live[0, runs] = True, False
        index, request = index.without(self.held), plain_request(rows.places[asked], live)
        suspects = index.nearest(rows, request, index.rough_plan(_SUSPECTS), _SUSPECTS)[0].rows
        for row, near in zip(asked, suspects, strict=True):
            series = narrowed(rows.shape, index.layout.book.frame, rows.places[np.append(row, near)])[0]
            series = series[:, : rows.shape.length].astype(np.float64)
            near[~overlapping(series[0], series[1:])] = -1
        self._request = request._replace(barred=np.append(index.layout.positions, -1).astype(np.int64)[suspects])
        self._asked, self._truth = asked, {}
        for k in KS:
            some = self._request.part(slice(None if k <= 10 else max(100, len(asked) // 5)))
            self._truth[k] = index.nearest(rows, some, index.exact_plan(k), k)[0].distances[:, -1:]

    def __len__(self) -> int:
        return len(self._request.places)

    def looseness(self, index: Index) -> float:
        """See `Index.loose`. The codes of held-out series stand in for the queries'."""
        layout, sample = index.layout, slice(None, None, 1 + len(index.layout.codes.rows) // 2000)
        asked = layout.codes.bodies[layout.positions[self._asked[:100]]] * layout.book.steps
        reaches = self._truth[10][:100] * layout.book.frame.scale + layout.codes.body_error
        return float((cdist(asked, layout.codes.bodies[sample] * layout.book.steps) <= reaches).mean())

    def measure(self, index: Index, plan: Plan, k: int) -> Point:
        truth = self._truth[k][: max(400, _WORK // (4 * plan.breadth + plan.budget // 16))]
        best, proved = index.nearest(self._rows, self._request.part(slice(len(truth))), plan, k)
        # A query that found too few series and fell back on an exact search says nothing of the plan's effort.
        examined = best.examined if proved.all() else best.examined[~proved]
        return Point(plan, float((best.distances <= truth).mean()), float(examined.mean()))


def _by_leaves(index: Index, rehearsal: Rehearsal, k: int) -> list[Point]:
    points: list[Point] = []
    budget = max(4 * k, 64)
    while budget <= len(index.layout.codes.rows) / 8 and (not points or points[-1].recall < _ENOUGH):
        points.append(rehearsal.measure(index, Plan(0, budget, exact=False), k))
        budget = round(budget * _GROWTH)
    return points


def _by_walks(index: Index, rehearsal: Rehearsal, k: int) -> list[Point]:
    """How much a step of slack costs depends on the data, so each is sized by the last. The beam follows the cost."""
    step, most = 0.3, min(16384, len(index.layout.codes.rows) / 12)
    points = [rehearsal.measure(index, Plan(2 * k + 12, 0, exact=False, slack=0.3), k)]
    while (last := points[-1]).recall < _ENOUGH and last.plan.breadth < most and last.plan.slack < 100:
        breadth = max(last.plan.breadth, round(min(last.examined / 4, 1.5 * last.plan.breadth)))
        point = rehearsal.measure(index, Plan(breadth, 0, exact=False, slack=last.plan.slack * math.exp(step)), k)
        gain = (point.recall - last.recall) / (_GAIN if point.recall > 0.6 else 1)
        growth = max(math.log(point.examined / last.examined, _GROWTH), gain)
        if growth < 1.7 or step < 0.002:
            points.append(point)
        step = min(0.3, step / max(growth, 0.6))
    return points


def curve(index: Index, rehearsal: Rehearsal, k: int) -> list[Point]:
    """Recall at rising effort, until it is all but 1 or an exact search would be as fast."""
    return (_by_walks if index.has_graph else _by_leaves)(index, rehearsal, k)
