"""The search as a whole.

Chunks are scanned in a scattered order and in ever larger rounds, each under the distance that the rounds before it
have proved. So that distance is tight early on, wherever the matches lie.
"""

import math
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from app import limits
from app.errors import Invalid
from app.kernels import pool
from app.kernels.jit import Array, entry
from app.kernels.memory import rounded_up
from app.measures.lanes import LANES
from app.measures.recurrence import cells_of
from app.measures.subsequences import choice
from app.measures.subsequences.chunk import fill
from app.measures.subsequences.pattern import Pattern
from app.measures.subsequences.scan import MEASURED, Open, Scratch, empty_open, scratch_for, sift
from app.measures.subsequences.source import OFFSET_BITS, OFFSETS, Source
from app.measures.subsequences.spectrum import Spectrum

_WINDOWS = 1024  # in a chunk of DTW, and a quarter of those in a Euclidean one
_SPECTRAL_FROM = 768  # points in a query, and windows in a typical series
_SPECTRAL_CELLS = 200  # what a window costs by the FFT
_EXACT_CELLS = 10  # what a cell costs in float64, a window at a time
_SLICE_CELLS, _SLICE_WINDOWS = 4e9, 1 << 21  # the most that one call takes on
_QUICK_CELLS = 4e6  # not worth a round or a thread
_FILL, _SIFT = 1, 2


class Matches(NamedTuple):
    distances: Array
    series: Array
    offsets: Array
    examined: int  # windows that no lower bound ruled out


@entry
def _scan(
    source: Source, pattern: Pattern, spans: Array, within: float, steps: int, scratch: Scratch, out: Open
) -> int:
    """One entry for both steps, as each entry is compiled with all that it calls. Between them, costs are estimated."""
    found = 0
    for index in range(len(spans)):
        span = spans[index, 0], spans[index, 1]
        if steps & _FILL:
            fill(source, pattern, span[0], span[1], scratch.chunk)
        if steps & _SIFT:
            rest = Open(out.lowers[found:], out.uppers[found:], out.positions[found:])
            found += sift(source, pattern, span, within, steps == _SIFT, scratch, rest)
    return found


def _joined(packs: list[Open], within: float) -> Open:
    lowers, uppers, positions = map(np.concatenate, zip(*packs, strict=True))
    return Open(lowers[kept := lowers <= within], uppers[kept], positions[kept])


def _too_much(cause: str) -> Invalid:
    return Invalid("too_much_work", f"{cause}. Narrow the band, shorten the query, or add a filter.")


class _Search:
    def __init__(self, source: Source, pattern: Pattern, spectral: bool | None) -> None:
        shape, self._source, self._pattern = pattern.shape, source, pattern
        self._windows = np.maximum(source.lengths - shape.length + 1, 0)
        windows, cells = int(self._windows.sum()), cells_of(shape, pattern.radius)
        if spectral is None:
            spectral = min(shape.length, windows / max(1, int(np.count_nonzero(self._windows)))) >= _SPECTRAL_FROM
        self._spectrum = Spectrum(pattern) if spectral and not pattern.radius else None
        self.cells = _SPECTRAL_CELLS * shape.channels if self._spectrum else cells
        packs = int((-(-self._windows // LANES)).sum())
        if (work := self.cells * packs * LANES) > limits.SUBSEQUENCE_CELLS:
            raise _too_much(
                f"This would compare {windows:.3g} windows: {work:.2g} cells, of at most {limits.SUBSEQUENCE_CELLS:.2g}"
            )
        self.most_measured = int(limits.SUBSEQUENCE_CELLS / (_EXACT_CELLS * cells))
        size = self._spectrum.windows if self._spectrum else max(_WINDOWS, shape.length) * (1 if pattern.radius else 4)
        self._size = rounded_up(min(size, int(self._windows.max(initial=1))), LANES)
        self._ends = np.cumsum(-(-self._windows // self._size))
        self.chunks = int(self._ends[-1]) if windows else 0
        self.chunk_cells = max(1.0, work / max(1, self.chunks))
        self._stride = round(0.618 * self.chunks)  # the golden ratio, which spreads any number of first steps evenly
        while math.gcd(self._stride, self.chunks) > 1:
            self._stride += 1
        self._scratches: list[Scratch] = []
        self._idle: queue.SimpleQueue[Scratch] = queue.SimpleQueue()

    @contextmanager
    def scratch(self) -> Iterator[Scratch]:
        try:
            scratch = self._idle.get_nowait()
        except queue.Empty:
            self._scratches.append(scratch := scratch_for(self._pattern, self._size))
        yield scratch
        self._idle.put(scratch)
        if self.counts()[MEASURED] > self.most_measured:
            raise _too_much("Too many windows tie, or vary too little for their level, to measure each exactly")

    def counts(self) -> Array:
        return sum((scratch.counts for scratch in self._scratches), np.zeros(2, np.int64))

    def _spans(self, start: int, stop: int, size: int) -> Array:
        chunks = np.sort(np.arange(start, stop) * self._stride % self.chunks)
        series = np.searchsorted(self._ends, chunks, "right")
        offsets = (chunks - np.where(series > 0, self._ends[series - 1], 0)) * self._size
        return np.column_stack([(series << OFFSET_BITS) + offsets, np.minimum(self._windows[series] - offsets, size)])

    def _scan_spans(self, spans: Array, within: float) -> Open:
        room = int((-(-spans[:, 1] // LANES)).sum())
        out, source, pattern = empty_open(room), self._source, self._pattern
        with self.scratch() as scratch:
            if self._spectrum:
                _scan(source, pattern, spans, within, _FILL, scratch, out)
                self._spectrum.estimate(int(spans[0, 1]), scratch)
            found = _scan(source, pattern, spans, within, _SIFT if self._spectrum else _FILL | _SIFT, scratch, out)
        return Open(*(column[:found].copy() for column in out))

    def scan(self, start: int, stop: int, within: float, *, sample: bool = False) -> list[Open]:
        """Some chunks, by their place in the scattered order. A sample is the first pack of each."""
        spans, found = self._spans(start, stop, LANES if sample else self._size), []
        most = 1 if self._spectrum else min(_SLICE_WINDOWS // self._size, int(_SLICE_CELLS / self.chunk_cells))
        step = min(max(1, most), max(pool.share(len(spans), most), int(_QUICK_CELLS / self.chunk_cells)))
        pool.spread(lambda part: found.append(self._scan_spans(spans[part], within)), len(spans), step)
        return found


def search(
    source: Source,
    pattern: Pattern,
    k: int,
    exclusion: int,
    within: float,
    by_id: Callable[[Array], Array],
    *,
    spectral: bool | None = None,
) -> Matches:
    """Matches in one series lie `exclusion` or more apart. `by_id` sorts series into the order that settles ties.

    `spectral` says whether a Euclidean search takes the FFT. By default it does if that is faster.
    """
    job, packs = _Search(source, pattern, spectral), empty_open(0)
    done, step = 0, max(1, int(_QUICK_CELLS / job.chunk_cells))
    if pattern.radius and step == 1 and job.chunks > k:
        sample = _joined(job.scan(0, min(4 * k, job.chunks), within, sample=True), within)
        within = min(within, choice.bound_on_last(sample, k, exclusion))
    while done < job.chunks:
        stop = min(job.chunks, done + max(step, done // 2))
        packs = _joined([packs, *job.scan(done, stop, within)], within)
        done, within = stop, min(within, choice.bound_on_last(packs, k, exclusion))
    packs = _joined([packs], within)
    with job.scratch() as scratch:
        ranked, terms = by_id(np.unique(packs.positions >> OFFSET_BITS)), (within, exclusion, job.most_measured)
        distances, positions = choice.choose(source, pattern, packs, ranked, k, terms, scratch)
    return Matches(distances, positions >> OFFSET_BITS, positions & OFFSETS, int(job.counts().sum()))
