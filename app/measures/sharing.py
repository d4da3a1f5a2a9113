"""A scan, shared out among the cores."""

import threading
from collections.abc import Callable

from app.kernels import pool
from app.kernels.best import Best, merge, nothing_yet
from app.kernels.rows import Rows
from app.measures.corpus import Queries

Scan = Callable[[Queries, int, int, Best], None]  # searches the rows from a start to a stop

_WORTH_A_THREAD = 3e7  # cells
# Work can be given up only between slices. One of rows costs some pruning, so it is the larger.
_SLICE_OF_QUERIES, _SLICE_OF_ROWS = 2e9, 1e10
_FEWEST_ROWS = 64  # in a slice, since so many are compared abreast


def _scan_by_rows(scan: Scan, rows: Rows, queries: Queries, best: Best, cells: float) -> None:
    count, lock = len(rows.places), threading.Lock()

    def scan_share(part: slice) -> None:
        share = nothing_yet(*best.rows.shape)
        with lock:
            share.distances[:] = best.distances[:, :1]  # what the slices before it left to beat
        scan(queries, part.start, part.stop, share)
        with lock:
            merge(rows, best, share)

    pool.spread(scan_share, count, max(_FEWEST_ROWS, min(-(-count // pool.threads()), int(_SLICE_OF_ROWS / cells))))


def scan_on_all_cores(scan: Scan, rows: Rows, queries: Queries, best: Best, cells: float) -> None:
    """Share a scan out by queries or, if they are too few, by rows. `cells` is the cost of one pair."""
    count, asked = len(rows.places), len(queries.places)
    each = cells * count

    def scan_some(part: slice) -> None:
        if each > _SLICE_OF_ROWS:
            _scan_by_rows(scan, rows, queries.part(part), best.part(part), cells)
        else:
            scan(queries.part(part), 0, count, best.part(part))

    if each * asked < _WORTH_A_THREAD:
        scan(queries, 0, count, best)
    elif asked >= pool.threads() or count < 256:
        pool.spread(scan_some, asked, pool.share(asked, min(256, int(_SLICE_OF_QUERIES / max(each, 1)))))
    else:
        _scan_by_rows(scan, rows, queries, best, cells)
