"""A stored series as pieces end to end: what was first written, and what has been appended."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.formats import times
from app.formats.batch import Namer, Values
from app.formats.times import Clock, Pace, Stamps, Time
from app.kernels.jit import Array

_MERGED_POINTS = 1 << 18  # a piece of this size is never copied again


class Piece(NamedTuple):
    values: Array  # (channels, points), float32 or float64
    clock: Clock  # an appended piece has no `Pace`, as the first piece's goes on

    @property
    def length(self) -> int:
        return self.values.shape[1]  # type: ignore[no-any-return]

    def cut(self, start: int, stop: int) -> "Piece":
        return Piece(
            self.values[:, start:stop], self.clock.cut(start, stop) if isinstance(self.clock, Stamps) else None
        )


def joined(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    values = np.ascontiguousarray(np.concatenate([piece.values for piece in pieces], axis=1))
    stamps = [piece.clock for piece in pieces if isinstance(piece.clock, Stamps)]
    return Piece(values, times.joined(stamps) if stamps else None)


def extended(appended: tuple[Piece, ...], piece: Piece) -> tuple[Piece, ...]:
    """Small pieces merge as the digits of a counter carry, so they stay few and each is copied a few times only."""
    while appended and appended[-1].length <= 2 * piece.length and appended[-1].values.size < _MERGED_POINTS:
        if piece.values.size >= _MERGED_POINTS:
            break
        appended, piece = appended[:-1], joined([appended[-1], piece])
    return (*appended, piece)


def values_of(pieces: Sequence[Piece], name: Namer) -> Values:
    """Each piece as a series."""
    points = np.concatenate([piece.values.ravel() for piece in pieces])
    return Values(points, np.cumsum([0, *(piece.values.size for piece in pieces)]), len(pieces[0].values), name)


@dataclass(frozen=True)
class Recording:
    pieces: tuple[Piece, ...]

    @cached_property
    def starts(self) -> list[int]:
        """Where each piece starts, and then the length."""
        return [0, *itertools.accumulate(piece.length for piece in self.pieces)]

    @property
    def length(self) -> int:
        return self.starts[-1]

    def _cuts(self, start: int, stop: int) -> Iterator[Piece]:
        first = min(bisect.bisect_right(self.starts, start), len(self.pieces)) - 1
        for index in range(first, max(first + 1, bisect.bisect_left(self.starts, stop))):
            yield self.pieces[index].cut(max(0, start - self.starts[index]), stop - self.starts[index])

    def cut(self, start: int, stop: int) -> Piece:
        """The points from `start` to before `stop`. They are copied only if they lie in several pieces."""
        start, stop = min(start, self.length), min(stop, self.length)
        piece, clock = joined(list(self._cuts(start, stop))), self.pieces[0].clock
        return piece._replace(clock=clock.after(start)) if isinstance(clock, Pace) else piece

    def time_at(self, offset: int) -> Time | None:
        clock = self.cut(offset, offset + 1).clock
        return clock.shown()[0] if isinstance(clock, Stamps) else clock and clock.start
