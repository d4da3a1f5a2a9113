"""The elastic recurrence for many candidates at once, one in each vector lane, in float32.

It only sifts: whatever it cannot rule out is measured again in float64. A cell is dead when, in every lane, its cost
and the least that the rest of the path must cost exceed the lane's limit. Dead cells at the ends of a row are left out
of the next (Herrmann and Webb's pruning), and a dead row ends the sweep.
"""

from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, f32, inlined, kernel, u64
from app.kernels.rows import PAD, Shape
from app.kernels.simd import Vec, fma, interleave, load, splat, store
from app.measures.envelope import Envelope, least_cost
from app.measures.recurrence import Recurrence, msm_cell, warp_cell

LANES = 32


class Pack(NamedTuple):
    """The candidates in the lanes. All but `rows` are float32."""

    rows: Array  # int64 (LANES)
    limits: Array  # (LANES); negative in an empty lane
    bounds: Array  # (LANES): each candidate's lower bound under the envelope
    costs: Array  # (LANES): the result; infinite where abandoned
    points: Array  # (channels + 1, PAD, LANES): the candidates' next points, and room to transpose them
    cells: Array  # (length + 2) * LANES: one row of the table, with column j at j + 1


@inlined
def laid_out_at(shape: Shape, i: int) -> int:
    """Where point i of the first channel is, if `Pack.points` holds one such block after another."""
    return (i // PAD * shape.channels * PAD + i % PAD) * LANES


@inlined
def _riffle(source: Array, target: Array) -> None:
    for i in range(0, PAD * LANES // 2, PAD):
        store(target, 2 * i, interleave(load(source, i, PAD), load(source, PAD * LANES // 2 + i, PAD)))


@kernel
def _gather(shape: Shape, values: Array, first: int, channels: int, i: int, pack: Pack) -> None:
    """Transpose the candidates' next points. Each riffle moves one bit of the lane's number to the other end."""
    spare = pack.points[channels * PAD * LANES :]
    for channel in range(channels):
        points, at = pack.points[channel * PAD * LANES :], (first + channel) * shape.stride + i
        for lane in range(LANES):
            store(spare, lane * PAD, load(values, pack.rows[lane] * values.shape[1] + at, PAD))
        _riffle(spare, points)
        for _ in range(2):
            _riffle(points, spare)
            _riffle(spare, points)


@inlined
def _cell(
    shape: Shape,
    msm: bool,
    channels: int,
    price: float,
    query: Array,
    points: Array,
    j: int,
    stored: tuple[Vec, Vec],
    around: tuple[Vec, Vec, Vec],
) -> Vec:
    b = splat(query[u64(j)], LANES)
    if msm:
        b_before = splat(query[u64(max(j - 1, 0))], LANES)
        return msm_cell(price, stored[0], stored[1], b, b_before, around[0], around[1], around[2])
    gap = stored[0] - b
    cost = gap * gap
    for channel in range(1, channels):
        gap = load(points, channel * PAD * LANES, LANES) - query[channel * shape.stride + j]
        cost = fma(gap, gap, cost)
    return warp_cell(price, cost, around[0], around[1], around[2])


@inlined
def _alive(cell: Vec, limits: Vec, ahead: Vec, way_back: float) -> bool:
    return bool(cell + max(ahead, way_back) <= limits)


@inlined
def _sweep(
    shape: Shape,
    rule: Recurrence,
    msm: bool,
    first: int,
    channels: int,
    values: Array | None,
    source: tuple[Array, Envelope],
    pack: Pack,
) -> bool:
    """Add the cost of some channels to `pack.costs`, and take theirs out of `pack.bounds`. False if all lanes died."""
    envelope, origin = source[1], first * shape.stride
    query, n, cells, price = source[0][origin:], shape.length, pack.cells, f32(rule.price)
    never = splat(f32(np.inf), LANES)
    limits, ahead = load(pack.limits, 0, LANES) - load(pack.costs, 0, LANES), load(pack.bounds, 0, LANES)
    store(cells, 0, splat(f32(0), LANES))
    store(cells, LANES, never)
    start = stop = 0  # the live columns of the row above; the cells on either side of them are infinite
    a = splat(f32(0), LANES)
    for i in range(n):
        if values is not None and i % PAD == 0:
            _gather(shape, values, first, channels, i, pack)
        points = pack.points[laid_out_at(shape, i) if values is None else i % PAD * LANES :]
        a, a_before = load(points, 0, LANES), a
        for channel in range(channels):
            at = origin + channel * shape.stride + i
            lower, upper = splat(envelope.lower[at], LANES), splat(envelope.upper[at], LANES)
            ahead -= least_cost(msm, price, load(points, channel * PAD * LANES, LANES), lower, upper)
        start, band_end = max(start, i - rule.radius), min(n, i + rule.radius + 1)
        stop = min(stop + 1, band_end)
        diagonal, left = load(cells, start * LANES, LANES), never
        for j in range(start, stop):
            up = load(cells, (j + 1) * LANES, LANES)
            left = _cell(shape, msm, channels, price, query, points, j, (a, a_before), (diagonal, up, left))
            store(cells, (j + 1) * LANES, left)
            diagonal = up
        while stop < band_end and _alive(left, limits, ahead, price * abs(i - stop + 1)):
            left = _cell(shape, msm, channels, price, query, points, stop, (a, a_before), (never, never, left))
            stop += 1
            store(cells, stop * LANES, left)
        if i % 4 == 3:  # trimming mispredicts branches, which would cost a narrow band more than it saves
            while start < stop and not _alive(
                load(cells, stop * LANES, LANES), limits, ahead, price * abs(i - stop + 1)
            ):
                stop -= 1
            if start >= stop:
                return False
            while not _alive(load(cells, (start + 1) * LANES, LANES), limits, ahead, price * abs(i - start)):
                start += 1
        store(cells, start * LANES, never)
        store(cells, (stop + 1) * LANES, never)
    if stop < n:
        return False
    store(pack.costs, 0, load(pack.costs, 0, LANES) + load(cells, n * LANES, LANES))
    store(pack.bounds, 0, ahead)
    return True


@kernel
def sift(shape: Shape, rule: Recurrence, values: Array, query: Array, envelope: Envelope, pack: Pack) -> bool:
    """Work out `pack.costs`, which are right wherever they are within their limits. False if none can be."""
    source = query, envelope
    store(pack.costs, 0, splat(f32(0), LANES))
    if rule.msm:
        for channel in range(shape.channels):  # noqa: SIM110 (numba has no generator expressions)
            if not _sweep(shape, rule, True, channel, 1, values, source, pack):
                return False
        return True
    return _sweep(shape, rule, False, 0, shape.channels, values, source, pack)


@inlined
def sift_laid_out(shape: Shape, radius: int, query: Array, envelope: Envelope, pack: Pack) -> bool:
    """As `sift`, by DTW, for candidates whose every point is in `pack.points` already."""
    store(pack.costs, 0, splat(f32(0), LANES))
    rule = Recurrence(False, radius, -0.0)  # adding -0.0 changes no float, so the compiler leaves the price out
    if shape.channels == 1:
        return _sweep(shape, rule, False, 0, 1, None, (query, envelope), pack)
    return _sweep(shape, rule, False, 0, shape.channels, None, (query, envelope), pack)
