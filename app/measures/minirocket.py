"""MiniRocket features (Dempster, Schmidt and Webb, 2021), of a series and of its first differences.

A kernel has nine taps of -1, three of them raised to 2, which makes 84. Each runs at several dilations, and a feature
is the share of its output that lies above a bias. The biases are quantiles of that output on some stored series.
"""

from typing import NamedTuple

import numpy as np

from app.kernels import pool
from app.kernels.jit import Array, entry, f32, inlined, kernel, u64
from app.kernels.memory import aligned, rounded_up
from app.kernels.rows import Shape, prepare, rows_in
from app.kernels.simd import Vec, count_bits, load, short_keys, splat, store

_KERNELS, _PAIRS = 84, 28  # a pair is the first two raised taps, and its kernels share their sum
# On the values and on the differences: a kernel's biases in all, and the most dilations that they are spread over.
_BIASES, _DILATIONS = (119, 48), (24, 12)
FEATURES = _KERNELS * _BIASES[0]  # of the values
_LANES = 64
_LEAST, _MOST = -(2**15), 2**15 - 1


class Bank(NamedTuple):
    """Passes over a series. Each runs all kernels at one dilation, on the values or on their differences."""

    passes: Array  # int64 (passes, 3): whether on differences, the dilation, and the biases of each kernel
    channels: Array  # int64 (passes, pairs, 10): how many channels a pair's kernels sum, and then which
    biases: Array  # int16, by pass and then by kernel: see `short_keys`
    levels: Array  # float64: as in `Frame`
    scale: Array  # float64 (1)

    def without_differences(self) -> "Bank":
        count = int((self.passes[:, 0] == 0).sum())
        return self._replace(passes=self.passes[:count], channels=self.channels[:count], biases=self.biases[:FEATURES])


class _Scratch(NamedTuple):
    series: Array  # float64, prepared
    sources: Array  # float32 (channels, 3 * room + 16): the values or differences, between zeros
    taps: Array  # float32 (channels, 10, room): three times the source at each tap, and then its negated sum over them
    pair: Array  # float32 (room)
    ceilings: Array  # int16 (2, room): `_LEAST` where an output does not count, with padding and without
    output: Array  # int16 (room)


def _scratch(shape: Shape) -> _Scratch:
    room = rounded_up(shape.length, _LANES)
    return _Scratch(
        np.empty(shape.width),
        np.zeros((shape.channels, 3 * room + 16), np.float32),
        aligned((shape.channels, 10, room), np.float32),
        aligned((room,), np.float32),
        aligned((2, room), np.int16),
        aligned((room,), np.int16),
    )


@kernel
def _load_sources(shape: Shape, bank: Bank, differences: int, scratch: _Scratch) -> None:
    for channel in range(shape.channels):
        values, level = scratch.series[channel * shape.stride :], bank.levels[channel]
        source = scratch.sources[channel, len(scratch.output) + 8 :]
        source[shape.length - 1] = 0
        for i in range(shape.length - differences):
            value = values[i + differences] - (values[i] if differences else level)
            source[i] = min(max(value * bank.scale[0], -1e12), 1e12)


@kernel
def _begin_pass(shape: Shape, bank: Bank, index: int, scratch: _Scratch) -> tuple[int, int]:
    """Return the length of the source, and how much of each end the kernels that use no padding leave out."""
    length, dilation, room = shape.length - bank.passes[index, 0], bank.passes[index, 1], len(scratch.output)
    edge = 4 * dilation if length > 8 * dilation else 0
    for channel in range(shape.channels):
        source, taps = scratch.sources[channel, room + 8 :], scratch.taps[channel]
        for i in range(0, room, _LANES):
            negated = splat(f32(0), _LANES)
            for tap in range(9):
                points = load(source, i + (tap - 4) * dilation, _LANES)
                store(taps, tap * room + i, points * 3)
                negated -= points
            store(taps, 9 * room + i, negated)
    padded, unpadded = scratch.ceilings[0], scratch.ceilings[1]
    for i in range(room):
        padded[i] = _MOST if i < length else _LEAST
        unpadded[i] = _MOST if edge <= i < length - edge else _LEAST
    return length, edge


@inlined
def _tapped(scratch: _Scratch, channels: Array, tap: int, i: int) -> Vec:
    at, step = tap * len(scratch.output) + i, 10 * len(scratch.output)
    points = load(scratch.taps, channels[1] * step + at, _LANES)
    for slot in range(1, channels[0]):
        points += load(scratch.taps, channels[u64(slot + 1)] * step + at, _LANES)
    return points


@inlined
def _pass(shape: Shape, bank: Bank, index: int, scratch: _Scratch, first: int, features: Array, outputs: Array) -> None:
    """Fill in the pass's features from `first` on or, if there are `outputs`, a row of those for each kernel."""
    (length, edge), room, count = _begin_pass(shape, bank, index, scratch), len(scratch.output), bank.passes[index, 2]
    shares, feature, which, pair = (f32(1 / length), f32(1 / (length - 2 * edge))), u64(first), 0, 0
    for a in range(7):
        for b in range(a + 1, 8):
            channels = bank.channels[index, pair]
            for i in range(0, room, _LANES):
                two = _tapped(scratch, channels, a, i) + _tapped(scratch, channels, b, i)
                store(scratch.pair, i, two + _tapped(scratch, channels, 9, i))
            for c in range(b + 1, 9):
                trimmed = (index + which) & 1
                start, stop = edge * trimmed // _LANES * _LANES, length - edge * trimmed
                for i in range(start, stop, _LANES):
                    keys = short_keys(load(scratch.pair, i, _LANES) + _tapped(scratch, channels, c, i))
                    keys = min(keys, load(scratch.ceilings, trimmed * room + i, _LANES))
                    store(scratch.output, i, keys)
                for i in range(start, stop if len(outputs) else start, _LANES):
                    store(outputs, which * room + i, load(scratch.output, i, _LANES))
                share = shares[1] if trimmed else shares[0]
                for _ in range(count if len(features) else 0):
                    bias, above = splat(bank.biases[feature], _LANES), 0
                    for i in range(start, stop, _LANES):
                        above += count_bits(load(scratch.output, i, _LANES) > bias)
                    features[feature] = f32(above) * share
                    feature += u64(1)
                which += 1
            pair += 1


@entry
def _transform(shape: Shape, bank: Bank, places: Array, scratch: _Scratch, out: Array) -> None:
    for row in range(len(places)):
        prepare(shape, places, row, scratch.series)
        first = 0
        for index in range(len(bank.passes)):
            if index == 0 or bank.passes[index, 0] != bank.passes[index - 1, 0]:
                _load_sources(shape, bank, bank.passes[index, 0], scratch)
            _pass(shape, bank, index, scratch, first, out[row], scratch.output[:0])
            first += _KERNELS * bank.passes[index, 2]


@entry
def _outputs(shape: Shape, bank: Bank, index: int, places: Array, scratch: _Scratch, every: Array, out: Array) -> None:
    """Each kernel's output in one pass, on a series of its own."""
    for which in range(_KERNELS):
        prepare(shape, places, which, scratch.series)
        _load_sources(shape, bank, bank.passes[index, 0], scratch)
        _pass(shape, bank, index, scratch, 0, scratch.pair[:0], every[0])
        for i in range(out.shape[1]):
            out[which, i] = every[which, i]


def value_of(keys: Array) -> Array:
    """About the float32 that has each key."""
    return ((keys ^ (keys >> 15 & _MOST)).astype(np.int32) << 16).view(np.float32)  # type: ignore[no-any-return]


def _key_of(values: Array) -> Array:
    top = (values.astype(np.float32).view(np.int32) >> 16).astype(np.int16)
    return top ^ (top >> 15 & _MOST)


def _passes(length: int, differences: int) -> list[tuple[int, int, int]]:
    """Dilations spread evenly in the exponent, until a kernel spans the series. Equal ones pool their biases."""
    top = np.log2(max(length - differences - 1, 8) / 8)
    biases, most = _BIASES[differences], _DILATIONS[differences]
    dilations, counts = np.unique(np.logspace(0, top, most, base=2).astype(int), return_counts=True)
    counts = counts * biases // most
    counts += np.bincount(np.arange(biases - counts.sum()) % len(counts), minlength=len(counts))
    return [(differences, dilation, count) for dilation, count in zip(dilations, counts, strict=True)]


def fit(shape: Shape, places: Array, levels: Array, scale: float, rng: np.random.Generator) -> Bank:
    passes = np.array(_passes(shape.length, 0) + (_passes(shape.length, 1) if shape.length > 1 else []))
    most = min(shape.channels, 9)
    channels = np.zeros((len(passes), _PAIRS, 10), np.int64)
    channels[..., 0] = 2 ** rng.uniform(0, np.log2(most + 1), (len(passes), _PAIRS))
    channels[..., 1 : most + 1] = rng.random((len(passes), _PAIRS, shape.channels)).argsort()[..., :most]
    bank = Bank(passes, channels, np.empty(_KERNELS * passes[:, 2].sum(), np.int16), levels, np.array([scale]))
    quantiles = np.arange(1, len(bank.biases) + 1) * (1 + 5**0.5) / 2 % 1
    scratch, feature = _scratch(shape), 0
    for index, count in enumerate(_KERNELS * passes[:, 2]):
        every, outputs = np.full((2, _KERNELS, len(scratch.output)), _LEAST, np.int16)
        _outputs(shape, bank, index, places[rng.integers(len(places), size=_KERNELS)], scratch, every, outputs)
        outputs.sort()
        first = (outputs == _LEAST).sum(axis=1, keepdims=True)
        ranks = first + quantiles[feature : feature + count].reshape(_KERNELS, -1) * (outputs.shape[1] - 1 - first)
        below, above = (value_of(np.take_along_axis(outputs, end(ranks).astype(int), 1)) for end in (np.floor, np.ceil))
        bank.biases[feature : feature + count] = _key_of(below + (above - below) * (ranks % 1)).ravel()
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
