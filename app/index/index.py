"""An index as it is held in memory: built from summaries, stored as flat arrays, and searched beside newer rows."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from app.index import search
from app.index.abreast import Abreast
from app.index.codebook import Codebook, float_error
from app.index.codes import Codes, Outlines, Tail, code_leaves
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
_AT_ONCE = 256  # queries that share a pass over the leaves
_ALWAYS = sys.maxsize


@dataclass(frozen=True)
class Index:
    layout: Layout
    summary: Summary
    centres: Array  # float32 (leaves, dimensions): the mean summary of each leaf
    covered: int  # the rows from this one on are in the tail

    @classmethod
    def build(cls, rows: Rows, members: Array, book: Codebook, summary: Summary, summaries: Array) -> Self:
        """An index of the `members` among the rows, which have these `summaries`. It has no graph yet."""
        leaves = leaves_of(summaries)
        codes, outlines = code_leaves(rows.shape, book, rows.places[members], leaves)
        codes = codes._replace(rows=members[codes.rows].astype(np.int32))
        centres = np.add.reduceat(summaries[leaves.order], leaves.cuts[:-1]) / np.diff(leaves.cuts)[:, None]
        layout = Layout(book, float_error(rows.shape), codes, outlines, np.empty((len(members), 0), np.int32))
        return cls(layout, summary, centres.astype(np.float32), len(rows.places))

    def with_graph(self, graph: Array) -> Self:
        return replace(self, layout=self.layout._replace(graph=aligned_copy(graph)))

    @property
    def has_graph(self) -> bool:
        return bool(self.layout.graph.shape[1])

    @cached_property
    def tail(self) -> Tail:
        return Tail(self.layout.book, self.covered)

    def arrays(self) -> dict[str, Array]:
        """All but `codes.rows`, which mean something only in one view of a collection."""
        book, error, codes, outlines, graph = self.layout
        numbers = [book.frame.scale, book.head_step, error, codes.head_error, codes.body_error]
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
        }

    @classmethod
    def of(cls, stored: dict[str, Array], rows: Array, covered: int) -> Self:
        """The inverse of `arrays`. It copies them: random reads are much faster from huge pages than from a file's."""

        def held(name: str) -> Array:
            return aligned_copy(stored[name])

        scale, head_step, error, head_error, body_error = stored["numbers"].tolist()
        heads = Abreast(held("heads"), held("head_norms"))
        frame, head_size = Frame(held("levels"), scale), 4 * heads.codes.shape[1]
        layout = Layout(
            Codebook(frame, held("mean"), held("basis"), held("steps"), head_size, head_step),
            error,
            Codes(heads, held("bodies"), rows.astype(np.int32), held("leaves"), head_error, body_error),
            Outlines(Abreast(held("centre_heads"), held("centre_norms")), held("boxes")),
            held("graph"),
        )
        return cls(layout, summary_of(held("summary")), held("centres"), covered)

    def exact_plan(self, k: int) -> Plan:
        return Plan(2 * k + 12, 0, True, _ALWAYS) if self.has_graph else Plan(0, 4 * k + 8 * LEAF_SIZE, True, _ALWAYS)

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

    def nearest(self, rows: Rows, request: Request, plan: Plan, k: int, max_distance: float = np.inf) -> tuple[Best, Array]:
        """Each query's ranked neighbours, and whether they are proved to be the nearest."""
        count, tail, every = len(request.places), self.tail.covering(rows), (0, len(self.centres))
        best, proved = nothing_yet(count, k, max_distance), np.empty(count, np.bool_)
        if count > 1:

            def search_some(part: slice) -> None:
                search.run(rows, self.layout, tail, request.part(part), plan, every, best.part(part), proved[part])

            pool.spread(search_some, count, min(_AT_ONCE, -(-count // pool.threads())))
        else:
            if plan.exact and pool.threads() > 1:
                plan = Plan(plan.breadth, plan.budget, True, _HEAVY // self.layout.book.head_size)
            if not search.run(rows, self.layout, tail, request, plan, every, best, proved):
                self._finish_on_all_cores(rows, tail, request, best)
        rank(rows, best)
        return best, proved

    def _finish_on_all_cores(self, rows: Rows, tail: Codes, request: Request, best: Best) -> None:
        shares: list[Best] = []

        def finish(span: slice) -> None:
            shares.append(share := best.fork())
            plan, proved = Plan(0, 0, True, _ALWAYS), np.empty(1, np.bool_)
            search.run(rows, self.layout, tail, request, plan, (span.start, span.stop), share, proved)

        pool.spread(finish, len(self.centres), -(-len(self.centres) // (2 * pool.threads())))
        for share in shares:
            merge(rows, best, share)


def plain_request(places: Array, allowed: Array) -> Request:
    nothing = np.empty((len(places), 0), np.int64)
    return Request(places, allowed, nothing, nothing)
