"""Labelled series on which measures are tuned and compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from app.kernels.jit import Array
from app.kernels.rows import prepared, rows_in, unpadded
from app.measures.base import Measure
from app.measures.corpus import Corpus, unseeded

BUDGET = 1.5e11  # cells that tuning one measure may cost, before pruning
_FEWEST = 20

Choose = Callable[[Array], int]  # from each candidate's accuracy to the index of the chosen one


def rounded(value: float) -> float:
    """A tuned parameter, as it is shown and stored."""
    return float(f"{value:.3g}")


def balanced_order(classes: Array, rng: np.random.Generator) -> Array:
    """A random order, any prefix of which has every class it can hold, and otherwise the classes' own proportions."""
    shuffled = rng.permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    _, starts, sizes = np.unique(classes[by_class], return_index=True, return_counts=True)
    ranks = np.arange(len(classes)) - np.repeat(starts, sizes)
    shares = np.where(ranks < 2, ranks - 2, ranks / np.repeat(sizes, sizes))
    return by_class[np.lexsort((rng.random(len(classes)), shares))]


def folds_of(classes: Array, groups: Array, count: int, rng: np.random.Generator) -> Array:
    """Each series' fold. Groups are dealt out whole, class by class, so that folds are alike in size and in classes."""
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    dealt = np.lexsort((rng.random(len(firsts)), classes[firsts]))
    return (np.argsort(dealt) % count)[group_of]


@dataclass(frozen=True)
class Trial:
    """The series are in `balanced_order`, so a prefix of them is a fair sample."""

    corpus: Corpus
    classes: Array
    groups: Array  # a series is never compared with one of its own group, and so never with itself
    folds: Array
    step: Callable[[], None]  # called often, to report progress and to be cancelled

    def __len__(self) -> int:
        return len(self.classes)

    def first(self, count: int) -> "Trial":
        rows = np.arange(min(count, len(self)))
        return Trial(self.corpus.subset(rows), self.classes[rows], self.groups[rows], self.folds[rows], self.step)

    def affordable(self, candidates: Sequence[Measure], share: float = 1.0) -> tuple[int, int] | None:
        """How many series to classify, and against how many, to try the candidates within a share of the budget."""
        pairs = share * BUDGET / sum(measure.cells(self.corpus.shape) for measure in candidates)
        if pairs < min(len(self), _FEWEST) ** 2:
            return None
        against = int(min(len(self), max(pairs / 100, pairs**0.5)))
        return int(min(against, pairs // against)), against

    def hits(self, measure: Measure, asked: Array, against: int, apart: Array) -> Array:
        """Whether each asked series' nearest neighbour, of those that `apart` tells from it, has its class."""
        self.step()
        allowed = (apart[asked, None] != apart) & (np.arange(len(self)) < against)
        nearest = measure.nearest(self.corpus, unseeded(self.corpus.rows.places[asked], allowed), 1).rows[:, 0]
        return (nearest >= 0) & (self.classes[nearest] == self.classes[asked])  # type: ignore[no-any-return]

    def leave_one_out(self, candidates: Sequence[Measure], size: tuple[int, int]) -> Array:
        """`hits` as (candidates, asked series)."""
        return np.array([self.hits(measure, np.arange(size[0]), size[1], self.groups) for measure in candidates])

    def out_of_fold(self, measure_for: Callable[[Array], Measure], size: tuple[int, int]) -> Array:
        """`Tuning.hits`, where each fold is classified from the others, by a measure chosen from the others."""
        hits, folds = np.full(len(self), np.nan), self.folds[: size[0]]
        for fold in np.unique(folds):
            asked = np.flatnonzero(folds == fold)
            hits[asked] = self.hits(measure_for(np.flatnonzero(self.folds != fold)), asked, size[1], self.folds)
        return hits

    def nested(self, candidates: Sequence[Measure], hits: Array, choose: Choose, size: tuple[int, int]) -> Array:
        """`out_of_fold` for a choice among candidates by their leave-one-out `hits`."""
        return self.out_of_fold(lambda rows: candidates[choose(hits[:, rows[rows < size[0]]].sum(axis=1))], size)

    def spread(self) -> float:
        """The typical standard deviation of a series, which is the unit of parameters that are amplitudes."""
        if self.corpus.shape.zscore:
            return 1.0
        shape = self.corpus.shape
        spreads = unpadded(shape, prepared(shape, self.corpus.rows.places[: rows_in(shape, 1 << 20)])).std(axis=2)
        return float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0
