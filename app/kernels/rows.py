"""Stored series as kernels see them, and the one way from original values to the form that is compared.

A prepared series is float64, `channels` by `stride`: each channel has `length` points and then zeros.
"""

import math
from typing import NamedTuple

import numpy as np

from app.kernels import pool
from app.kernels.jit import Array, entry, f64, inlined, kernel
from app.kernels.memory import rounded_up
from app.kernels.simd import array_at, fma, largest, load, prefetch, smallest, splat, store, total

PAD = 16  # a stride is a multiple of this, so vector loops need no tails


class Shape(NamedTuple):
    channels: int
    length: int
    stride: int
    zscore: bool
    gaps: bool  # whether values may hold NaN for a missing point

    @property
    def width(self) -> int:
        return self.channels * self.stride


def shape_of(channels: int, length: int, *, zscore: bool, gaps: bool = False) -> Shape:
    return Shape(channels, length, rounded_up(length, PAD), zscore, gaps)


class Rows(NamedTuple):
    """Where each row's original values lie, channel after channel. Its owner keeps that memory alive."""

    shape: Shape
    places: Array  # int64 (rows, 2): the address, and the points in a channel, negated if the values are float32
    id_bytes: Array  # uint8
    id_offsets: Array  # int64 (rows + 1)


def places_of(values: Array, offsets: Array, channels: int) -> Array:
    """`Rows.places` for series that lie in `values` between consecutive `offsets`."""
    address, sign = values.ctypes.data, 1 if values.itemsize == 8 else -1
    if len(offsets) == 2:  # one query, for which each NumPy call counts
        start, stop = offsets.tolist()
        return np.array([(address + start * values.itemsize, sign * (stop - start) // channels)])
    return np.stack([address + offsets[:-1] * values.itemsize, sign * np.diff(offsets) // channels], axis=1)


@kernel
def _resample(raw: Array, out: Array) -> None:
    """Sample the line through the known points evenly. Before the first and after the last it is level."""
    left, right = -1, 0
    for j in range(len(out)):
        at = j * (len(raw) - 1) / max(len(out) - 1, 1)
        while right < len(raw) and (right <= at or math.isnan(raw[right])):
            if not math.isnan(raw[right]):
                left = right
            right += 1
        if left < 0 or right == len(raw):
            out[j] = raw[right if left < 0 else left]
        else:
            out[j] = raw[left] + (f64(raw[right]) - raw[left]) * ((at - left) / (right - left))


@kernel
def _zscore(out: Array, length: int) -> None:
    origin = out[0]
    for i in range(length, len(out)):
        out[i] = origin
    low = high = splat(origin, PAD)
    sums = splat(0.0, PAD)
    for i in range(0, len(out), PAD):
        points = load(out, i, PAD)
        low, high, sums = min(low, points), max(high, points), sums + (points - origin)
    extent = largest(high) - smallest(low)
    if extent == 0:
        for i in range(length):
            out[i] = 0.0
        return
    mean = (origin * length + total(sums)) / length
    for i in range(length, len(out)):
        out[i] = mean
    lift = 2.0**600 if extent < 1e-130 else 1.0  # exact, and keeps tiny squares from vanishing
    squares = splat(0.0, PAD)
    for i in range(0, len(out), PAD):
        points = (load(out, i, PAD) - mean) * lift
        store(out, i, points)
        squares = fma(points, points, squares)
    spread = math.sqrt(total(squares)) / math.sqrt(length)
    for i in range(0, len(out), PAD):
        store(out, i, load(out, i, PAD) / spread)


@kernel
def _prepare_values(shape: Shape, raw: Array, out: Array) -> None:
    points = len(raw) // shape.channels
    for channel in range(shape.channels):
        source = raw[channel * points : (channel + 1) * points]
        target = out[channel * shape.stride : (channel + 1) * shape.stride]
        if len(source) == shape.length and not shape.gaps:
            for i in range(len(source)):
                target[i] = source[i]
        else:
            _resample(source, target[: shape.length])
        if shape.zscore:
            _zscore(target, shape.length)
        for i in range(shape.length, shape.stride):
            target[i] = 0.0


@kernel
def prepare(shape: Shape, places: Array, row: int, out: Array) -> None:
    start, points = places[row, 0], places[row, 1]
    if points < 0:
        _prepare_values(shape, array_at(start, -points * shape.channels, np.float32), out)
    else:
        _prepare_values(shape, array_at(start, points * shape.channels, np.float64), out)


@inlined
def prefetch_original(rows: Rows, row: int) -> None:
    size = min(1024, 4 * abs(rows.places[row, 1]))
    memory = array_at(rows.places[row, 0], size, np.uint8)
    for offset in range(0, size, 64):
        prefetch(memory, offset)


@entry
def _prepare_all(shape: Shape, places: Array, out: Array) -> None:
    for row in range(len(places)):
        prepare(shape, places, row, out[row])


def prepared(shape: Shape, places: Array) -> Array:
    """The prepared series at `places`, one a row."""
    out = np.empty((len(places), shape.width))
    pool.spread(lambda part: _prepare_all(shape, places[part], out[part]), len(places), rows_in(shape, 1 << 19))
    return out


def rows_in(shape: Shape, points: int) -> int:
    """How many series make about so many points."""
    return max(1, points // shape.width)


def unpadded(shape: Shape, series: Array) -> Array:
    """Prepared series as (series, channels, length)."""
    return series.reshape(len(series), shape.channels, shape.stride)[:, :, : shape.length]


@kernel
def euclidean(a: Array, b: Array) -> float:
    """The distance between two prepared series. It subtracts before it squares."""
    for lift in (1.0, 2.0**600):
        squares = splat(0.0, PAD)
        for i in range(0, len(a), PAD):
            gaps = (load(a, i, PAD) - load(b, i, PAD)) * lift
            squares = fma(gaps, gaps, squares)
        if total(squares) > 1e-260:
            break
    return math.sqrt(total(squares)) / lift


@entry
def _copy_originals(places: Array, offsets: Array, out: Array) -> None:
    for row in range(len(places)):
        target = out[offsets[row] : offsets[row + 1]]
        singles, doubles = (
            array_at(places[row, 0], len(target), np.float32),
            array_at(places[row, 0], len(target), np.float64),
        )
        for i in range(len(target)):
            target[i] = singles[i] if places[row, 1] < 0 else doubles[i]


def originals(places: Array, channels: int) -> tuple[Array, Array]:
    """The inverse of `places_of`, as a copy in float64."""
    offsets = np.concatenate([[0], np.cumsum(np.abs(places[:, 1]) * channels)])
    values = np.empty(offsets[-1])
    _copy_originals(places, offsets, values)
    return values, offsets
