"""An index as it is held in memory: built from summaries, stored as flat arrays, and searched beside newer rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from app.index import search
from app.index.abreast import BLOCK, VACANT, Abreast
from app.index.codebook import Codebook, float_error
from app.index.codes import Codes, Outlines, Tail, code_leaves
from app.index.effort import Curves, plan_for
from app.index.search import Layout, Plan, Request
from app.index.summaries import Summary, summarise, summary_of
from app.index.tree import LEAF_SIZE, leaves_of
from app.kernels import pool
from app.kernels.best import Best, merge, nothing_yet, rank
from app.kernels.frame import Frame
from app.kernels.jit import Array
from app.kernels.memory import aligned_copy
from app.kernels.rows import Rows

_HEAVY = 8 << 20  # bytes of heads that are worth a second core
_NOTHING = np.empty((1 << 31, 0), np.int64)  # takes no memory
_NO_ROWS = np.empty(0, np.int64)
_FEW = 0.04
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
        graph, positions = np.empty((len(members), 0), np.int32), _positions(codes.rows, len(rows.places))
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

    def arrays(self) -> dict[str, Array]:
        """All but `codes.rows`, which mean something only in one view of a collection."""
        book, error, codes, outlines, graph, _ = self.layout
        numbers = [book.frame.scale, book.head_step, error, codes.head_error, codes.body_error, self.loose]
        return {
            "numbers": np.array(numbers),
            "levels": book.frame.levels,
            "mean": book.mean,
            "basis": book.basis,
            "steps": book.steps,
            "heads": codes.heads.codes,
            "head_norms": codes.heads.norms,
            "bodies": codes.bodies,
            "leaves": codes.leaves,
            "centre_heads": outlines.centres.codes,
            "centre_norms": outlines.centres.norms,
            "boxes": outlines.boxes,
            "graph": graph,
            "summary": self.summary.stored,
            "centres": self.centres,
            **{f"plans {k}": curve for k, curve in self.curves.items()},
        }

    @classmethod
    def of(cls, stored: dict[str, Array], rows: Array, covered: int) -> Self:
        """The inverse of `arrays`. It copies them: random reads are much faster from huge pages than from a file's."""

        def held(name: str) -> Array:
            return aligned_copy(stored[name])

        error, head_error, body_error = stored["numbers"][2:5].tolist()
        heads = Abreast(held("heads"), held("head_norms"))
        layout = Layout(
            codebook_of(stored),
            error,
            Codes(heads, held("bodies"), rows.astype(np.int32), held("leaves"), head_error, body_error),
            Outlines(Abreast(held("centre_heads"), held("centre_norms")), held("boxes")),
            held("graph"),
            _positions(rows, covered),
        )
        return cls(
            layout, summary_of(held("summary")), held("centres"), covered, curves_of(stored), looseness_of(stored)
        )

    def rough_plan(self, k: int) -> Plan:
        return Plan(2 * k + 12, 0, False) if self.has_graph else Plan(0, 4 * k + 8 * LEAF_SIZE, False)

    def plan_for(self, k: int, recall: float) -> Plan | None:
        """The plan that reaches a recall, by the calibration. None if only an exact search is known to."""
        if (k, recall) not in self._plans:
            if len(self._plans) > 1024:
                self._plans.clear()
            self._plans[k, recall] = plan_for(self.curves, k, recall)
        return self._plans.get((k, recall))

    @cached_property
    def _plans(self) -> dict[tuple[int, float], Plan | None]:
        return {}

    def exact_plan(self, k: int) -> Plan:
        rough = self.rough_plan(k)
        return Plan(rough.breadth, rough.budget, True)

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
            plan = Plan(plan.breadth, plan.budget, True, plan.slack, _HEAVY // self.layout.book.head_size)
        if not search.run(held, request, plan, every, best, proved):
            self._finish_on_all_cores(rows, request, best)
        return best, proved

    def _held(self, rows: Rows) -> Any:
        last_rows, held = self._last
        if last_rows is not rows:
            self._last[:] = rows, (held := search.hold(rows, self.layout, self.tail.covering(rows)))
        return held

    @cached_property
    def _last(self) -> list[Any]:
        return [None, None]

    def _finish_on_all_cores(self, rows: Rows, request: Request, best: Best) -> None:
        held, shares = self._held(rows), []

        def finish(span: slice) -> None:
            shares.append(share := best.fork())
            search.run(held, request, Plan(0, 0, True), (span.start, span.stop), share, np.empty(1, np.bool_))

        pool.spread(finish, len(self.centres), -(-len(self.centres) // (2 * pool.threads())))
        for share in shares:
            merge(rows, best, share)
        rank(rows, best)

    def prunes_too_little(self, queries: int) -> bool:
        """Whether a matrix product would beat an exact search, which prepares a series again for each query."""
        return queries >= 8 and self.loose > 0.04 + 2 / queries

    def if_few(self, allowed: Array) -> Array | None:
        """The allowed rows, if they are so few that reading each one's body beats reading leaves."""
        if np.count_nonzero(allowed) > _FEW * len(allowed):
            return None
        rows = np.flatnonzero(allowed)
        return rows if len(rows) else np.zeros(1, np.int64)  # a row that is not allowed stands for none


def _positions(rows: Array, covered: int) -> Array:
    positions = np.full(covered + 1, -1, np.int32)
    positions[rows] = np.arange(len(rows))
    return positions[:-1]


def codebook_of(stored: dict[str, Array]) -> Codebook:
    levels, mean, basis, steps = (aligned_copy(stored[name]) for name in ("levels", "mean", "basis", "steps"))
    scale, head_step = stored["numbers"][:2].tolist()
    return Codebook(Frame(levels, scale), mean, basis, steps, 4 * stored["heads"].shape[1], head_step)


def curves_of(stored: dict[str, Array]) -> Curves:
    return {int(name.split()[1]): stored[name].copy() for name in stored if name.startswith("plans ")}


def looseness_of(stored: dict[str, Array]) -> float:
    return float(stored["numbers"][5:].sum())


def plain_request(places: Array, allowed: Array) -> Request:
    nothing = _NOTHING[: len(places)]
    return Request(places, allowed, nothing, nothing, _NO_ROWS)
