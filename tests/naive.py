"""Slow, obvious twins of the kernels."""

import math

import numpy as np


def normalised(series):
    """Z-normalise each channel of a (channels, length) array."""
    out = np.zeros(series.shape)
    for source, target in zip(series.astype(float), out, strict=True):
        if source.max() > source.min():
            centred = source - math.fsum(source) / len(source)
            target[:] = centred / (math.hypot(*centred) / math.sqrt(len(source)))
    return out


def euclidean(a, b):
    return math.dist(a.ravel(), b.ravel())


def _cheapest_path(length, radius, diagonal, down, across):
    table = {(-1, -1): 0.0}
    for i in range(length):
        for j in range(max(0, i - radius), min(length, i + radius + 1)):
            table[i, j] = min(
                table.get((i - 1, j - 1), math.inf) + diagonal(i, j),
                table.get((i - 1, j), math.inf) + down(i, j),
                table.get((i, j - 1), math.inf) + across(i, j),
            )
    return table[length - 1, length - 1]


def dtw(a, b, radius, penalty=0.0):
    costs = ((a[:, :, None] - b[:, None, :]) ** 2).sum(axis=0).tolist()

    def aside(i, j):
        return costs[i][j] + penalty

    return math.sqrt(_cheapest_path(a.shape[1], radius, lambda i, j: costs[i][j], aside, aside))


def adtw(a, b, penalty):
    return dtw(a, b, a.shape[1], penalty)


def msm(a, b, cost):
    def insert(point, *ends):
        return cost + max(0, point - max(ends), min(ends) - point)

    def channel(x, y):
        return _cheapest_path(
            len(x),
            len(x),
            lambda i, j: abs(x[i] - y[j]),
            lambda i, j: insert(x[i], x[i - 1], y[j]),
            lambda i, j: insert(y[j], y[j - 1], x[i]),
        )

    return sum(map(channel, a.tolist(), b.tolist()))


def _phrase(words, rest, epsilon, match):
    sizes = [1]
    for word in words:
        if abs(word[0] - rest[0]) <= epsilon:
            gaps = np.abs(word[: len(rest)] - rest[: len(word)])
            if match == "strict":
                fits = np.maximum.accumulate(gaps) <= epsilon
            else:
                fits = np.cumsum(gaps) <= epsilon * np.arange(1, len(gaps) + 1)
            sizes.append(np.flatnonzero(fits)[-1] + 1)
    return int(max(sizes))


def phrase_starts(x, epsilon, match):
    starts, at = [], 0
    while at < len(x):
        words = [x[starts[i] : starts[i + 1] + 1] for i in range(len(starts) - 1)]
        starts.append(at)
        at += _phrase(words, x[at:], epsilon, match)
    return starts


def _spell(source, target, epsilon, delta, match):
    starts, phrases, at = phrase_starts(source, epsilon, match), 0, 0
    while at < len(target):
        words = [source[starts[i] : starts[i + 1] + 1] for i in range(len(starts) - 1) if abs(starts[i] - at) <= delta]
        at += _phrase(words, target[at:], epsilon, match)
        phrases += 1
    return phrases


def dcs(stored, query, epsilon, delta, match="strict", symmetric=True):
    pairs = [*zip(stored, query, strict=True), *(zip(query, stored, strict=True) if symmetric else ())]
    return sum(_spell(source, target, epsilon, delta, match) for source, target in pairs)


MEASURES = {"euclidean": euclidean, "dtw": dtw, "adtw": adtw, "msm": msm, "dcs": dcs}


def nearest(stored, query, k, measure="euclidean", zscore=True, **params):
    """The best k of `stored`, a dict by id, as (id, distance)."""

    def form(values):
        values = np.atleast_2d(np.asarray(values, float))
        return normalised(values) if zscore else values

    query, scored = form(query), []
    for name, values in stored.items():
        series = form(values)
        tie = euclidean(series, query) if measure == "dcs" else 0
        scored.append((MEASURES[measure](series, query, **params), tie, name))
    return [(name, distance) for distance, _, name in sorted(scored)[:k]]
