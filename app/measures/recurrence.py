"""The one recurrence behind DTW, ADTW and MSM, and its exact value for a pair of series.

Rows of the table (i) follow the stored series, and columns (j) the query.
"""

import math
from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, inlined, kernel
from app.kernels.rows import Shape, euclidean
from app.kernels.simd import Vec, fma, load, splat, store

MARGIN = 16  # spare points around a buffer, for vector loads that overrun
_WAVE = 8


class Recurrence(NamedTuple):
    msm: bool  # else warping: DTW has a radius and no price, ADTW a price and no band
    radius: int
    price: float  # of a step off the diagonal


def cells_of(shape: Shape, radius: int) -> float:
    """The cells of a table within the band."""
    outside = max(0, shape.length - 1 - radius)
    return float(shape.channels * (shape.length**2 - outside * (outside + 1)))


@inlined
def warp_cell(price: float, cost: Vec, diagonal: Vec, up: Vec, left: Vec) -> Vec:
    # `left` is the cell that was worked out last, so it enters as late as it can.
    return min(cost + min(diagonal, up + price), left + (cost + price))


@inlined
def msm_cell(price: float, a: Vec, a_before: Vec, b: Vec, b_before: Vec, diagonal: Vec, up: Vec, left: Vec) -> Vec:
    """Stefan, Athitsos and Das: a split or merge costs the price, plus how far its point lies outside the other two."""
    a_outside = max(max(a - max(a_before, b), min(a_before, b) - a), 0)
    b_outside = max(max(b - max(b_before, a), min(b_before, a) - b), 0)
    return min(min(diagonal + abs(a - b), up + (a_outside + price)), left + (b_outside + price))


class Wavefront(NamedTuple):
    """Scratch for `distance`, in float64. Both series start at `MARGIN`."""

    stored: Array
    query: Array  # as `set_query` leaves it: each channel backwards
    diagonals: Array  # (3, length + 2 * MARGIN)


@kernel
def set_query(shape: Shape, query: Array, out: Array) -> None:
    """Lay a prepared query out as `Wavefront.query`."""
    for channel in range(shape.channels):
        origin = channel * shape.stride
        for j in range(shape.length):
            out[MARGIN + origin + j] = query[origin + shape.length - 1 - j]


@inlined
def _corner(shape: Shape, rule: Recurrence, msm: bool, first: int, channels: int, wave: Wavefront) -> float:
    """Fill the table by anti-diagonals, whose cells are independent of each other. Cell i of one is kept at i + 1."""
    n = shape.length
    older, last, now = wave.diagonals[0], wave.diagonals[1], wave.diagonals[2]
    older[0], older[1], last[0], last[1] = 0.0, np.inf, np.inf, np.inf
    for step in range(2 * n - 1):
        low = max(0, step - n + 1, (step - rule.radius + 1) >> 1)
        high = min(n - 1, step, (step + rule.radius) >> 1)
        for i in range(low, high + 1, _WAVE):
            at = MARGIN + first * shape.stride + i
            back = at + n - 1 - step
            a, b = load(wave.stored, at, _WAVE), load(wave.query, back, _WAVE)
            diagonal, up, left = load(older, i, _WAVE), load(last, i, _WAVE), load(last, i + 1, _WAVE)
            if msm:
                a_before, b_before = load(wave.stored, at - 1, _WAVE), load(wave.query, back + 1, _WAVE)
                store(now, i + 1, msm_cell(rule.price, a, a_before, b, b_before, diagonal, up, left))
                continue
            cost = splat(0.0, _WAVE)
            for skip in range(0, channels * shape.stride, shape.stride):
                gap = load(wave.stored, at + skip, _WAVE) - load(wave.query, back + skip, _WAVE)
                cost = fma(gap, gap, cost)
            store(now, i + 1, warp_cell(rule.price, cost, diagonal, up, left))
        now[low] = now[high + 2] = np.inf
        older, last, now = last, now, older
    return last[n]  # type: ignore[no-any-return]


@kernel
def distance(shape: Shape, rule: Recurrence, query: Array, wave: Wavefront) -> float:
    """Between the query and `wave.stored`. Channels share one warping path; MSM adds up each channel's own."""
    if rule.msm:
        summed = 0.0
        for channel in range(shape.channels):
            summed += _corner(shape, rule, True, channel, 1, wave)
        return summed
    if rule.radius == 0:
        return euclidean(query, wave.stored[MARGIN:])
    return math.sqrt(_corner(shape, rule, False, 0, shape.channels, wave))
