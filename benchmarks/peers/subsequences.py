"""Peers for matches inside recordings. Each takes .npy files, and gives the mean seconds a query and the matches."""

import warnings

import numpy as np

from benchmarks.timing import best_of

_MOST_COPIED = 2e7  # points, for a peer that needs every window as an array


def _each(search, queries):
    runs = [best_of(lambda query=query: search(query), seconds=1.0) for query in np.load(queries).astype(float)]
    return np.mean([took for took, _ in runs]), [found for _, found in runs]


def stumpy_match(stored, queries, k):
    """One call for each recording. Then again with the windows' statistics at hand."""
    import stumpy

    recordings, length = np.load(stored).astype(float), np.load(queries).shape[1]
    stumpy.config.STUMPY_EXCL_ZONE_DENOM = length / (length - 1.5)  # a zone of length - 1, so no two matches overlap
    stumpy.match(recordings[0, :length], recordings[0, : 4 * length])

    def search(query, statistics):
        found = [
            (distance, row, offset)
            for row, recording in enumerate(recordings)
            for distance, offset in stumpy.match(
                query, recording, max_distance=np.inf, max_matches=k, **statistics[row]
            )
        ]
        return sorted(found)[:k]

    def statistics_of(recording):
        means, spreads = stumpy.core.compute_mean_std(recording, length)
        return {"M_T": means, "Σ_T": spreads, "T_subseq_isconstant": stumpy.core.rolling_isconstant(recording, length)}

    known = list(map(statistics_of, recordings))
    return [_each(lambda query, given=given: search(query, given), queries) for given in ([{}] * len(known), known)]


def ucrdtw(stored, queries, radius):
    import _ucrdtw

    recording = np.load(stored)[0].astype(float)

    def search(query):
        offset, distance = _ucrdtw.ucrdtw(recording, query, (radius + 0.5) / len(query), False)
        return [(distance, 0, offset)]

    return _each(search, queries)


def wildboar(stored, queries, radius):
    from wildboar.distance import pairwise_subsequence_distance

    warnings.simplefilter("ignore", FutureWarning)
    recording = np.load(stored)[0].astype(float)

    def search(query):
        options = {"metric": "scaled_dtw", "metric_params": {"r": (radius + 0.5) / len(query)}, "return_index": True}
        distance, offset = pairwise_subsequence_distance(query, recording, **options)
        return [(distance, 0, offset)]

    return _each(search, queries)


def dtaidistance(stored, queries, radius):
    """It has no z-normalised search of a recording, so it is given the windows ready made, untimed."""
    from dtaidistance.subsequence.dtw import subsequence_search
    from scipy.stats import zscore

    windows = np.lib.stride_tricks.sliding_window_view(np.load(stored)[0].astype(float), np.load(queries).shape[1])
    if windows.size > _MOST_COPIED:
        return None
    windows = np.ascontiguousarray(zscore(windows, axis=1))

    def search(query):
        options = {"window": radius + 1, "use_c": True}
        match = subsequence_search(zscore(query), windows, dists_options=options, use_c=True).best_match()
        return [(match.distance, 0, match.idx)]

    return _each(search, queries)
