"""An index as it is held in memory: built from summaries, and searched beside newer rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np

from app.index import effort, search
from app.index.abreast import BLOCK, VACANT, Abreast
from app.index.codebook import Codebook, float_error
from app.index.codes import Tail, code_leaves
from app.index.effort import Curves
from app.index.search import Layout, Plan, Request
from app.index.sieve import NO_TESTS, Sieve, if_few
from app.index.summaries import Summary, summarise
from app.index.tree import LEAF_SIZE, leaves_of
from app.kernels import pool
from app.kernels.best import Best, merge, nothing_yet, rank
from app.kernels.jit import Array
from app.kernels.memory import aligned_copy
from app.kernels.rows import Rows

_HEAVY = 8 << 20  # bytes that are worth a second core: of heads to read, and of series to measure in float64
_NOTHING = np.empty((1 << 31, 0), np.int64)  # takes no memory
_NO_ROWS = np.empty(0, np.int64)
_FEW = 0.08  # of the rows
_AT_ONCE = 256  # queries that share a pass over the leaves


@dataclass(frozen=True)
class Index:
    layout: Layout
    summary: Summary
    centres: Array  # float32 (leaves, dimensions): the mean summary of each leaf
    covered: int  # the rows from this one on are in the tail
    curves: Curves = field(default_factory=dict)
    loose: float = 0.0  # the share of the series that the codes fail to rule out for an exact query

    @classmethod
    def build(cls, rows: Rows, members: Array, book: Codebook, summary: Summary, summaries: Array) -> Self:
        """An index of the `members` among the rows, which have these `summaries`. It has no graph yet."""
        leaves = leaves_of(summaries)
        codes, outlines = code_leaves(rows.shape, book, rows.places[members], leaves)
        codes = codes._replace(rows=members[codes.rows].astype(np.int32))
        centres = np.add.reduceat(summaries[leaves.order], leaves.cuts[:-1]) / np.diff(leaves.cuts)[:, None]
        graph, positions = np.empty((len(members), 0), np.int32), positions_of(codes.rows, len(rows.places))
        layout = Layout(book, float_error(rows.shape), codes, outlines, graph, positions)
        return cls(layout, summary, centres.astype(np.float32), len(rows.places))

    def with_graph(self, graph: Array) -> Self:
        return replace(self, layout=self.layout._replace(graph=aligned_copy(graph)))

    def without(self, positions: Array) -> Self:
        """An index in which no leaf shows these series. A walk meets them only if the graph has edges to them."""
        codes = self.layout.codes
        leaves = codes.leaves[np.searchsorted(codes.leaves[:, 0], positions, "right") - 1]
        norms = aligned_copy(codes.heads.norms)
        norms[leaves[:, 1] * BLOCK + positions - leaves[:, 0]] = VACANT
        return replace(self, layout=self.layout._replace(codes=codes._replace(heads=Abreast(codes.heads.codes, norms))))

    @property
    def has_graph(self) -> bool:
        return bool(self.layout.graph.shape[1])

    @cached_property
    def tail(self) -> Tail:
        return Tail(self.layout.book, self.covered)

    def rough_plan(self, k: int) -> Plan:
        return Plan(2 * k + 12, 0, exact=False) if self.has_graph else Plan(0, 4 * k + 8 * LEAF_SIZE, exact=False)

    @cached_property
    def plan_for(self) -> Callable[[int, float], Plan | None]:
        """The plan that reaches a recall at some k, by the calibration. None if only an exact search is known to."""
        return lru_cache(1024)(partial(effort.plan_for, self.curves))

    def exact_plan(self, k: int) -> Plan:
        rough = self.rough_plan(k)
        return Plan(rough.breadth, rough.budget, exact=True)

    def leaves_by_summary(self, rows: Rows, places: Array, budget: int) -> Array:
        """For each query, enough leaves for the budget, from the nearest in the space of the summaries on."""
        summaries = summarise(self.summary, rows.shape, self.layout.book.frame, places)
        count = min(len(self.centres), 8 + 2 * budget * len(self.centres) // len(self.layout.codes.rows))
        visits = np.empty((len(places), count), np.int64)
        for visit, summary in zip(visits, summaries, strict=True):
            distances = self._centre_norms - self.centres @ (2 * summary)
            nearest = np.argpartition(distances, count - 1)[:count]
            visit[:] = nearest[distances[nearest].argsort()]
        return visits

    @cached_property
    def _centre_norms(self) -> Array:
        return np.square(self.centres).sum(axis=1)  # type: ignore[no-any-return]

    def nearest(
        self, rows: Rows, request: Request, plan: Plan, k: int, max_distance: float = np.inf
    ) -> tuple[Best, Array]:
        """Each query's ranked neighbours, and whether they are proved to be the nearest."""
        count, held, every = len(request.places), self._held(rows), (0, len(self.centres))
        best, proved = nothing_yet(count, k, max_distance), np.empty(count, np.bool_)
        if count > 1:

            def search_some(part: slice) -> None:
                search.run(held, request.part(part), plan, every, best.part(part), proved[part])

            pool.spread(search_some, count, min(_AT_ONCE, -(-count // pool.threads())))
            return best, proved
        if plan.exact and pool.threads() > 1:
            patience = max(0, _HEAVY - 8 * k * rows.shape.width) // self.layout.book.head_size
            plan = Plan(plan.breadth, plan.budget, exact=True, slack=plan.slack, patience=patience)
        if not search.run(held, request, plan, every, best, proved):
            self._finish_on_all_cores(rows, request, best)
        return best, proved

    def _held(self, rows: Rows) -> Any:
        """`search.hold`, which is kept for as long as the searches are of the same rows."""
        last_rows, held = self._last_held
        if last_rows is not rows:
            self._last_held[:] = rows, (held := search.hold(rows, self.layout, self.tail.covering(rows)))
        return held

    @cached_property
    def _last_held(self) -> list[Any]:
        return [None, None]

    def _finish_on_all_cores(self, rows: Rows, request: Request, best: Best) -> None:
        held, shares = self._held(rows), []

        def finish(span: slice) -> None:
            shares.append(share := best.fork())
            search.run(held, request, Plan(0, 0, exact=True), (span.start, span.stop), share, np.empty(1, np.bool_))

        pool.spread(finish, len(self.centres), -(-len(self.centres) // (2 * pool.threads())))
        for share in shares:
            merge(rows, best, share)
        rank(rows, best)

    def prunes_too_little(self, queries: int) -> bool:
        """Whether a matrix product would beat an exact search, which prepares a series again for each query."""
        return self.loose > 0.04 + 2 / queries


def positions_of(rows: Array, covered: int) -> Array:
    """`Layout.positions`, from `Codes.rows`."""
    positions = np.full(covered + 1, -1, np.int32)
    positions[rows] = np.arange(len(rows))
    return positions[:-1]


def plain_request(places: Array, allowed: Array) -> Request:
    """One that names no leaves, bars no series and lists no rows."""
    nothing = _NOTHING[: len(places)]
    return Request(places, allowed, NO_TESTS, nothing, nothing, _NO_ROWS)


def sifted_request(places: Array, sieve: Sieve) -> Request:
    """It lists the rows that pass, if they are so few that reading each one's body beats reading leaves."""
    request = plain_request(places, sieve.alive[None])
    if not sieve.clauses:
        return request
    if (rows := if_few(tests := sieve.tests(), len(sieve.alive), _FEW)) is None:
        return request._replace(tests=tests)
    return request._replace(tests=tests, only=rows if len(rows) else np.zeros(1, np.int64))  # which then fails them
