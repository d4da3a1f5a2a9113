"""What a measure is: its parameters, an exact search, and a way to tune them."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.kernels.best import Best, nothing_yet, rank
from app.kernels.jit import Array
from app.kernels.rows import Shape
from app.measures.corpus import Corpus, Queries

if TYPE_CHECKING:
    from app.measures.trial import Trial


class Measure(BaseModel):
    """A measure with its parameters, which are the fields."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]
    tuned_params: ClassVar[tuple[str, ...]] = ()
    takes_seeds: ClassVar[bool] = True  # whether Euclidean neighbours are likely to be its own

    @classmethod
    def default(cls, shape: Shape) -> Self:
        return cls()

    @classmethod
    @abstractmethod
    def tune(cls, trial: "Trial") -> "Tuning | None":
        """The best parameters for the trial's series; None if finding them would cost too much."""

    @abstractmethod
    def cells(self, shape: Shape) -> float:
        """What one pair costs before pruning, in cells of an elastic table."""

    def cells_to_place(self, shape: Shape) -> float:
        """What one series costs before it can be compared at all."""
        return 0.0

    @abstractmethod
    def search(self, corpus: Corpus, queries: Queries, best: Best) -> None: ...

    def refitted(self, corpus: Corpus, rows: Array, classes: Array) -> Self:
        """The measure as it would be, had it seen only these rows' labels."""
        return self

    def nearest(self, corpus: Corpus, queries: Queries, k: int, max_distance: float = np.inf) -> Best:
        best = nothing_yet(len(queries.places), k, max_distance)
        self.search(corpus, queries, best)
        rank(corpus.rows, best)
        return best


@dataclass(frozen=True)
class Tuning:
    measure: Measure
    hits: Array  # for each of the trial's series, 1 or 0 if it was classified right or wrong out of fold, else NaN
    grid: dict[str, Any] = field(default_factory=dict)  # leave-one-out accuracy by parameter, for display
