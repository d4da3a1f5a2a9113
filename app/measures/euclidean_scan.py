"""Exact Euclidean neighbours for a few queries. One pass in float32 estimates each row, and float64 decides."""

import math

import numpy as np

from app.kernels import shortlist
from app.kernels.best import Best, offer
from app.kernels.frame import narrow
from app.kernels.jit import Array, entry, inlined
from app.kernels.rows import PAD, Rows, euclidean, prepare
from app.measures.corpus import Corpus, Dense, Queries
from app.measures.nearby import squared_distance
from app.measures.sharing import scan_on_all_cores

_ROUNDING = 2.0**-23
_CELLS_A_VALUE = 4  # what reading one costs, in cells of an elastic table


@inlined
def _limit(distance: float, peaks: float, width: int) -> float:
    """The greatest estimate of a row that lies this near. Values round by their size, and so does each lane's sum."""
    limit = (distance + math.sqrt(width) * _ROUNDING * peaks) ** 2
    return limit * (1 + (width // PAD + 64) * _ROUNDING) + 1e-36


@entry
def _scan(rows: Rows, dense: Dense, places: Array, allowed: Array, start: int, stop: int, best: Best) -> None:
    shape, width = rows.shape, dense.values.shape[1]
    asked, stored, narrowed = np.empty(width), np.empty(width), np.empty(width, np.float32)
    estimates, likely = np.empty(stop - start, np.float32), np.empty(best.rows.shape[1], np.int64)
    for query in range(len(places)):
        prepare(shape, places, query, asked)
        peak, mask = narrow(shape, dense.frame, asked, narrowed), allowed[min(query, len(allowed) - 1)]
        shortlist.clear(likely)
        for row in range(start, stop):
            estimates[row - start] = np.nan  # which passes no limit
            if mask[row]:
                estimates[row - start] = squared_distance(dense.values[row], narrowed)
                shortlist.keep(likely, shortlist.candidate(estimates[row - start], row))
                best.examined[query] += 1
        # The likely rows go first, and leave a limit that hardly any other passes.
        count = shortlist.sort(likely)
        for turn in range(count + stop - start):
            row = shortlist.position_of(likely[turn]) if turn < count else start + turn - count
            to_beat = best.distances[query, 0] * dense.frame.scale
            if estimates[row - start] <= _limit(to_beat, peak + dense.peaks[row], width):
                estimates[row - start] = np.nan
                prepare(shape, rows.places, row, stored)
                offer(rows, best, query, euclidean(asked, stored), 0.0, row)


def search(corpus: Corpus, queries: Queries, best: Best) -> None:
    dense = corpus.dense()

    def scan(part: Queries, start: int, stop: int, into: Best) -> None:
        _scan(corpus.rows, dense, part.places, part.allowed, start, stop, into)

    scan_on_all_cores(scan, corpus.rows, queries, best, _CELLS_A_VALUE * corpus.shape.width)
