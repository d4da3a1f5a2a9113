"""Exact Euclidean neighbours for a batch. A float32 matrix product rules pairs out, and float64 decides."""

import numpy as np

from app.kernels import pool
from app.kernels.best import Best, offer
from app.kernels.frame import Frame, narrowed
from app.kernels.jit import Array, entry
from app.kernels.rows import Rows, euclidean, prepare, prepared, rows_in
from app.measures.corpus import Queries

FEWEST_QUERIES = 8  # that repay preparing every row


@entry
def _confirm(rows: Rows, first: int, squares: Array, asked: Array, allowed: Array, scale: float, best: Best) -> None:
    """`squares` has a lower bound for each row from `first` on and each query, in a frame of this scale."""
    series, limits = np.empty(asked.shape[1]), (best.distances[:, 0] * scale) ** 2 + 1e-30
    for row in range(first, first + len(squares)):
        bounds, is_prepared = squares[row - first], False
        for query in range(len(asked)):
            if bounds[query] <= limits[query] and allowed[min(query, len(allowed) - 1), row]:
                if not is_prepared:
                    prepare(rows.shape, rows.places, row, series)
                    is_prepared = True
                offer(rows, best, query, euclidean(asked[query], series), 0.0, row)
                limits[query] = (best.distances[query, 0] * scale) ** 2 + 1e-30


def search(rows: Rows, frame: Frame, queries: Queries, best: Best) -> None:
    shape = rows.shape
    # Rounding, in the values and in a sum of their products, takes at most this share of the two squared norms.
    trusted, step = np.float32(1 - (shape.width + 16) * 2.0**-21), min(2048, max(16, rows_in(shape, 1 << 18)))

    def norms(series: Array) -> Array:
        return np.einsum("ij,ij->i", series, series) * trusted  # type: ignore[no-any-return]

    def scan(part: slice) -> None:
        some, into = queries.part(part), best.part(part)
        exact, asked = prepared(shape, some.places), narrowed(shape, frame, some.places)[0]
        doubled, own = (-2 * asked).T, norms(asked)
        for first in range(0, len(rows.places), step):
            pool.check()
            stored = narrowed(shape, frame, rows.places[first : first + step])[0]
            squares = stored @ doubled
            squares += own
            squares += norms(stored)[:, None]
            _confirm(rows, first, squares, exact, some.allowed, frame.scale, into)
        into.examined[:] += np.count_nonzero(some.allowed, axis=1)

    count = len(queries.places)
    threads = pool.threads() if count * len(rows.places) * shape.width > 1 << 22 else 1
    pool.spread(scan, count, min(256, rows_in(shape, 1 << 23), -(-count // threads)))
