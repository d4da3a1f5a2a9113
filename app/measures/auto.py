"""Tuning every measure, and choosing the one that `auto` stands for."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.kernels.jit import Array
from app.measures.base import Tuning
from app.measures.corpus import Corpus
from app.measures.learned import Learned
from app.measures.registry import MEASURES
from app.measures.trial import Trial, balanced_order, folds_of

TRIAL_SIZE = 2000
_LEVEL = 0.05


@dataclass(frozen=True)
class Choice:
    tunings: dict[str, Tuning]
    chosen: str
    reason: str
    series: int
    folds: int


def _chance(challenger: Array, holder: Array) -> float:
    """A one-sided sign test, on the series that both classified and only one got right."""
    wins, losses = int((challenger > holder).sum()), int((challenger < holder).sum())
    return float(
        sum(math.comb(wins + losses, count) for count in range(wins, wins + losses + 1)) / 2 ** (wins + losses)
    )


def choose(tunings: dict[str, Tuning]) -> tuple[str, str]:
    """`learned`, unless another measure is better by more than chance.

    The best of six noisy estimates is mostly the luckiest, and across the published comparisons no fixed distance
    comes near random convolutions, so the burden of proof is on the others.
    """
    accuracy = {name: float(np.nanmean(tuning.hits)) for name, tuning in tunings.items()}
    if Learned.name not in tunings:
        name = max(accuracy, key=accuracy.__getitem__)
        return name, f"{name} had the best cross-validated accuracy, {accuracy[name]:.3f}"
    rivals = [name for name in tunings if name != Learned.name]
    chances = {name: _chance(tunings[name].hits, tunings[Learned.name].hits) for name in rivals}
    held = f"learned had a cross-validated accuracy of {accuracy[Learned.name]:.3f}"
    name = min(rivals, key=chances.__getitem__, default="")
    if name and chances[name] < _LEVEL / len(rivals):
        return name, f"{held}, and {name} beat it with {accuracy[name]:.3f} (sign test, p = {chances[name]:.2g})"
    return Learned.name, f"{held}, and no other measure beat it by more than chance (sign test)"


def tune(corpus: Corpus, rows: Array, classes: Array, groups: Array, progress: Callable[[float], None]) -> Choice:
    """Tune on a sample of the rows, which have these classes and lie in at least two groups."""
    rng = np.random.default_rng(0)
    order = balanced_order(classes, rng)
    if not (groups[order[:TRIAL_SIZE]] != groups[order[0]]).any():
        order[1] = np.flatnonzero(groups != groups[order[0]])[0]
    sample = order[:TRIAL_SIZE]
    folds = folds_of(classes[sample], groups[sample], 10 if len(sample) <= 300 else 5, rng)
    tunings: dict[str, Tuning] = {}
    done = 0
    trial = Trial(
        corpus.subset(rows[sample]), classes[sample], groups[sample], folds, lambda: progress(done / len(MEASURES))
    )
    for name, measure in MEASURES.items():
        if tuning := measure.tune(trial):
            tunings[name] = tuning
        done += 1
    return Choice(tunings, *choose(tunings), len(sample), len(np.unique(folds)))
