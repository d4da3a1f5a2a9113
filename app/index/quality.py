"""How well a summary fits a collection: beside the other summaries, and after the series have changed."""

import numpy as np

from app.index import summaries
from app.index.codebook import Codebook
from app.index.index import Index, plain_request
from app.index.summaries import Linear, Summary
from app.kernels.frame import narrowed
from app.kernels.jit import Array
from app.kernels.rows import Rows, rows_in


def compare_summaries(index: Index, rows: Rows, name: str, own: Array) -> dict[str, float]:
    """Each summary's share of the true 10 neighbours among its 100 nearest, in a sample. `own` is by position."""
    members, book = index.layout.codes.rows, index.layout.book
    order = np.random.default_rng(0).permutation(len(members))[:50_000]
    asked, stored = np.split(order, [min(200, len(order) // 10)])
    if len(stored) <= 200:
        return {}
    allowed = np.zeros((1, len(rows.places)), np.bool_)
    allowed[0, members[stored]] = True
    truth = index.nearest(rows, plain_request(rows.places[members[asked]], allowed), index.exact_plan(10), 10)[0].rows

    def recall(embedded: Array) -> float:
        queries, points = np.split(embedded.astype(np.float64), [len(asked)])
        nearest = np.argpartition(np.square(points).sum(axis=1) - 2 * queries @ points.T, 100)[:, :100]
        return round(float((truth[:, :, None] == members[stored][nearest][:, None]).any(axis=2).mean()), 4)

    def embed(summary: Summary) -> Array:
        return summaries.summarise(summary, rows.shape, book.frame, rows.places[members[order]])

    return {
        "paa": recall(embed(summaries.paa(rows.shape))),
        "pca": recall(embed(Linear(book.principal))),
        name: recall(own[order]),
    }


def has_drifted(rows: Rows, members: Array, old: Codebook, new: Codebook) -> bool:
    """Whether the series have moved away from what the old codebook, and so its encoder, was fitted to."""
    sample = np.random.default_rng(1).permutation(members)[: min(5000, rows_in(rows.shape, 1 << 24))]
    series = narrowed(rows.shape, old.frame, rows.places[sample])[0]

    def unexplained(book: Codebook) -> float:
        centred = series - book.mean
        return float(
            np.square(centred - centred @ book.principal @ book.principal.T).sum() + 1e-3 * np.square(centred).sum()
        )

    return unexplained(old) > 1.2 * unexplained(new) or not 0.5 < new.head_step / old.head_step < 2
