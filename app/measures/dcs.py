"""The Dictionary Compression Score (Lang, Morse and Patel)."""

import math
from typing import Literal, Self

from pydantic import Field

from app.kernels.best import Best
from app.kernels.rows import Shape
from app.measures import dcs_search, dcs_tuning
from app.measures.base import Measure, Tuning
from app.measures.corpus import Corpus, Queries
from app.measures.dcs_match import Rule
from app.measures.trial import Trial


class Dcs(Measure):
    name = "dcs"
    tuned_params = ("epsilon", "delta")

    epsilon: float = Field(0.25, ge=0, le=1e200)
    delta: int = Field(ge=0)
    match: Literal["strict", "mean"] = "strict"
    symmetric: bool = True

    @classmethod
    def default(cls, shape: Shape) -> Self:
        return cls(delta=math.ceil(0.03 * shape.length))

    @property
    def rule(self) -> Rule:
        """All that a dictionary depends on."""
        return Rule(float(self.epsilon), self.match == "strict")

    def cells(self, shape: Shape) -> float:
        return shape.width * (dcs_search.CELLS_A_POINT + min(self.delta, shape.length) / 8)

    def search(self, corpus: Corpus, queries: Queries, best: Best) -> None:
        dcs_search.search(corpus, dcs_search.Scoring(self.rule, self.delta, self.symmetric), queries, best)

    @classmethod
    def tune(cls, trial: Trial) -> Tuning | None:
        return dcs_tuning.tune(trial, lambda epsilon, delta: cls(epsilon=epsilon, delta=delta))
