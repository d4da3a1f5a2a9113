"""Euclidean distance, DTW, ADTW and MSM: four settings of one recurrence."""

import math
from abc import abstractmethod
from typing import Self

import numpy as np
from pydantic import Field

from app.kernels.best import Best
from app.kernels.jit import Array
from app.kernels.rows import Shape
from app.measures import elastic_search, euclidean_scan, product
from app.measures.base import Measure, Tuning
from app.measures.corpus import Corpus, Queries
from app.measures.recurrence import Recurrence, cells_of
from app.measures.trial import Trial, rounded


class Elastic(Measure):
    @abstractmethod
    def recurrence(self, shape: Shape) -> Recurrence: ...

    @classmethod
    def candidates(cls, trial: Trial) -> list[Self]:
        return [cls()]

    @staticmethod
    def choose(accuracies: Array) -> int:
        """The middle one of the best."""
        best = np.flatnonzero(accuracies == accuracies.max())
        return int(best[len(best) // 2])

    def cells(self, shape: Shape) -> float:
        rule = self.recurrence(shape)
        return cells_of(shape, rule.radius) * (2 if rule.msm else 1)

    def search(self, corpus: Corpus, queries: Queries, best: Best) -> None:
        elastic_search.search(corpus, self.recurrence(corpus.shape), queries, best)

    @classmethod
    def tune(cls, trial: Trial) -> Tuning | None:
        candidates = cls.candidates(trial)
        if not (size := trial.affordable(candidates)):
            return None
        hits = trial.leave_one_out(candidates, size)
        grid = {name: [getattr(measure, name) for measure in candidates] for name in cls.tuned_params}
        return Tuning(
            candidates[cls.choose(hits.sum(axis=1))],
            trial.nested(candidates, hits, cls.choose, size),
            grid | {"accuracy": hits.mean(axis=1).tolist()},
        )


class Euclidean(Elastic):
    name = "euclidean"

    def recurrence(self, shape: Shape) -> Recurrence:
        return Recurrence(False, 0, 0.0)

    def search(self, corpus: Corpus, queries: Queries, best: Best) -> None:
        if len(queries.places) < product.FEWEST_QUERIES:
            return euclidean_scan.search(corpus, queries, best)
        return product.search(corpus.rows, corpus.caches.frame_for(corpus.rows), queries, best)


class Dtw(Elastic):
    name = "dtw"
    tuned_params = ("radius",)

    radius: int = Field(ge=0)

    @classmethod
    def default(cls, shape: Shape) -> Self:
        return cls(radius=math.ceil(shape.length / 20))

    @classmethod
    def candidates(cls, trial: Trial) -> list[Self]:
        percents = [*range(11), 12, 14, 17, 20, 25, 33, 50, 100]
        radii = sorted({math.ceil(trial.corpus.shape.length * percent / 100) for percent in percents})
        every = [cls(radius=radius) for radius in radii]
        while len(every) > 4 and not trial.affordable(every):  # very long series: do without the widest bands
            every.pop()
        return every

    @staticmethod
    def choose(accuracies: Array) -> int:
        """The narrowest of the best, which is also the fastest."""
        return int(accuracies.argmax())

    def recurrence(self, shape: Shape) -> Recurrence:
        return Recurrence(False, self.radius, 0.0)


class Adtw(Elastic):
    name = "adtw"
    tuned_params = ("penalty",)

    penalty: float = Field(0.1, ge=0, le=1e200)

    @classmethod
    def candidates(cls, trial: Trial) -> list[Self]:
        """Herrmann and Webb's scale: fifth powers of a fraction, times the cost of the diagonal between strangers."""
        shape = trial.corpus.shape
        diagonal = 2 * shape.channels * shape.length * trial.spread() ** 2
        fractions = (0.05, 0.1, 0.14, 0.18, 0.23, 0.29, 0.37, 0.5)
        return [cls(penalty=min(1e200, rounded(diagonal * fraction**5))) for fraction in fractions]

    def recurrence(self, shape: Shape) -> Recurrence:
        return Recurrence(False, shape.length, self.penalty)


class Msm(Elastic):
    name = "msm"
    tuned_params = ("cost",)

    cost: float = Field(1.0, ge=0, le=1e200)

    @classmethod
    def candidates(cls, trial: Trial) -> list[Self]:
        return [cls(cost=rounded(cost * trial.spread())) for cost in (0.01, 0.03, 0.1, 0.3, 1, 3)]

    def recurrence(self, shape: Shape) -> Recurrence:
        return Recurrence(True, shape.length, self.cost)
