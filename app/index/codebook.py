"""How a series becomes int8 codes whose distances, less a known error, never exceed the true ones.

A code of size n is the series' first n - 1 principal components and then the norm of all that they leave out, clipped
to a box and rounded. Only the rounding can move two series apart, and its size is measured. Each series has two codes:
a short head, on one grid for all dimensions, so that distances are exact in integers; and a body, with a grid of its
own for each dimension.
"""

import math
from typing import NamedTuple

import numpy as np

from app.index.sax import DIMENSIONS
from app.kernels import pool
from app.kernels.frame import Frame, narrowed
from app.kernels.jit import Array, entry, f32, f64, inlined, kernel, u64
from app.kernels.memory import aligned_copy, rounded_up
from app.kernels.rows import PAD, Shape, rows_in
from app.kernels.simd import fma, load, splat, store, total

LINE = 64  # a body is whole cache lines
_LONGEST_HEAD, _MOST_DIMENSIONS = 96, 256
_HEAD_SHARE, _BODY_SHARE = 0.9, 0.975  # of the variance, which each code should hold if it can


class Codebook(NamedTuple):
    frame: Frame
    mean: Array  # float32 (width)
    basis: Array  # float32 (width, body size); the last column is zero
    steps: Array  # float32 (body size)
    head_size: int
    head_step: float

    @property
    def principal(self) -> Array:
        return self.basis[:, :DIMENSIONS].copy()


class Encoded(NamedTuple):
    heads: Array  # int8 (series, head size)
    bodies: Array  # int8 (series, body size)
    errors: Array  # float64 (series, 2): the norm of the rounding in the head, and in the body


def _principal_axes(centred: Array) -> Array:
    """At most `_MOST_DIMENSIONS` orthonormal columns, by falling variance."""
    if centred.shape[1] <= 1024:
        return np.linalg.eigh((centred.T @ centred).astype(np.float64))[1][:, ::-1][:, :_MOST_DIMENSIONS]
    # Subspace iteration (Halko, Martinsson and Tropp), so that the cost is linear in the length.
    mixture = np.random.default_rng(0).standard_normal((len(centred), min(len(centred), _MOST_DIMENSIONS)), np.float32)
    for _ in range(2):
        mixture = np.linalg.qr(centred @ np.linalg.qr(centred.T @ mixture)[0])[0]
    span = np.linalg.qr((centred.T @ mixture).astype(np.float64))[0]
    within = centred @ span.astype(np.float32)
    return span @ np.linalg.eigh((within.T @ within).astype(np.float64))[1][:, ::-1]  # type: ignore[no-any-return]


def fit_codebook(shape: Shape, frame: Frame, places: Array) -> Codebook:
    count = min(len(places), 30_000, max(64, rows_in(shape, 1 << 26)))
    sample = narrowed(shape, frame, places[np.random.default_rng(0).permutation(len(places))[:count]])[0]
    # A few wild series must not set the axes and the grid for all. Clipping keeps their bounds valid.
    norms = np.linalg.norm(sample - np.median(sample[:999], axis=0), axis=1)
    sample = sample[norms <= 10 * np.quantile(norms, 0.95, method="higher")]
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    sample -= mean
    axes = _principal_axes(sample).astype(np.float32)
    rotated, squares = sample @ axes, np.einsum("ij,ij->i", sample, sample)
    held = np.cumsum(np.square(rotated).sum(axis=0, dtype=np.float64))

    def size_for(share: float, unit: int, most: int) -> int:
        return min(most, rounded_up(int(np.searchsorted(held, share * squares.sum())) + 2, unit))

    head_size, size = size_for(_HEAD_SHARE, PAD, _LONGEST_HEAD), size_for(_BODY_SHARE, LINE, _MOST_DIMENSIONS)
    basis, extents = np.zeros((shape.width, size), np.float32), np.zeros(size, np.float32)
    kept = min(size - 1, axes.shape[1])
    basis[:, :kept], extents[:kept] = axes[:, :kept], np.abs(rotated[:, :kept]).max(axis=0)

    def greatest_rest(dimensions: int) -> float:
        return math.sqrt(max(0, (squares - np.square(rotated[:, :dimensions]).sum(axis=1)).max()))

    extents[-1] = greatest_rest(kept)
    steps = np.maximum(extents, max(1e-3 * extents.max(), 1e-10)) / 127
    head_step = max(float(steps.max()), greatest_rest(head_size - 1) / 127)
    return Codebook(frame, aligned_copy(mean), aligned_copy(basis), aligned_copy(steps), head_size, head_step)


@inlined
def _squared_norm(values: Array) -> float:
    squares = splat(f32(0), PAD)
    for i in range(0, len(values), PAD):
        squares = fma(load(values, i, PAD), load(values, i, PAD), squares)
    return f64(total(squares))  # type: ignore[no-any-return]


@kernel
def rotate(book: Codebook, series: Array, out: Array) -> float:
    """Centre a series in place, put its principal components in `out`, and return its squared norm."""
    size = len(book.steps)
    for i in range(len(series)):
        series[i] -= book.mean[i]
    for column in range(0, size, LINE):
        even = odd = splat(f32(0), LINE)
        for i in range(0, len(series), 2):
            even = fma(load(book.basis, i * size + column, LINE), splat(series[u64(i)], LINE), even)
            odd = fma(load(book.basis, (i + 1) * size + column, LINE), splat(series[u64(i + 1)], LINE), odd)
        store(out, column, even + odd)
    return _squared_norm(series)


@kernel
def finish(book: Codebook, rotated: Array, squared_norm: float, head: Array) -> float:
    """Fill in the head code and return its error. `rotated` becomes the body before rounding."""
    held, error, last = 0.0, 0.0, len(head) - 1
    for i in range(len(head)):
        value = f64(rotated[i]) if i < last else math.sqrt(max(squared_norm - held, 0.0))
        held += value * value
        value = min(max(value / book.head_step, -127.0), 127.0)
        head[i] = np.rint(value)
        error += (value - head[i]) ** 2
    rotated[-1] = math.sqrt(max(squared_norm - _squared_norm(rotated), 0.0))
    for i in range(0, len(rotated), PAD):
        extents = load(book.steps, i, PAD) * 127
        store(rotated, i, min(max(load(rotated, i, PAD), 0 - extents), extents))
    return math.sqrt(error) * book.head_step


def float_error(shape: Shape) -> float:
    """How far float32 can move a code, relative to its norm: the norm of the rest is the root of a difference."""
    return 2e-3 * max(1.0, shape.width / 256) ** 0.25  # type: ignore[no-any-return]


@entry
def _quantise(book: Codebook, centred: Array, rotated: Array, out: Encoded) -> None:
    for row in range(len(rotated)):
        values, body = rotated[row], out.bodies[row]
        out.errors[row, 0] = finish(book, values, _squared_norm(centred[row]), out.heads[row])
        for i in range(len(values)):
            body[i] = np.rint(values[i] / book.steps[i])
            values[i] -= body[i] * book.steps[i]
        out.errors[row, 1] = math.sqrt(_squared_norm(values))


def encode(shape: Shape, book: Codebook, places: Array, bodies: Array) -> Encoded:
    """The series' codes, with their bodies written into `bodies`."""
    out = Encoded(np.empty((len(places), book.head_size), np.int8), bodies, np.empty((len(places), 2)))

    def encode_some(part: slice) -> None:
        centred = narrowed(shape, book.frame, places[part])[0]
        centred -= book.mean
        _quantise(book, centred, centred @ book.basis, Encoded(*(array[part] for array in out)))

    pool.spread(encode_some, len(places), max(32, rows_in(shape, 1 << 17)))
    return out
