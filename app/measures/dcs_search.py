"""Exact k nearest neighbours by DCS score (Algorithm 4), abandoning a pair once it cannot win."""

from typing import NamedTuple

import numpy as np

from app.kernels.best import Best, offer
from app.kernels.frame import narrow
from app.kernels.jit import Array, entry, kernel, u64
from app.kernels.rows import PAD, Rows, Shape, euclidean, prepare
from app.kernels.simd import count_bits, load, lowest_bit
from app.measures.caches import Derive
from app.measures.corpus import Corpus, Dense, Queries
from app.measures.dcs_bound import Outline, empty_outline, least_phrases, outline
from app.measures.dcs_build import dictionaries
from app.measures.dcs_match import Dictionary, Rule, empty_dictionary, longest, unpack
from app.measures.nearby import likely_neighbors
from app.measures.sharing import scan_on_all_cores

CELLS_A_POINT = 120  # a point of a pair takes about as long as this many cells of an elastic table
_LIKELY = 16
_FUZZ = 1e-6  # more than rounding adds to a bound


class Scoring(NamedTuple):
    rule: Rule
    delta: int
    symmetric: bool


class _Side(NamedTuple):
    dictionary: Dictionary
    outline: Outline


class _Scratch(NamedTuple):
    query: _Side
    stored: _Side
    narrow: Array
    likely: Array
    visited: Array


@kernel
def _compress(shape: Shape, scoring: Scoring, source: _Side, target: Array, most: float) -> float:
    """How many of the source's phrases spell the target; infinity once that must exceed `most`."""
    starts, alone, ahead = source.dictionary.starts, source.outline.alone, source.outline.ahead
    phrases = first = 0
    for origin in range(0, shape.channels * shape.stride, shape.stride):
        at, end = origin, origin + shape.length
        while at < end:
            block = u64(at) // u64(PAD)
            if phrases + ahead[block + u64(1)] > most + _FUZZ:
                return np.inf
            singles = lowest_bit(~(alone[block] >> (at & (PAD - 1))))
            if singles:
                phrases, at = phrases + singles, at + singles
                continue
            passed = PAD
            while passed == PAD:
                passed = count_bits(load(starts, first, PAD) < max(at - scoring.delta, origin))
                first += passed
            last_start = min(at + scoring.delta, end - 1)
            at += longest(scoring.rule, source.dictionary, first, last_start, target, at, end - at)
            phrases += 1
    return phrases


@kernel
def _describe(shape: Shape, scoring: Scoring, bits: Array, side: _Side) -> None:
    outline(shape, scoring.delta, side.dictionary, unpack(shape, bits, side.dictionary), side.outline)


@kernel
def _visit(rows: Rows, scoring: Scoring, bits: Array, row: int, best: Best, query: int, scratch: _Scratch) -> None:
    shape, most = rows.shape, best.distances[query, 0]
    asked, stored = scratch.query.dictionary.values, scratch.stored.dictionary.values
    prepare(shape, rows.places, row, stored)
    tie = euclidean(asked[: shape.channels * shape.stride], stored)
    if tie > best.ties[query, 0]:
        most -= 1
    back = least_phrases(shape, scoring.rule, stored, scratch.query.outline) if scoring.symmetric else 0.0
    if back > most + _FUZZ:
        return
    _describe(shape, scoring, bits, scratch.stored)
    forth = least_phrases(shape, scoring.rule, asked, scratch.stored.outline)
    if back + forth > most + _FUZZ:
        return
    best.examined[query] += 1
    score = _compress(shape, scoring, scratch.stored, asked, most - back)
    if scoring.symmetric and score < np.inf:
        score += _compress(shape, scoring, scratch.query, stored, most - score)
    if score < np.inf:
        offer(rows, best, query, score, tie, row)


@entry
def _scan(
    rows: Rows,
    dense: Dense,
    scoring: Scoring,
    bits: tuple[Array, Array],
    queries: Queries,
    span: tuple[int, int],
    best: Best,
    scratch: _Scratch,
) -> None:
    shape, (stored_bits, query_bits), (start, stop) = rows.shape, bits, span
    for query in range(len(queries.places)):
        allowed, seeds = queries.allowed[min(query, len(queries.allowed) - 1)], queries.seeds[query]
        prepare(shape, queries.places, query, scratch.query.dictionary.values)
        if scoring.symmetric:
            _describe(shape, scoring, query_bits[query], scratch.query)
        narrow(shape, dense.frame, scratch.query.dictionary.values, scratch.narrow)
        count = likely_neighbors(dense.values[:stop], scratch.narrow, allowed, seeds, start, scratch.likely)
        for row in scratch.likely[:count]:
            _visit(rows, scoring, stored_bits[row], row, best, query, scratch)
            scratch.visited[row] = True
        for row in range(start, stop):
            if allowed[row] and not scratch.visited[row]:
                _visit(rows, scoring, stored_bits[row], row, best, query, scratch)
        for row in scratch.likely[:count]:
            scratch.visited[row] = False


def dictionary_builder(shape: Shape, rule: Rule) -> Derive:
    return lambda places: (dictionaries(shape, rule, places),)


def stored_dictionaries(corpus: Corpus, rule: Rule) -> Array:
    return corpus.derived(rule, dictionary_builder(corpus.shape, rule))[0]


def search(corpus: Corpus, scoring: Scoring, queries: Queries, best: Best) -> None:
    shape, dense, stored = corpus.shape, corpus.dense(), stored_dictionaries(corpus, scoring.rule)
    scoring = scoring._replace(delta=min(scoring.delta, shape.length))

    def scan(part: Queries, start: int, stop: int, into: Best) -> None:
        asked = dictionaries(shape, scoring.rule, part.places if scoring.symmetric else part.places[:0])
        scratch = _Scratch(
            _Side(empty_dictionary(shape), empty_outline(shape)),
            _Side(empty_dictionary(shape), empty_outline(shape)),
            np.empty(shape.width, np.float32),
            np.empty(best.rows.shape[1] + _LIKELY, np.int64),
            np.zeros(len(corpus), np.bool_),
        )
        _scan(corpus.rows, dense, scoring, (stored, asked), part, (start, stop), into, scratch)

    scan_on_all_cores(scan, corpus.rows, queries, best, CELLS_A_POINT * shape.width)
