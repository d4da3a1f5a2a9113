"""Nearest neighbours in a space that is fitted to the labels."""

import uuid
from typing import Self

import numpy as np
from pydantic import PrivateAttr

from app import limits
from app.kernels.best import Best
from app.kernels.jit import Array
from app.kernels.rows import Shape, rows_in
from app.measures import minirocket, space, space_fit
from app.measures.base import Measure, Tuning
from app.measures.caches import Derive
from app.measures.corpus import Corpus, Queries
from app.measures.sharing import scan_on_all_cores
from app.measures.trial import Trial, balanced_order

_FITTED = 8000  # the most series that a fit learns from
_FITTED_POINTS = 1 << 24
_TRIAL_POINTS = 1 << 21


class Learned(Measure):
    name = "learned"
    takes_seeds = False

    _space: space.Space = PrivateAttr()
    _key: str = PrivateAttr(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, fitted: space.Space) -> Self:
        measure = cls()
        measure._space = fitted
        return measure

    @property
    def fitted(self) -> space.Space:
        return self._space

    def cells(self, shape: Shape) -> float:
        return 64.0

    def cells_to_place(self, shape: Shape) -> float:
        return 0.7 * minirocket.FEATURES * shape.width  # half a cell a feature, with those of the differences

    def _placer(self, shape: Shape) -> Derive:
        fitted = self._space
        return lambda places: (space.place(shape, fitted, places),)

    def points(self, corpus: Corpus) -> Array:
        return corpus.derived(self._key, self._placer(corpus.shape))[0]

    def pin(self, corpus: Corpus, rows: Array, points: Array) -> None:
        """Use the points that were stored with the fit."""
        corpus.pin(self.name, self._key, self._placer(corpus.shape), rows, points)

    def search(self, corpus: Corpus, queries: Queries, best: Best) -> None:
        points, fitted = self.points(corpus), self._space

        def scan(part: Queries, start: int, stop: int, into: Best) -> None:
            asked = space.place(corpus.shape, fitted, part.places)
            space.scan(corpus.rows, points, asked, part.allowed, start, stop, into)

        placing = self.cells_to_place(corpus.shape)
        scan_on_all_cores(scan, corpus.rows, queries, best, self.cells(corpus.shape) + placing / len(corpus))

    def refitted(self, corpus: Corpus, rows: Array, classes: Array) -> Self:
        most = min(_FITTED, max(32, rows_in(corpus.shape, _FITTED_POINTS)))
        sample = balanced_order(classes, np.random.default_rng(0))[:most]
        sample = np.resize(sample, max(len(sample), 2))
        return self.of(space_fit.fit(corpus.shape, corpus.rows.places[rows[sample]], classes[sample]))

    @classmethod
    def tune(cls, trial: Trial) -> Tuning | None:
        """There is nothing to choose. Stored series sit on their own labels here, so each fold has a fit of its own."""
        if len(np.unique(trial.classes)) > limits.CLASSES:
            return None
        full, trial = len(trial), trial.first(max(32, rows_in(trial.corpus.shape, _TRIAL_POINTS)))
        if len(np.unique(trial.folds)) < 2:
            return None
        hits = trial.out_of_fold(
            lambda rows: cls().refitted(trial.corpus, rows, trial.classes[rows]), (len(trial),) * 2
        )
        return Tuning(cls(), np.pad(hits, (0, full - len(hits)), constant_values=np.nan))
