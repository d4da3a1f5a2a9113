"""SAX words, and SEAsam, which samples a collection evenly in their order (Wang and Palpanas, 2021)."""

from statistics import NormalDist

import numpy as np

from app.kernels.jit import Array

DIMENSIONS = 16  # of every summary
_BREAKPOINTS = np.array([NormalDist().inv_cdf(step / 256) for step in range(1, 256)], np.float32)


def symbols(summaries: Array) -> Array:
    """Each value as one of 256 symbols, which are equally likely if its dimension is Gaussian."""
    sample = summaries[:: 1 + len(summaries) // 50_000].astype(np.float64)
    words = np.empty(summaries.shape, np.uint8)
    for dimension, (mean, spread) in enumerate(zip(sample.mean(axis=0), sample.std(axis=0), strict=True)):
        words[:, dimension] = np.searchsorted(
            (mean + spread * _BREAKPOINTS).astype(np.float32), summaries[:, dimension]
        )
    return words


def inverse_sax_order(words: Array) -> Array:
    """Sort by the words' bits, interleaved from the most significant, so that like series come together."""
    planes = np.stack([np.packbits(words >> bit & 1, axis=1) for bit in range(7, -1, -1)], axis=1)
    keys = planes.reshape(len(words), -1).view(">u8").astype(np.uint64)
    return np.lexsort(keys.T[::-1])


def seasam(paa: Array, count: int) -> Array:
    """Rows at equal strides. The strides are fractional: whole ones would leave the top of the order unsampled."""
    count = min(count, len(paa))
    return inverse_sax_order(symbols(paa))[((np.arange(count) + 0.5) * len(paa) / count).astype(int)]  # type: ignore[no-any-return]
