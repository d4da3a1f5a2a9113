"""Euclidean costs by the FFT (Mueen's MASS), whose time a window hardly grows with the query's length."""

import math

import numpy as np
from scipy import fft

from app.kernels.jit import Array, entry, f32, f64, inlined
from app.kernels.rows import unpadded
from app.kernels.simd import fma, load, splat, total
from app.measures.lanes import LANES
from app.measures.subsequences.pattern import Pattern
from app.measures.subsequences.scan import Scratch

_FRAMES, _POINTS = 16, 1 << 19  # in a chunk at most; the FFT takes several frames abreast
_ROUNDING = 4e-6  # of a product by float32 FFTs, relative to the norms of its factors


@inlined
def _energy(frame: Array) -> float:
    """Enlarged for its own rounding."""
    squares = splat(f32(0), LANES)
    for i in range(0, len(frame), LANES):
        points = load(frame, i, LANES) * 1e-5  # so that the sum stays finite
        squares = fma(points, points, squares)
    return (f64(total(squares)) + 1e-37 * len(frame)) * 1.1e10  # type: ignore[no-any-return]


@entry
def _estimate(length: int, hop: int, frames: Array, products: Array, sums: Array, count: int, scratch: Scratch) -> None:
    """`products` is as `frames`, (channels, frames, size). `sums` has the query's sum and sum of squares."""
    chunk, least, most = scratch.chunk, scratch.estimates[0], scratch.estimates[1]
    least[:count], most[:count] = 0, 0
    for channel in range(len(frames)):
        level, energy = f32(sums[0, channel]), f32(sums[1, channel])
        for start in range(0, count, hop):
            span = slice(start, min(start + hop, count))
            frame, dots = frames[channel, start // hop], products[channel, start // hop]
            gains, shifts, powers = chunk.gains[channel][span], chunk.shifts[channel][span], chunk.powers[channel][span]
            errors, lows, highs = chunk.errors[span], least[span], most[span]
            blur = f32(2 * _ROUNDING * math.sqrt(_energy(frame) * energy))
            for at in range(len(lows)):
                own = powers[at] * f32(length)
                cost = own + energy - f32(2) * (gains[at] * dots[at] + shifts[at] * level)
                slack = f32(2) * errors[at] * (np.sqrt(own) + np.sqrt(energy)) + gains[at] * blur
                lows[at] += max(cost - slack, f32(0))
                highs[at] += cost + slack


class Spectrum:
    def __init__(self, pattern: Pattern) -> None:
        length, query = pattern.shape.length, unpadded(pattern.shape, pattern.narrow[None])[0].astype(np.float64)
        self._length = length
        self._size = 1 << ((4 if 4 * length < _POINTS else 2) * max(length, LANES) - 1).bit_length()
        self._hop = (self._size - length + 1) // LANES * LANES
        self._query = np.conj(fft.rfft(query, self._size)).astype(np.complex64)[:, None]
        self._sums = np.array([query.sum(axis=1), np.square(query).sum(axis=1)])
        self.windows = self._hop * min(_FRAMES, max(1, _POINTS // (self._size * len(query))))

    def estimate(self, count: int, scratch: Scratch) -> None:
        """Set `scratch.estimates` for the windows of its chunk."""
        points = scratch.chunk.points[:, : count + self._length - 1]
        frames = np.zeros((len(points), -(-count // self._hop), self._size), np.float32)
        for index in range(frames.shape[1]):
            some = points[:, index * self._hop :][:, : self._size]
            frames[:, index, : some.shape[1]] = some
        spectra = fft.rfft(frames)
        spectra *= self._query
        products = fft.irfft(spectra, self._size, overwrite_x=True)
        _estimate(self._length, self._hop, frames, products, self._sums, count, scratch)
