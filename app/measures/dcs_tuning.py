"""The search for DCS's epsilon and delta (Lang, Morse and Patel, section 3.4)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from app.kernels.jit import Array
from app.measures.base import Measure, Tuning
from app.measures.trial import Trial, rounded

# In standard deviations, and in shares of the length. The paper's deltas end at 0.035: little, in a short series.
_EPSILONS = (0.0125, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
_DELTAS = (0.001, 0.011, 0.021, 0.031, 0.045, 0.06, 0.08, 0.11, 0.15)


def _plateau_end(column: Array, start: int, direction: int) -> int:
    """The last index, going one way, of the peak's plateau and the step next to it."""
    at, steps = start, 0
    while 0 <= at + direction < len(column):
        steps += column[at + direction] != column[at]
        if steps > 1:
            break
        at += direction
    return at


def choose_cell(grid: Array) -> tuple[int, int]:
    """Algorithm 5, on accuracies by (epsilon, delta): the best ridge in epsilon, then the middle of its plateau."""
    if (grid == grid.max()).sum() == 1:
        epsilon = int(grid.max(axis=1).argmax())
    else:
        epsilon = int(np.sort(grid)[:, grid.shape[1] // 4 :].sum(axis=1).argmax())
    peak = int(grid[epsilon].argmax())
    return epsilon, (_plateau_end(grid[epsilon], peak, -1) + _plateau_end(grid[epsilon], peak, 1)) // 2


def _around(axis: Sequence[float], index: int, steps: int) -> Array:
    """An axis from one coarse neighbour to the other, with `steps` steps to each."""
    positions = np.unique(np.clip(index + np.arange(-steps, steps + 1) / steps, 0, len(axis) - 1))
    return np.interp(positions, np.arange(len(axis)), axis)


def tune(trial: Trial, measure: Callable[[float, int], Measure]) -> Tuning | None:
    """A coarse grid, and then a finer one around its chosen cell."""

    def cells_of(epsilons: Sequence[float], deltas: Sequence[int]) -> list[Measure]:
        """Epsilon by epsilon, so that each set of dictionaries is built once and serves all deltas."""
        return [measure(epsilon, delta) for epsilon in epsilons for delta in deltas]

    spread = trial.spread()
    epsilons = [rounded(epsilon * spread) for epsilon in _EPSILONS]
    deltas = sorted({math.ceil(share * trial.corpus.shape.length) for share in _DELTAS})
    coarse = cells_of(epsilons, deltas)
    if not (size := trial.affordable(coarse, share=2.0)):
        return None
    hits = trial.leave_one_out(coarse, size)
    accuracy = hits.mean(axis=1).reshape(len(epsilons), -1)
    grid: dict[str, Any] = {"epsilon": epsilons, "delta": deltas, "accuracy": accuracy.tolist()}

    def choose(scores: Array) -> int:
        return int(np.ravel_multi_index(choose_cell(scores.reshape(accuracy.shape)), accuracy.shape))

    out_of_fold = trial.nested(coarse, hits, choose, size)
    row, column = choose_cell(accuracy)
    epsilons = [rounded(epsilon) for epsilon in _around(epsilons, row, 2)]
    deltas = sorted({round(delta) for delta in _around(deltas, column, 2)})
    known = dict(zip(coarse, hits.mean(axis=1), strict=True))
    fine = cells_of(epsilons, deltas)
    scores = [known[cell] if cell in known else trial.leave_one_out([cell], size).mean() for cell in fine]
    refined = np.reshape(scores, (len(epsilons), -1))
    grid["refined"] = {"epsilon": epsilons, "delta": deltas, "accuracy": refined.tolist()}
    row, column = choose_cell(refined)
    return Tuning(measure(epsilons[row], deltas[column]), out_of_fold, grid)
