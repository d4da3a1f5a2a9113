"""The query, with all that is worked out once for it."""

import math
from typing import NamedTuple

import numpy as np

from app.kernels.frame import Frame, narrowed
from app.kernels.jit import Array, entry
from app.kernels.rows import PAD, Shape, places_of, prepared, shape_of, unpadded
from app.measures.envelope import Envelope, wrap
from app.measures.recurrence import MARGIN, set_query


class Pattern(NamedTuple):
    shape: Shape
    channels: Array  # int64: the stored channel that each of the query's is compared with
    radius: int  # 0 is the Euclidean distance
    frame: Frame
    exact: Array  # prepared
    backwards: Array  # as `Wavefront.query`
    narrow: Array  # float32, in the frame
    size: float  # the root mean square of `narrow`, in its largest channel
    envelope: Envelope
    order: Array  # int32 (channels, length): first the points that are likely to cost a window most
    lower: Array  # float32: the envelope in that order
    upper: Array
    left_out: tuple[int, int]  # the positions from one to before the other are no matches


@entry
def _lay_out(shape: Shape, exact: Array, backwards: Array, narrow: Array, radius: int, envelope: Envelope) -> None:
    set_query(shape, exact, backwards)
    wrap(shape, narrow, radius, envelope)


def pattern_of(values: Array, channels: Array, radius: int, left_out: tuple[int, int], *, zscore: bool) -> Pattern:
    """`values` is (channels, length)."""
    values, length = np.ascontiguousarray(values, np.float64), values.shape[1]
    shape, radius = shape_of(len(values), length, zscore=zscore), min(radius, length - 1)
    places = places_of(values, np.array([0, values.size]), len(values))
    exact, frame = prepared(shape, places)[0], Frame(np.zeros(len(values)), 1.0)
    if not zscore:
        extent = np.ptp(values, axis=1).max() or np.abs(values).max() or 1.0
        frame = Frame(values.mean(axis=1), 1 / max(float(extent), 1e-300))
    narrow = narrowed(shape, frame, places)[0][0]
    backwards = np.zeros(shape.width + 2 * MARGIN)
    envelope = Envelope(narrow * 0, narrow * 0, np.zeros(4 * shape.stride + 2 * PAD, np.float32))
    _lay_out(shape, exact, backwards, narrow, radius, envelope)
    points, lower, upper = (unpadded(shape, array[None])[0] for array in (narrow, envelope.lower, envelope.upper))
    lower[:, [0, -1]] = upper[:, [0, -1]] = points[:, [0, -1]]  # every path matches the ends
    order = np.argsort(-np.maximum(lower, -upper), axis=1).astype(np.int32)
    lower, upper = (np.ascontiguousarray(np.take_along_axis(side, order, 1)) for side in (lower, upper))
    size = math.sqrt(np.square(points, dtype=np.float64).mean(axis=1).max())
    return Pattern(
        shape, channels, radius, frame, exact, backwards, narrow, size, envelope, order, lower, upper, left_out
    )
