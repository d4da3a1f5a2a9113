"""Exact k nearest neighbours under an elastic measure: likely neighbours, lower bounds, lanes, and then float64."""

import math
from typing import NamedTuple

import numpy as np

from app.kernels import shortlist
from app.kernels.best import Best, holds, offer
from app.kernels.frame import narrow
from app.kernels.jit import Array, entry, f32, inlined, kernel
from app.kernels.memory import aligned
from app.kernels.rows import PAD, Rows, Shape, prepare
from app.kernels.simd import load, lowest_bit
from app.measures import lanes
from app.measures.corpus import Corpus, Dense, Queries
from app.measures.envelope import Envelope, lower_bound, wrap
from app.measures.lanes import LANES, Pack
from app.measures.nearby import likely_neighbors
from app.measures.recurrence import MARGIN, Recurrence, Wavefront, cells_of, distance, set_query
from app.measures.sharing import scan_on_all_cores

_CHUNK = 2048  # rows whose bounds are sorted together
_WORTH_SORTING = 1000  # the radius times the width: a smaller table takes less time than its share of a sort
_ROUNDING = 2.0**-23


class _Scratch(NamedTuple):
    query: Array  # float64
    narrow: Array  # the query in float32
    likely: Array
    waiting: Array  # candidates that passed their lower bound
    wave: Wavefront
    envelope: Envelope
    pack: Pack


class _Task(NamedTuple):
    rows: Rows
    dense: Dense
    rule: Recurrence
    best: Best
    query: int
    peak: float


def _scratch(shape: Shape, k: int) -> _Scratch:
    # One allocation, cut up: for a small search, many would take longer than the search does.
    width, per_lane = shape.width, (1, 1, 1, (shape.channels + 1) * PAD, shape.length + 2)
    sizes = [width, width, width, 4 * shape.stride + 2 * PAD, *(LANES * size for size in per_lane)]
    memory, singles, at = aligned((sum(sizes),), np.float32), [], 0
    for size in sizes:
        singles.append(memory[at : at + size])
        at += size
    doubles, longs = np.zeros((3, width + 2 * MARGIN)), np.empty(k + 1 + _CHUNK + LANES, np.int64)
    return _Scratch(
        doubles[0, :width],
        singles[0],
        longs[: k + 1],
        longs[k + 1 : -LANES],
        Wavefront(doubles[1], doubles[2], np.zeros((3, shape.length + 2 * MARGIN))),
        Envelope(*singles[1:4]),
        Pack(longs[-LANES:], *singles[4:]),
    )


@inlined
def _limit(task: _Task, peak: float) -> float:
    """The distance to beat in the units of a float32 table, widened by all that rounding can add to a path's cost."""
    points = task.rows.shape.channels * task.rows.shape.length
    limit, error = task.best.distances[task.query, 0] * task.dense.frame.scale, _ROUNDING * (task.peak + peak)
    limit = limit + 4 * points * error if task.rule.msm else (limit + math.sqrt(2 * points) * error) ** 2
    return limit * (1 + (4 * points + 64) * _ROUNDING) + 1e-36  # type: ignore[no-any-return]


@inlined
def _reach(task: _Task) -> int:
    """How far from the diagonal a winning path can stray, as it pays the price on each step out and back."""
    limit = task.best.distances[task.query, 0]
    if task.rule.price == 0:
        return task.rule.radius
    return int(min(task.rule.radius, (limit if task.rule.msm else limit * limit) / (2 * task.rule.price) * (1 + 1e-9)))


@kernel
def _confirm(task: _Task, row: int, scratch: _Scratch) -> None:
    shape = task.rows.shape
    prepare(shape, task.rows.places, row, scratch.wave.stored[MARGIN:])
    # A radius of 0 sums in another order, which would part equal series by a rounding error.
    rule = Recurrence(task.rule.msm, min(task.rule.radius, _reach(task) + 1), task.rule.price)
    offer(task.rows, task.best, task.query, distance(shape, rule, scratch.query, scratch.wave), 0.0, row)


@kernel
def _sift_waiting(task: _Task, rule: Recurrence, count: int, scratch: _Scratch) -> None:
    pack, taken = scratch.pack, 0
    if count > LANES and rule.radius * len(scratch.narrow) > _WORTH_SORTING:
        shortlist.sort(scratch.waiting[:count])
    while taken < count:
        filled = 0
        while taken < count and filled < LANES:
            row, bound = shortlist.position_of(scratch.waiting[taken]), shortlist.estimate_of(scratch.waiting[taken])
            pack.rows[filled], pack.bounds[filled] = row, bound
            pack.limits[filled] = _limit(task, task.dense.peaks[row])
            filled += bound <= pack.limits[filled]
            taken += 1
        if filled == 0:
            return
        for lane in range(filled, LANES):
            pack.rows[lane], pack.bounds[lane], pack.limits[lane] = pack.rows[0], 0, -1
        task.best.examined[task.query] += filled
        if not lanes.sift(task.rows.shape, rule, task.dense.values, scratch.narrow, scratch.envelope, pack):
            continue
        passed = (load(pack.costs, 0, LANES) <= load(pack.limits, 0, LANES)) & ((1 << filled) - 1)
        while passed:  # the least first, since it lowers the limit for the others
            lane = lowest_bit(passed)
            for other in range(lane, filled):
                lane = other if passed >> other & 1 and pack.costs[other] < pack.costs[lane] else lane
            _confirm(task, pack.rows[lane], scratch)
            for other in range(filled):
                pack.limits[other] = _limit(task, task.dense.peaks[pack.rows[other]])
            passed &= (load(pack.costs, 0, LANES) <= load(pack.limits, 0, LANES)) & ~(1 << lane)


@entry
def _scan(
    rows: Rows, dense: Dense, rule: Recurrence, queries: Queries, start: int, stop: int, best: Best, scratch: _Scratch
) -> None:
    for query in range(len(queries.places)):
        _scan_one(rows, dense, rule, queries, query, (start, stop), best, scratch)


@kernel
def _scan_one(
    rows: Rows,
    dense: Dense,
    rule: Recurrence,
    queries: Queries,
    query: int,
    span: tuple[int, int],
    best: Best,
    scratch: _Scratch,
) -> None:
    shape, k, (start, stop) = rows.shape, best.rows.shape[1], span
    allowed, seeds = queries.allowed[min(query, len(queries.allowed) - 1)], queries.seeds[query]
    prepare(shape, queries.places, query, scratch.query)
    set_query(shape, scratch.query, scratch.wave.query)
    task = _Task(rows, dense, rule, best, query, narrow(shape, dense.frame, scratch.query, scratch.narrow))
    count = likely_neighbors(dense.values[:stop], scratch.narrow, allowed, seeds, start, scratch.likely)
    for row in scratch.likely[: min(count, k)]:
        _confirm(task, row, scratch)
        best.examined[query] += 1
    if count <= k and len(seeds) == 0:
        return
    price = min(rule.price * dense.frame.scale * (1.0 if rule.msm else dense.frame.scale), 1e30)
    reach = -1
    for chunk in range(start, stop, _CHUNK):
        if _reach(task) != reach:
            reach = _reach(task)
            wrap(shape, scratch.narrow, reach, scratch.envelope)
        narrowed, count, top = Recurrence(rule.msm, reach, price), 0, f32(0)
        for row in range(chunk, min(chunk + _CHUNK, stop)):
            top = max(top, dense.peaks[row])
        limit = _limit(task, top)
        for row in range(chunk, min(chunk + _CHUNK, stop)):
            if allowed[row]:
                bound = lower_bound(narrowed, scratch.envelope, dense.values[row], limit)
                if bound <= limit and not holds(best, query, row):
                    scratch.waiting[count] = shortlist.candidate(bound, row)
                    count += 1
        _sift_waiting(task, narrowed, count, scratch)


def search(corpus: Corpus, rule: Recurrence, queries: Queries, best: Best) -> None:
    dense, shape = corpus.dense(), corpus.shape
    rule = Recurrence(rule.msm, min(rule.radius, shape.length - 1), float(rule.price))

    def scan(part: Queries, start: int, stop: int, into: Best) -> None:
        _scan(corpus.rows, dense, rule, part, start, stop, into, _scratch(shape, best.rows.shape[1]))

    scan_on_all_cores(scan, corpus.rows, queries, best, cells_of(shape, rule.radius) + 4 * shape.width)
