"""MiniRocket features (Dempster, Schmidt and Webb, 2021), of a series and of its first differences.

A kernel has nine taps of -1, three of them raised to 2, which makes 84. Each runs at several dilations, and a feature
is the share of its output that lies above a bias. The biases are quantiles of that output on some stored series.
"""

import itertools
from typing import NamedTuple

import numpy as np

from app.kernels import pool
from app.kernels.jit import Array, entry, f32, inlined, kernel, u64
from app.kernels.memory import aligned, rounded_up
from app.kernels.rows import Shape, prepare, rows_in
from app.kernels.simd import count_bits, fma, load, splat, store

_RAISED = np.array(list(itertools.combinations(range(9), 3)))
_KERNELS = len(_RAISED)
_BIASES = 119  # a kernel, over all its dilations
FEATURES = _KERNELS * _BIASES  # of one source
_LANES = 32


class Bank(NamedTuple):
    """Passes over a series. Each runs all kernels at one dilation, on the values or on their differences."""

    passes: Array  # int64 (passes, 3): whether on differences, the dilation, and the biases of each kernel
    channels: Array  # int64 (passes, kernels, 9): the channels that a kernel sums, then -1
    biases: Array  # float32, by pass and then by kernel
    levels: Array  # float64: as in `Frame`
    scale: Array  # float64 (1)

    def without_differences(self) -> "Bank":
        count = int((self.passes[:, 0] == 0).sum())
        return self._replace(passes=self.passes[:count], channels=self.channels[:count], biases=self.biases[:FEATURES])


class _Scratch(NamedTuple):
    series: Array  # float64, prepared
    source: Array  # float32: one channel's values or differences, between zeros
    taps: Array  # float32 (channels, 10, room): the source at each tap, and their negated sum
    output: Array  # float32 (room)


def _scratch(shape: Shape) -> _Scratch:
    room = rounded_up(shape.length, _LANES)
    return _Scratch(
        np.empty(shape.width),
        np.zeros(3 * room + 16, np.float32),
        aligned((shape.channels, 10, room), np.float32),
        aligned((room,), np.float32),
    )


@kernel
def _tap(shape: Shape, bank: Bank, index: int, scratch: _Scratch) -> None:
    differences, dilation, room = bank.passes[index, 0], bank.passes[index, 1], len(scratch.output)
    source = scratch.source[room + 8 :]
    for channel in range(shape.channels):
        values, level, taps = scratch.series[channel * shape.stride :], bank.levels[channel], scratch.taps[channel]
        source[shape.length - 1] = 0
        for i in range(shape.length - differences):
            value = values[i + differences] - (values[i] if differences else level)
            source[i] = min(max(value * bank.scale[0], -1e12), 1e12)
        for i in range(0, room, _LANES):
            negated = splat(f32(0), _LANES)
            for tap in range(9):
                points = load(source, i + (tap - 4) * dilation, _LANES)
                store(taps, tap * room + i, points)
                negated -= points
            store(taps, 9 * room + i, negated)


@inlined
def _convolve(shape: Shape, bank: Bank, index: int, which: int, scratch: _Scratch) -> tuple[int, int]:
    """Fill `output` and return the stretch that counts: every other kernel leaves out the zero-padded ends."""
    room, output, three = len(scratch.output), scratch.output, splat(f32(3), _LANES)
    length, edge = shape.length - bank.passes[index, 0], 4 * bank.passes[index, 1]
    start = edge if (index + which) % 2 and length > 2 * edge else 0
    a, b, c = _RAISED[which, 0] * room, _RAISED[which, 1] * room, _RAISED[which, 2] * room
    for slot in range(9):
        if bank.channels[index, which, slot] < 0:
            break
        taps = scratch.taps[bank.channels[index, which, slot]]
        for i in range(start - start % _LANES, length - start, _LANES):
            raised = load(taps, a + i, _LANES) + load(taps, b + i, _LANES) + load(taps, c + i, _LANES)
            value = fma(raised, three, load(taps, 9 * room + i, _LANES))
            store(output, i, value + load(output, i, _LANES) if slot else value)
    return start, length - start


@entry
def _transform(shape: Shape, bank: Bank, places: Array, scratch: _Scratch, out: Array) -> None:
    for row in range(len(places)):
        prepare(shape, places, row, scratch.series)
        feature, features, output = 0, out[row], scratch.output
        for index in range(len(bank.passes)):
            _tap(shape, bank, index, scratch)
            for which in range(_KERNELS):
                start, stop = _convolve(shape, bank, index, which, scratch)
                first, last, share = start - start % _LANES, (stop - 1) // _LANES * _LANES, 1 / (stop - start)
                head, tail = -1 << (start - first), (1 << (stop - last)) - 1
                if first == last:
                    head, tail = head & tail, 0
                opening, closing = load(output, first, _LANES), load(output, last, _LANES)
                for _ in range(bank.passes[index, 2]):
                    bias = bank.biases[u64(feature)]
                    above = count_bits((opening > bias) & head) + count_bits((closing > bias) & tail)
                    for i in range(first + _LANES, last, _LANES):
                        above += count_bits(load(output, i, _LANES) > bias)
                    features[u64(feature)] = above * share
                    feature += 1


@entry
def _outputs(shape: Shape, bank: Bank, index: int, places: Array, scratch: _Scratch, out: Array) -> None:
    """Each kernel's output in one pass, on its own series. Where the output does not count, NaN is left."""
    for which in range(_KERNELS):
        prepare(shape, places, which, scratch.series)
        _tap(shape, bank, index, scratch)
        start, stop = _convolve(shape, bank, index, which, scratch)
        for i in range(start, stop):
            out[which, i] = scratch.output[i]


def _passes(length: int, differences: int) -> list[tuple[int, int, int]]:
    """Dilations spread evenly in the exponent, until a kernel spans the series. Equal ones pool their biases."""
    top = np.log2(max(length - differences - 1, 8) / 8)
    dilations, counts = np.unique(np.logspace(0, top, 32, base=2).astype(int), return_counts=True)
    counts = counts * _BIASES // 32
    counts += np.bincount(np.arange(_BIASES - counts.sum()) % len(counts), minlength=len(counts))
    return [(differences, dilation, count) for dilation, count in zip(dilations, counts, strict=True)]


def fit(shape: Shape, places: Array, levels: Array, scale: float, rng: np.random.Generator) -> Bank:
    passes = np.array(_passes(shape.length, 0) + (_passes(shape.length, 1) if shape.length > 1 else []))
    most = min(shape.channels, 9)
    channels = np.full((len(passes), _KERNELS, 9), -1)
    channels[..., :most] = rng.random((len(passes), _KERNELS, shape.channels)).argsort()[..., :most]
    channels[np.arange(9) >= np.floor(2 ** rng.uniform(0, np.log2(most + 1), (len(passes), _KERNELS, 1)))] = -1
    bank = Bank(passes, channels, np.empty(_KERNELS * passes[:, 2].sum(), np.float32), levels, np.array([scale]))
    quantiles = np.arange(1, len(bank.biases) + 1) * (1 + 5**0.5) / 2 % 1
    scratch, feature = _scratch(shape), 0
    for index, count in enumerate(_KERNELS * passes[:, 2]):
        outputs = np.full((_KERNELS, shape.length), np.nan, np.float32)
        _outputs(shape, bank, index, places[rng.integers(len(places), size=_KERNELS)], scratch, outputs)
        outputs.sort()
        top = np.isfinite(outputs).sum(axis=1, keepdims=True) - 1
        ranks = quantiles[feature : feature + count].reshape(_KERNELS, -1) * top
        below, above = (np.take_along_axis(outputs, side(ranks).astype(int), 1) for side in (np.floor, np.ceil))
        bank.biases[feature : feature + count] = (below + (above - below) * (ranks % 1)).ravel()
        feature += count
    return bank


def transform(shape: Shape, bank: Bank, places: Array) -> Array:
    out = np.empty((len(places), len(bank.biases)), np.float32)
    pool.spread(
        lambda part: _transform(shape, bank, places[part], _scratch(shape), out[part]),
        len(places),
        pool.share(len(places), rows_in(shape, 1 << 16)),
    )
    return out
