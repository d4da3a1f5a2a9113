"""The true neighbours, and how many of them a search found."""

import numpy as np

from benchmarks import data


def brute_force(series, queries, k=10):
    """The nearest rows and their distances. A float32 product shortlists, and float64 decides."""
    rows, distances = [], []
    for some in np.array_split(queries, 1 + len(queries) // 100):
        for query, products in zip(some, some @ series.T, strict=True):
            near = np.argpartition(products, -4 * k)[-4 * k :]
            both = data.normalised(np.vstack([query, series[near]]).astype(float))
            exact = np.linalg.norm(both[1:] - both[0], axis=1)
            rows.append(near[exact.argsort()[:k]])
            distances.append(np.sort(exact)[:k])
    return np.array(rows), np.array(distances)


def recall_of(found, truth):
    return float((truth[:, :, None] == found[:, None]).any(axis=2).mean())
