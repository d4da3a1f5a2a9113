"""Summaries: 16 numbers a series, from which its iSAX word is made. They order a search, and never bound it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from app.index.sax import DIMENSIONS
from app.kernels import pool
from app.kernels.frame import Frame, narrowed
from app.kernels.jit import Array
from app.kernels.rows import Shape, rows_in


class Summary(Protocol):
    @property
    def stored(self) -> Array: ...

    def __call__(self, series: Array) -> Array:
        """From float32 series in a frame, one a row."""


@dataclass(frozen=True)
class Linear:
    """PAA or PCA."""

    stored: Array  # float32 (width, DIMENSIONS)

    def __call__(self, series: Array) -> Array:
        return series @ self.stored


@dataclass(frozen=True)
class Encoder:
    """SEAnet's encoder, whose output is the Deep Embedding Approximation."""

    stored: Array  # uint8: an ONNX model

    @cached_property
    def _session(self) -> Any:
        import onnxruntime  # slow, and of no use until there is an encoder

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        return onnxruntime.InferenceSession(self.stored.tobytes(), options, providers=["CPUExecutionProvider"])

    def __call__(self, series: Array) -> Array:
        return self._session.run(None, {"series": series})[0]  # type: ignore[no-any-return]


def summary_of(stored: Array) -> Summary:
    return Encoder(stored) if stored.dtype == np.uint8 else Linear(stored)


def paa(shape: Shape) -> Linear:
    """Means over equal stretches of the channels laid end to end. A point on a border is shared by both sides."""
    points = shape.channels * shape.length
    borders, starts = np.linspace(0, points, DIMENSIONS + 1), np.arange(points)[:, None]
    overlaps = np.clip(np.minimum(starts + 1, borders[1:]) - np.maximum(starts, borders[:-1]), 0, None)
    matrix = np.zeros((shape.channels, shape.stride, DIMENSIONS), np.float32)
    matrix[:, : shape.length] = (overlaps * DIMENSIONS / points).reshape(shape.channels, -1, DIMENSIONS)
    return Linear(matrix.reshape(-1, DIMENSIONS))


def summarise(summary: Summary, shape: Shape, frame: Frame, places: Array) -> Array:
    out = np.empty((len(places), DIMENSIONS), np.float32)

    def fill(part: slice) -> None:
        out[part] = np.nan_to_num(summary(narrowed(shape, frame, places[part])[0]))

    pool.spread(fill, len(places), rows_in(shape, 1 << 16))
    return out
