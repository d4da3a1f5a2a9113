"""The space of the `learned` measure: a ridge classifier's class scores, beside the features' principal components.

The scores put a series near its class. The components, weighted lightly, choose the likest member of that class.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.kernels import pool
from app.kernels.best import Best, offer
from app.kernels.jit import Array, entry, f32, f64
from app.kernels.rows import PAD, Rows, Shape
from app.kernels.simd import fma, load, splat, store
from app.measures import minirocket
from app.measures.nearby import squared_distance


class Space(NamedTuple):
    bank: minirocket.Bank
    means: Array  # float32 (features)
    weights: Array  # float32 (dimensions / PAD, features, PAD)

    def arrays(self) -> dict[str, Array]:
        return {**self.bank._asdict(), "means": self.means, "weights": self.weights}


def space_of(array: Callable[[str], Array]) -> Space:
    """The inverse of `Space.arrays`."""
    return Space(minirocket.Bank(*map(array, minirocket.Bank._fields)), array("means"), array("weights"))


@entry
def _project(features: Array, weights: Array, out: Array) -> None:
    """A matrix product, four rows at a time. Unlike BLAS, it gives a row the same bits in a batch of any size."""
    last = len(features) - 1
    for block in range(len(weights)):
        for row in range(0, len(features), 4):
            rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
            a = b = c = d = splat(f32(0), PAD)
            for feature in range(features.shape[1]):
                weight = load(weights[block], feature * PAD, PAD)
                a = fma(weight, splat(features[rows[0]][feature], PAD), a)
                b = fma(weight, splat(features[rows[1]][feature], PAD), b)
                c = fma(weight, splat(features[rows[2]][feature], PAD), c)
                d = fma(weight, splat(features[rows[3]][feature], PAD), d)
            for lane, sums in enumerate((a, b, c, d)):
                store(out[rows[lane]], block * PAD, sums)


def place(shape: Shape, space: Space, places: Array) -> Array:
    """Each series' point in the space."""
    out = np.empty((len(places), len(space.weights) * PAD), np.float32)

    def place_some(part: slice) -> None:
        features = minirocket.transform(shape, space.bank, places[part])
        features -= space.means
        _project(features, space.weights, out[part])

    pool.spread(place_some, len(places), pool.share(len(places), 16))
    return out


@entry
def scan(rows: Rows, points: Array, asked: Array, allowed: Array, start: int, stop: int, best: Best) -> None:
    for query in range(len(asked)):
        mask = allowed[min(query, len(allowed) - 1)]
        for row in range(start, stop):
            if mask[row]:
                distance = np.sqrt(f64(squared_distance(points[row], asked[query])))
                best.examined[query] += 1
                if distance <= best.distances[query, 0]:
                    offer(rows, best, query, distance, 0.0, row)
