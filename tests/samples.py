"""Seeded series for tests, and the means to hand them to kernels."""

import numpy as np

from app.kernels.ids import texts_of
from app.kernels.rows import Rows, places_of, shape_of
from app.measures.corpus import Corpus, unseeded

KINDS = ["walk", "noise", "steps", "offset", "tiny", "mixed"]


def series(rng, kind, count, length, channels=1):
    """Shaped (count, channels, length)."""
    noise = rng.normal(size=(count, channels, length))
    walks = noise.cumsum(axis=2)
    if kind == "steps":  # few distinct values: flat series, duplicates and tied distances
        return rng.integers(0, 3, noise.shape).astype(float) * rng.integers(0, 2, (count, 1, 1))
    if kind == "mixed":
        return walks * 10.0 ** rng.integers(-6, 7, (count, 1, 1)) + 1e6 * rng.integers(0, 2, (count, 1, 1))
    return {"walk": walks, "noise": noise, "offset": walks + 1e8, "tiny": walks * 1e-30}[kind]


def places(values):
    """The caller keeps `values`, a C-contiguous (count, channels, length) array, alive."""
    count, channels, length = values.shape
    return places_of(values, np.arange(count + 1) * channels * length, channels)


def names(count):
    """Ids whose order is not that of the rows."""
    return [f"s{row * 7919 % 100_003}" for row in range(count)]


def corpus(values, zscore=True):
    shape = shape_of(values.shape[1], values.shape[2], zscore=zscore)
    return Corpus(Rows(shape, places(values), *texts_of(names(len(values)))))


def queries(values, allowed):
    return unseeded(places(values), np.atleast_2d(allowed))


def assert_same_neighbors(found, expected, spread=0.0):
    """Lists of (id, distance). Ids may differ only where distances agree to a rounding error."""
    assert len(found) == len(expected)
    distances = np.array([distance for _, distance in expected])
    np.testing.assert_allclose([distance for _, distance in found], distances, rtol=1e-6, atol=1e-7 * spread)
    for rank, ((name, _), (expected_name, distance)) in enumerate(zip(found, expected, strict=True)):
        tied = np.isclose(distances, distance, rtol=1e-6, atol=1e-7 * spread)
        assert name == expected_name or tied.sum() > 1 or rank == len(expected) - 1
    assert len({name for name, _ in found}) == len(found)
