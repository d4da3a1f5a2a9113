"""An index as flat arrays by name, and back. Stores depend on these names, and on the order of the numbers."""

from typing import NamedTuple

import numpy as np

from app.index.abreast import Abreast
from app.index.codebook import Codebook
from app.index.codes import Codes, Outlines
from app.index.effort import Curves
from app.index.index import Index, positions_of
from app.index.search import Layout
from app.index.summaries import summary_of
from app.kernels.frame import Frame
from app.kernels.jit import Array
from app.kernels.memory import aligned_copy


class Numbers(NamedTuple):
    scale: float
    head_step: float
    float_error: float
    head_error: float
    body_error: float
    loose: float = 0.0  # which older indexes lack


def arrays_of(index: Index) -> dict[str, Array]:
    """All but `codes.rows`, which mean something only in one view of a collection."""
    book, error, codes, outlines, graph, _ = index.layout
    numbers = Numbers(book.frame.scale, book.head_step, error, codes.head_error, codes.body_error, index.loose)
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
        "summary": index.summary.stored,
        "centres": index.centres,
        **{f"plans {k}": curve for k, curve in index.curves.items()},
    }


def numbers_of(stored: dict[str, Array]) -> Numbers:
    return Numbers(*stored["numbers"].tolist())


def codebook_of(stored: dict[str, Array]) -> Codebook:
    levels, mean, basis, steps = (aligned_copy(stored[name]) for name in ("levels", "mean", "basis", "steps"))
    numbers, head_size = numbers_of(stored), 4 * stored["heads"].shape[1]
    return Codebook(Frame(levels, numbers.scale), mean, basis, steps, head_size, numbers.head_step)


def curves_of(stored: dict[str, Array]) -> Curves:
    return {int(name.split()[1]): stored[name].copy() for name in stored if name.startswith("plans ")}


def index_of(stored: dict[str, Array], rows: Array, covered: int) -> Index:
    """The inverse of `arrays_of`. It copies them: random reads are much faster from huge pages than from a file's."""

    def held(name: str) -> Array:
        return aligned_copy(stored[name])

    numbers, heads = numbers_of(stored), Abreast(held("heads"), held("head_norms"))
    layout = Layout(
        codebook_of(stored),
        numbers.float_error,
        Codes(heads, held("bodies"), rows.astype(np.int32), held("leaves"), numbers.head_error, numbers.body_error),
        Outlines(Abreast(held("centre_heads"), held("centre_norms")), held("boxes")),
        held("graph"),
        positions_of(rows, covered),
    )
    return Index(layout, summary_of(held("summary")), held("centres"), covered, curves_of(stored), numbers.loose)
