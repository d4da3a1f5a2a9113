"""Keogh's lower bound: whatever the path, a stored point costs at least its distance to the query's envelope."""

from typing import NamedTuple

from app.kernels.jit import Array, f32, inlined, kernel
from app.kernels.rows import PAD, Shape
from app.kernels.simd import Vec, load, splat, store, total
from app.measures.recurrence import Recurrence


class Envelope(NamedTuple):
    lower: Array  # float32 (width), zero in the padding
    upper: Array
    spare: Array  # float32 (4 * stride + 2 * PAD)


@inlined
def _slide(points: Array, radius: int, sign: float, spare: Array, out: Array) -> None:
    """The greatest of `sign * points` within `radius` of each point, by doubling the window."""
    n, width, span = len(points), 2 * radius + 1, 1
    for i in range(n + 2 * radius):
        spare[i] = sign * points[min(max(i - radius, 0), n - 1)]
    while span < width:
        step = min(span, width - span)
        for i in range(0, n + 2 * radius - step, PAD):
            store(spare, i, max(load(spare, i, PAD), load(spare, i + step, PAD)))
        span += step
    for i in range(n):
        out[i] = sign * spare[i]


@kernel
def wrap(shape: Shape, query: Array, radius: int, envelope: Envelope) -> None:
    for origin in range(0, len(query), shape.stride):
        points = query[origin : origin + shape.length]
        _slide(points, radius, -1.0, envelope.spare, envelope.lower[origin:])
        _slide(points, radius, 1.0, envelope.spare, envelope.upper[origin:])


@inlined
def least_cost(msm: bool, price: float, points: Vec, lower: Vec, upper: Vec) -> Vec:
    outside = max(max(points - upper, lower - points), 0)
    return min(outside, price) if msm else outside * outside  # MSM can merge a point away in place of moving it


@inlined
def lower_bound(rule: Recurrence, envelope: Envelope, stored: Array, limit: float) -> float:
    """In the table's units. It may stop anywhere above `limit`."""
    costs = splat(f32(0), PAD)
    for i in range(0, len(stored), PAD):
        points, lower, upper = load(stored, i, PAD), load(envelope.lower, i, PAD), load(envelope.upper, i, PAD)
        costs += least_cost(rule.msm, rule.price, points, lower, upper)
        if i & 127 == 128 - PAD and total(costs) > limit:
            break
    return total(costs)  # type: ignore[no-any-return]
