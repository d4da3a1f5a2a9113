"""Fitting the space of the `learned` measure to labelled series."""

from typing import NamedTuple

import numpy as np

from app.kernels.frame import fit_frame
from app.kernels.jit import Array
from app.kernels.memory import aligned, rounded_up
from app.kernels.rows import PAD, Shape
from app.measures import minirocket
from app.measures.space import Space

_PENALTIES = np.logspace(-3, 5, 17)
_LEAST_COMPONENTS = 8
_FEATURE_WEIGHT = 0.1  # of the mean squared distance between features, against the squared distance between scores
_DECOMPOSED = 1500  # series that choose the penalty and the components, at cubic cost


class _Ridge(NamedTuple):
    error: float
    penalty: float
    values: Array  # the Gram matrix's eigenvalues, greatest first
    vectors: Array


def _leave_one_out(gram: Array, targets: Array) -> _Ridge:
    """The penalty with the least leave-one-out squared error, which one eigendecomposition gives for all of them."""
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
    values, vectors = np.linalg.eigh(centred.astype(np.float64) - 1 / len(gram))
    # The constant vector comes first, with eigenvalue -1. It is the intercept, which has no penalty.
    values, vectors = np.maximum(values[:0:-1], 0), vectors[:, :0:-1].copy()
    projected, squares = vectors.T @ targets, vectors**2
    errors = []
    for penalty in _PENALTIES:
        inverse = 1 / (values + penalty)
        errors.append(np.mean(((vectors @ (inverse[:, None] * projected)) / (squares @ inverse)[:, None]) ** 2))
    return _Ridge(float(min(errors)), float(_PENALTIES[np.argmin(errors)]), values, vectors)


def fit(shape: Shape, places: Array, classes: Array, seed: int = 0) -> Space:
    """Fit to two or more series. The differences' features stay only if they lower the leave-one-out error."""
    from scipy.linalg import solve  # only the worker fits, and the import is slow

    rng = np.random.default_rng(seed)
    order = rng.permutation(len(places))
    places, classes = places[order], np.unique(classes, return_inverse=True)[1][order]
    bank = minirocket.fit(shape, places, *fit_frame(shape, places), rng)
    features = minirocket.transform(shape, bank, places)
    means = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    features -= means
    spreads = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
    spreads[spreads == 0] = np.inf
    features /= spreads
    targets = 2.0 * np.eye(classes.max() + 1)[classes]
    targets -= targets.mean(axis=0)

    few, plain = features[:_DECOMPOSED], slice(minirocket.FEATURES)
    gram = few[:, plain] @ few[:, plain].T
    ridge = _leave_one_out(gram, targets[:_DECOMPOSED])
    both = _leave_one_out(gram + few[:, plain.stop :] @ few[:, plain.stop :].T, targets[:_DECOMPOSED])
    if both.error < ridge.error:
        ridge = both
    else:
        bank, features, means, spreads = bank.without_differences(), features[:, plain], means[plain], spreads[plain]

    if len(features) <= _DECOMPOSED:
        duals = ridge.vectors @ ((ridge.vectors.T @ targets) / (ridge.values + ridge.penalty)[:, None])
    else:
        gram = (features @ features.T).astype(np.float64)
        gram[np.diag_indices_from(gram)] += max(ridge.penalty, 1.0)  # above the rounding error of a float32 product
        duals = solve(gram, targets, assume_a="pos", overwrite_a=True, check_finite=False)
    scores, dimensions = targets.shape[1], rounded_up(targets.shape[1] + _LEAST_COMPONENTS, PAD)
    kept = min(dimensions - scores, int((ridge.values > 1e-5 * ridge.values[0]).sum()))
    mixture = np.zeros((len(features), dimensions), np.float32)
    mixture[:, :scores] = duals
    mixture[:_DECOMPOSED, scores : scores + kept] = ridge.vectors[:, :kept] * np.sqrt(
        _FEATURE_WEIGHT / len(means) / ridge.values[:kept]
    )
    weights = aligned((dimensions // PAD, len(means), PAD), np.float32)
    weights[:] = ((features.T @ mixture) / spreads[:, None]).reshape(len(means), -1, PAD).transpose(1, 0, 2)
    return Space(bank, means, weights)
