"""Peers for classification. Each takes a .npz of z-normalised `train` and `test`, and gives seconds for one query."""

import numpy as np

from benchmarks.timing import best_of


def _load(path, most):
    with np.load(path) as stored:
        return stored["train"], stored["labels"], stored["test"][:most]


def wildboar(path, most, metric, params):
    """Seconds, and each query's distance to its nearest neighbour."""
    from wildboar.distance import argmin_distance

    train, _, test = _load(path, most)
    seconds, (_, distances) = best_of(
        lambda: argmin_distance(test, train, k=1, metric=metric, metric_params=params, return_distance=True, n_jobs=1)
    )
    return seconds / len(test), distances.ravel()


def dtaidistance(path, most, radius):
    from dtaidistance.subsequence.dtw import subsequence_search

    train, _, test = _load(path, most)
    options = {"window": radius + 1, "use_c": True}

    def nearest(query):
        return subsequence_search(query, train, dists_options=dict(options), use_c=True).kbest_matches(k=1)[0].distance

    seconds, distances = best_of(lambda: [nearest(query) for query in test])
    return seconds / len(test), distances


def minirocket(path, most):
    from aeon.classification.convolution_based import MiniRocketClassifier

    train, labels, test = _load(path, most)
    classifier = MiniRocketClassifier(n_jobs=1, random_state=0).fit(train[:, None], labels)
    classifier.predict(test[:1, None])
    return best_of(lambda: classifier.predict(test[:, None]))[0] / len(test)


def all_of(calls):
    """Several of the above in one process, because importing them is slow."""
    return {name: globals()[function](**arguments) for name, (function, arguments) in calls.items()}


def one_pair(length, channels, radius):
    """Seconds for one DTW distance in dtaidistance's C, with no pruning."""
    from dtaidistance import dtw_ndim

    series = np.random.default_rng(0).standard_normal((max(2, min(60, 20_000 // length)), length, channels))
    pairs = len(series) * (len(series) - 1) // 2
    return best_of(lambda: dtw_ndim.distance_matrix_fast(series, window=radius + 1, parallel=False))[0] / pairs
