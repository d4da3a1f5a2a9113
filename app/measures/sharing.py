"""A scan, shared out among the cores."""

from collections.abc import Callable

from app.kernels import pool
from app.kernels.best import Best, merge
from app.kernels.rows import Rows
from app.measures.corpus import Queries

Scan = Callable[[Queries, int, int, Best], None]  # searches the rows from a start to a stop

_WORTH_A_THREAD = 3e7  # cells


def scan_on_all_cores(scan: Scan, rows: Rows, queries: Queries, best: Best, cells: float) -> None:
    """Share a scan out by queries or, if they are too few, by rows. `cells` is the cost of one pair."""
    count, asked = len(rows.places), len(queries.places)
    if pool.threads() == 1 or cells * count * asked < _WORTH_A_THREAD:
        scan(queries, 0, count, best)
    elif asked >= pool.threads() or count < 256:
        pool.spread(lambda part: scan(queries.part(part), 0, count, best.part(part)), asked, pool.share(asked, 256))
    else:
        shares: list[Best] = []

        def scan_share(part: slice) -> None:
            shares.append(share := best.fork())
            scan(queries, part.start, part.stop, share)

        pool.spread(scan_share, count, -(-count // pool.threads()))
        for share in shares:
            merge(rows, best, share)
