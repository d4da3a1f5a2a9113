"""The way from prepared series to float32, in which bounds are worked out."""

from typing import NamedTuple

import numpy as np

from app.kernels import pool
from app.kernels.jit import Array, entry, f32, kernel
from app.kernels.rows import PAD, Shape, prepare, prepared, rows_in, unpadded
from app.kernels.simd import largest, load, splat

_CEILING = 1e12  # clipping only brings points closer together, so a bound on clipped values still holds


class Frame(NamedTuple):
    """Takes away the data's level and size, which float32 would round or overflow on."""

    levels: Array  # float64, one for each channel
    scale: float


def fit_frame(shape: Shape, places: Array) -> Frame:
    if shape.zscore or not len(places):
        return Frame(np.zeros(shape.channels), 1.0)
    sample = places[:: 1 + len(places) // rows_in(shape, 1 << 18)].copy()
    series = unpadded(shape, prepared(shape, sample))
    levels = np.median(series, axis=(0, 2))
    extents = np.abs(series - levels[:, None]).mean(axis=(1, 2))
    typical = float(np.median(extents[extents > 0])) if extents.any() else 1.0
    return Frame(levels, 1 / max(typical, 1e-300))


@kernel
def narrow(shape: Shape, frame: Frame, series: Array, out: Array) -> float:
    """Put a prepared series into the frame, and return its greatest magnitude there."""
    for channel in range(shape.channels):
        source, target = series[channel * shape.stride :], out[channel * shape.stride :]
        level = frame.levels[channel]
        for i in range(shape.length):
            target[i] = min(max((source[i] - level) * frame.scale, -_CEILING), _CEILING)
        for i in range(shape.length, shape.stride):
            target[i] = 0
    peaks = splat(f32(0), PAD)
    for i in range(0, shape.channels * shape.stride, PAD):
        peaks = max(peaks, abs(load(out, i, PAD)))
    return float(largest(peaks))


@entry
def _narrow_all(shape: Shape, frame: Frame, places: Array, out: Array, peaks: Array) -> None:
    series = np.empty(shape.channels * shape.stride)
    for row in range(len(places)):
        prepare(shape, places, row, series)
        peaks[row] = narrow(shape, frame, series, out[row])


def narrowed(shape: Shape, frame: Frame, places: Array) -> tuple[Array, Array]:
    """The series at `places` in the frame, and the greatest magnitude of each."""
    out, peaks = np.empty((len(places), shape.width), np.float32), np.empty(len(places), np.float32)
    pool.spread(
        lambda part: _narrow_all(shape, frame, places[part], out[part], peaks[part]),
        len(places),
        rows_in(shape, 1 << 19),
    )
    return out, peaks
