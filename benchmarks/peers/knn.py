"""Peers for k nearest neighbours. Each function takes the .npy files of the stored series and of the queries."""

import os
from pathlib import Path

import faiss
import numpy as np

from benchmarks.timing import each, timed

K = 10
THREADS = int(os.environ["OMP_NUM_THREADS"])
_BREADTHS = (10, 12, 14, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512, 768, 1024, 1536, 2048)


def _one_at_a_time(search, queries, count):
    asked = np.load(queries)
    return each(search, asked[:: len(asked) // count, None])[0]


def flat(stored, queries, count=50):
    index = faiss.IndexFlatL2((series := np.load(stored)).shape[1])
    index.add(series)
    return _one_at_a_time(lambda query: index.search(query, K), queries, count)


def panorama(stored, queries, count=200):
    size = (series := np.load(stored)).shape[1]
    index = faiss.IndexPreTransform(faiss.PCAMatrix(size, size), faiss.IndexFlatL2Panorama(size, 8, 512))
    index.train(series[::20])
    index.add(series)
    return _one_at_a_time(lambda query: index.search(query, K), queries, count)


def messi(stored, queries, count=25):
    import daisy

    index, series = daisy.Messi(daisy.DistanceType.L2_SQUARED), np.load(stored)
    index.setNumThreads(THREADS)
    index.buildIndex(series)
    return _one_at_a_time(lambda query: index.searchIndex(query, K), queries, count)


def matrix_product(stored, queries, block=4096):
    """Seconds for all the queries at once, and their neighbours. Only rows that a block improves are looked into."""
    series, asked = np.load(stored), np.load(queries)
    halves = np.einsum("ij,ij->i", series, series) / 2

    def search():
        scores, rows = np.full((len(asked), K), -np.inf, np.float32), np.zeros((len(asked), K), np.int64)
        products = np.empty((len(asked), block), np.float32)
        for start in range(0, len(series), block):
            some = series[start : start + block]
            found = np.matmul(asked, some.T, out=products[:, : len(some)])
            found -= halves[start : start + block]
            better = np.flatnonzero(found.max(axis=1) > scores.min(axis=1))
            both = np.hstack([scores[better], found[better]])
            top = np.argpartition(both, -K)[:, -K:]
            rows[better] = np.where(top < K, np.take_along_axis(rows[better], top % K, 1), top - K + start)
            scores[better] = np.take_along_axis(both, top, 1)
        return rows

    return timed(search)


def _sweep(search, queries, truth):
    """Recall and seconds a query, at rising breadth."""
    asked, expected, points = np.load(queries)[:, None], np.load(truth), []
    for breadth in _BREADTHS:
        seconds, found = each(lambda query, breadth=breadth: search(query, breadth), asked, rounds=2)
        points.append(((np.concatenate(found)[:, :, None] == expected[:, None]).any(axis=2).mean(), seconds))
        if points[-1][0] >= 0.99:
            break
    return points


def build_hnsw(stored, links):
    series = np.load(stored)
    index = faiss.IndexHNSWFlat(series.shape[1], links)
    index.hnsw.efConstruction = 100
    seconds = timed(lambda: index.add(series))[0]
    faiss.write_index(index, str(Path(stored).with_suffix(f".hnsw{links}")))
    return seconds


def hnsw(stored, queries, truth, links):
    index = faiss.read_index(str(Path(stored).with_suffix(f".hnsw{links}")))

    def search(query, breadth):
        index.hnsw.efSearch = breadth
        return index.search(query, K)[1]

    return _sweep(search, queries, truth)


def build_symphonyqg(stored):
    import rabitqlib

    index = rabitqlib.SymqgIndex((series := np.load(stored)).shape[1], seed=1)
    index.add(series, num_threads=THREADS)
    index.save(Path(stored).with_suffix(".symqg"))


def symphonyqg(stored, queries, truth):
    import rabitqlib

    index = rabitqlib.SymqgIndex.load(Path(stored).with_suffix(".symqg"))
    return _sweep(lambda query, breadth: index.search(query, K, breadth)[0], queries, truth)
