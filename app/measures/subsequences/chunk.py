"""A run of windows in float32, with what normalises each and a bound on what rounding does to its distance.

In the query's frame, point i of the window at `at` is `points[at + i] * gains[at] + shifts[at]`.
"""

import math
from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, f32, inlined, kernel
from app.kernels.memory import aligned, rounded_up
from app.kernels.rows import Shape
from app.kernels.simd import Vec, largest, load, splat, store
from app.measures.lanes import LANES
from app.measures.subsequences.pattern import Pattern
from app.measures.subsequences.source import OFFSET_BITS, TICKS, Source, read

_WIDE = 8  # float64 lanes
_ROUNDING = 1e-6  # of a point, relative to its size: a few roundings to float32, and those of the window's sums
_PEAK = 1e15  # what z-normalised search scales a chunk to, which leaves float32 most room below


class Chunk(NamedTuple):
    points: Array  # float32 (channels, windows + length), with 0 for a null
    gains: Array  # float32 (channels, windows)
    shifts: Array
    powers: Array  # the mean square of the window in the frame
    errors: Array  # float32 (windows): NaN for a window that is no match, infinite for one that float32 cannot judge
    flats: Array  # int16 (windows): in how many channels the window is flat
    own: Array  # float32 (windows): one channel's share of `errors`
    doubles: Array  # float64 (4, windows + length)


def chunk_for(shape: Shape, windows: int) -> Chunk:
    size = rounded_up(windows + shape.length, LANES) + 2 * LANES
    gains, shifts, powers = aligned((3, shape.channels, windows), np.float32)
    errors, own = aligned((2, windows), np.float32)
    points, doubles = aligned((shape.channels, size), np.float32), aligned((4, size), np.float64)
    return Chunk(points, gains, shifts, powers, errors, np.zeros(windows, np.int16), own, doubles)


@inlined
def _term(points: Array, at: int, squared: bool) -> Vec:
    term = load(points, at, _WIDE)
    return term * term if squared else term


@inlined
def _window_sums(points: Array, squared: bool, length: int, count: int, out: Array) -> None:
    """Each sum adds its own window's points and no others, so a spike or a null spoils only the windows that hold it.

    Every eighth point is summed first, as the end of one block and the start of the next (van Herk's scheme).
    """
    span = length - length % _WIDE
    for block in range(0, count + _WIDE if span else 0, max(span, 1)):
        sums = splat(0.0, _WIDE)
        for i in range(block + span - _WIDE, block - 1, -_WIDE):
            sums += _term(points, i, squared)
            store(out, i, sums)
        sums = splat(0.0, _WIDE)
        for i in range(block + _WIDE, min(block + span, count + _WIDE), _WIDE):
            sums += _term(points, i + span - _WIDE, squared)
            store(out, i, load(out, i, _WIDE) + sums)
    for i in range(0, count, _WIDE):
        sums = splat(0.0, _WIDE)
        if span:
            for step in range(_WIDE):
                sums += load(out, i + step, _WIDE)
        for step in range(span, length):
            sums += _term(points, i + step, squared)
        store(out, i, sums)


@inlined
def _own_frame(raw: Array, size: int) -> tuple[float, float]:
    """A level that one outlier cannot move, and a scale."""
    first, middle, last = raw[0], raw[size // 2], raw[size - 1]
    level = max(min(first, middle), min(max(first, middle), last))
    for i in range(size):
        if level == level:
            break
        level = raw[i]
    store(raw, size, splat(level, LANES))
    peaks = splat(0.0, LANES)
    for i in range(0, size, LANES):
        peaks = max(abs(load(raw, i, LANES) - level), peaks)  # in this order it passes over NaN
    return level, _PEAK / max(largest(peaks), 1e-290)


@inlined
def _normalise(pattern: Pattern, chunk: Chunk, channel: int, count: int, height: float, zscore: bool) -> bool:
    """From the windows' sums. True if the spread of any is lost in their rounding.

    `height` is the level that was taken away. The exact distance rounds a mean at that height, and bounds must hold it.
    """
    sums, squares, own, length = chunk.doubles[2], chunk.doubles[3], chunk.own, pattern.shape.length
    gains, shifts, powers = chunk.gains[channel], chunk.shifts[channel], chunk.powers[channel]
    # A path has under twice as many steps as the query has points, and meets a point as often as the band is wide.
    error, repeats = f32(_ROUNDING * math.sqrt(2 * length)), f32(math.sqrt(pattern.radius + 1))
    share, least, size, doubts = 1 / length, max(1e-9, 1e-14 * length), f32(pattern.size + 1e-9), 0
    blur = f32(min(1e-9 * abs(height), 1e30))
    for at in range(count):
        mean, power = sums[at] * share, squares[at] * share
        variance = power - mean * mean
        doubtful = variance <= least * power + 1e-28
        doubts += doubtful
        if zscore:
            gain = f32(1) / np.sqrt(f32(variance))
            gains[at], shifts[at], powers[at] = gain, -f32(mean) * gain, 1
            own[at] = f32(np.inf) if doubtful else error * ((abs(f32(mean)) + blur) * gain + repeats)
        else:
            gains[at], shifts[at], powers[at] = 1, 0, power
            own[at] = f32(np.inf) if power > 1e24 else error * repeats * (np.sqrt(f32(power)) + size)
    return doubts > 0


@inlined
def _find_flats(pattern: Pattern, chunk: Chunk, channel: int, count: int) -> None:
    """A window that is flat throughout is left to float64, so that such windows tie exactly."""
    raw, length, run = chunk.doubles[0], pattern.shape.length, 0
    for i in range(count + length - 1):
        run = run + 1 if i and raw[i] == raw[i - 1] else int(raw[i] == raw[i])
        if run >= length:
            at = i + 1 - length
            chunk.flats[at] += 1
            if pattern.shape.zscore:
                chunk.gains[channel, at] = chunk.shifts[channel, at] = chunk.powers[channel, at] = 0
                chunk.own[at] = _ROUNDING * math.sqrt(2 * length * (pattern.radius + 1))
            if chunk.flats[at] == pattern.shape.channels:
                chunk.own[at] = np.inf


@inlined
def _leave_out(source: Source, pattern: Pattern, first: int, count: int, chunk: Chunk) -> None:
    ticks, length, longest = chunk.doubles[0], pattern.shape.length, source.longest_steps[first >> OFFSET_BITS]
    for at in range(max(0, pattern.left_out[0] - first), min(count, pattern.left_out[1] - first)):
        chunk.errors[at] = np.nan
    for at in range(count, -(-count // LANES) * LANES):
        chunk.errors[at] = np.nan
    if longest < np.inf:
        read(source, first, TICKS, ticks[: count + length - 1])
        marked = 0
        for i in range(count + length - 2):
            if ticks[i + 1] - ticks[i] > longest:
                for at in range(max(marked, i + 2 - length), min(count, i + 1)):
                    chunk.errors[at] = np.nan
                marked = i + 1


@kernel
def fill(source: Source, pattern: Pattern, first: int, count: int, chunk: Chunk) -> None:
    """With `count` windows from the position `first`."""
    shape, raw, wide, errors, own = pattern.shape, chunk.doubles[0], chunk.doubles[1], chunk.errors, chunk.own
    size = count + shape.length - 1
    for at in range(count):
        errors[at], chunk.flats[at] = 0, 0
    for channel in range(shape.channels):
        read(source, first, pattern.channels[channel], raw[:size])
        level, scale = _own_frame(raw, size) if shape.zscore else (pattern.frame.levels[channel], pattern.frame.scale)
        points = chunk.points[channel]
        for i in range(size):
            point = (raw[i] - level) * scale
            wide[i] = point = 10 * _PEAK if abs(point) > 10 * _PEAK else point
            points[i] = point if point == point else 0.0
        _window_sums(wide, False, shape.length, count, chunk.doubles[2])
        _window_sums(wide, True, shape.length, count, chunk.doubles[3])
        if shape.zscore:  # a loop for each, so that both are vectorised
            doubts = _normalise(pattern, chunk, channel, count, level * scale, True)
        else:
            doubts = _normalise(pattern, chunk, channel, count, 0.0, False)
        if doubts:
            _find_flats(pattern, chunk, channel, count)
        for at in range(count):
            errors[at] += own[at]
    _leave_out(source, pattern, first, count, chunk)
