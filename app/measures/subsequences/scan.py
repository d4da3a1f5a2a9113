"""Bounds on the distances of a chunk's windows. A pack is a window in each lane, at consecutive offsets.

Keogh's bound runs in the order of the UCR suite (Rakthanmanon and others), and stops once every lane is over its
limit. With a radius of 0 it is the distance itself. Otherwise the packs that pass go through the table.
"""

import math
from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, f32, inlined, kernel
from app.kernels.memory import aligned
from app.kernels.rows import PAD, places_of, prepare
from app.kernels.simd import Vec, fma, load, lowest_bit, splat, store
from app.measures import lanes
from app.measures.envelope import least_cost
from app.measures.lanes import LANES, Pack
from app.measures.recurrence import MARGIN, Recurrence, Wavefront, distance
from app.measures.subsequences.chunk import Chunk, chunk_for
from app.measures.subsequences.pattern import Pattern
from app.measures.subsequences.source import Source, read

SIFTED, MEASURED = range(2)

_STEPS = 8  # between looks at the limits


class Scratch(NamedTuple):
    chunk: Chunk
    estimates: Array  # float32 (2, windows): the least and the most that each can cost, if known beforehand
    pack: Pack
    window: Array  # float64 (channels, length)
    place: Array  # of `window`
    wave: Wavefront
    bounds: Array  # float64 (2, LANES): on the distances in the last open pack, from below and above
    counts: Array  # of windows that were `SIFTED` through the table, and `MEASURED` in float64


class Open(NamedTuple):
    """Packs that may hold a match."""

    lowers: Array  # float64: no window of the pack is nearer
    uppers: Array  # float64: its window at the position is no further
    positions: Array


def empty_open(room: int) -> Open:
    return Open(np.empty(room), np.empty(room), np.empty(room, np.int64))


def scratch_for(pattern: Pattern, windows: int) -> Scratch:
    shape, window = pattern.shape, np.empty((pattern.shape.channels, pattern.shape.length))
    points, cells = (
        aligned((LANES * size * (pattern.radius > 0),), np.float32) for size in (shape.width, shape.length + 2)
    )
    limits, bounds, costs = aligned((3, LANES), np.float32)
    diagonals = np.zeros((3, shape.length + 2 * MARGIN))
    return Scratch(
        chunk_for(shape, windows),
        aligned((2, windows), np.float32),
        Pack(np.empty(0, np.int64), limits, bounds, costs, points, cells),
        window,
        places_of(window, np.array([0, window.size]), shape.channels),
        Wavefront(np.zeros(shape.width + 2 * MARGIN), pattern.backwards, diagonals),
        np.empty((2, LANES)),
        np.zeros(2, np.int64),
    )


@kernel
def measure(source: Source, pattern: Pattern, position: int, scratch: Scratch) -> float:
    """A window's distance, from the originals, as a search of whole series would give it."""
    for channel in range(pattern.shape.channels):
        read(source, position, pattern.channels[channel], scratch.window[channel])
    prepare(pattern.shape, scratch.place, 0, scratch.wave.stored[MARGIN:])
    scratch.counts[MEASURED] += 1
    return distance(pattern.shape, Recurrence(False, pattern.radius, 0.0), pattern.exact, scratch.wave)


@inlined
def _keogh(pattern: Pattern, chunk: Chunk, at: int, limits: Vec, warped: bool) -> Vec:
    costs, length = splat(f32(0), LANES), pattern.shape.length
    for channel in range(pattern.shape.channels):
        points, order = chunk.points[channel], pattern.order[channel]
        lower, upper = pattern.lower[channel], pattern.upper[channel]
        gains, shifts = load(chunk.gains[channel], at, LANES), load(chunk.shifts[channel], at, LANES)
        for step in range(length):
            point = fma(load(points, at + order[step], LANES), gains, shifts)
            if warped:
                costs += least_cost(False, 0.0, point, splat(lower[step], LANES), splat(upper[step], LANES))
            else:
                gap = point - lower[step]
                costs = fma(gap, gap, costs)
            if step % _STEPS == _STEPS - 1 and not costs <= limits:
                return costs
    return costs


@kernel
def _warp(pattern: Pattern, chunk: Chunk, at: int, pack: Pack) -> bool:
    shape = pattern.shape
    for channel in range(shape.channels):
        gains, shifts = load(chunk.gains[channel], at, LANES), load(chunk.shifts[channel], at, LANES)
        for i in range(shape.length):
            point = fma(load(chunk.points[channel], at + i, LANES), gains, shifts)
            store(pack.points, lanes.laid_out_at(shape, i) + channel * PAD * LANES, point)
    return lanes.sift_laid_out(shape, pattern.radius, pattern.narrow, pattern.envelope, pack)


@kernel
def sift(
    source: Source, pattern: Pattern, span: tuple[int, int], within: float, estimated: bool, scratch: Scratch, out: Open
) -> int:
    """Find the packs of the chunk that may have a window `within` a distance, and count them.

    The span is the chunk's first position and its number of windows.
    """
    (first, count), chunk, pack, bounds, shape = span, scratch.chunk, scratch.pack, scratch.bounds, pattern.shape
    reach, unit = f32(min(within * pattern.frame.scale, 1e18)), 1 / pattern.frame.scale
    margin = (1 + 2.0**-23) ** (4 * shape.channels * shape.length + 64)  # for the rounding of a sum of costs
    margin = 1 + 1e-6 if estimated else min(margin, 1e30)
    found, measured_at, measured = 0, -2, 0.0
    for at in range(0, count, LANES):
        errors = load(chunk.errors, at, LANES)
        unjudged, limits = errors > 1e37, errors + (errors - errors) + reach  # NaN unless the error is finite
        limits = min(splat(f32(1e38), LANES), limits * limits * margin)
        if estimated:
            costs = load(scratch.estimates, at, LANES)
        elif pattern.radius == 0:
            costs = _keogh(pattern, chunk, at, limits, False)
        else:
            costs = _keogh(pattern, chunk, at, limits, True)
            if costs <= limits:
                store(pack.limits, 0, limits)
                store(pack.bounds, 0, costs)
                scratch.counts[SIFTED] += LANES
                costs = load(pack.costs, 0, LANES) if _warp(pattern, chunk, at, pack) else splat(f32(np.inf), LANES)
        lanes_left = (costs <= limits) | unjudged
        if not lanes_left:
            continue
        store(pack.costs, 0, costs)
        store(bounds[0], 0, splat(np.inf, LANES))
        lower, upper, best = np.inf, np.inf, 0
        while lanes_left:
            lane = lowest_bit(lanes_left)
            lanes_left &= lanes_left - 1
            if unjudged >> lane & 1:
                flats = min(chunk.flats[at + lane], chunk.flats[max(measured_at, 0)])
                if not (measured_at == at + lane - 1 and flats == shape.channels and shape.length > 1):
                    measured = measure(source, pattern, first + at + lane, scratch)
                bounds[0, lane] = bounds[1, lane] = measured
                measured_at = at + lane
            else:
                most = scratch.estimates[1, at + lane] if estimated else pack.costs[lane]
                error = chunk.errors[at + lane]
                bounds[0, lane] = max(0.0, math.sqrt(pack.costs[lane] / margin) - error) * unit
                bounds[1, lane] = (math.sqrt(most * margin) + error) * unit
            lower = min(lower, bounds[0, lane])
            if bounds[1, lane] < upper:
                upper, best = bounds[1, lane], lane
        if lower <= within:
            out.lowers[found], out.uppers[found], out.positions[found] = lower, upper, first + at + best
            found += 1
    return found
