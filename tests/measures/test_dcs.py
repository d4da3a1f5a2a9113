import numpy as np
import pytest

from app.measures.dcs import Dcs
from app.measures.dcs_build import dictionaries
from app.measures.dcs_match import Rule
from app.measures.dcs_tuning import choose_cell
from tests import naive, samples


def starts_of(values, epsilon, match, filed_from):
    shape = samples.corpus(values, zscore=False).shape
    bits = dictionaries(shape, Rule(epsilon, match == "strict"), samples.places(values), filed_from)
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little")).tolist()


@pytest.mark.parametrize("match", ["strict", "mean"])
@pytest.mark.parametrize("filed_from", [0, 10**9])
@pytest.mark.parametrize("seed", range(12))
def test_dictionary_is_the_naive_parse(match, filed_from, seed):
    rng = np.random.default_rng(seed)
    values = samples.series(rng, ["walk", "noise", "steps", "offset"][seed % 4], 1, int(rng.integers(1, 400)))
    epsilon = [0.0, 0.4, 1.0][seed % 3]
    assert starts_of(values, epsilon, match, filed_from) == naive.phrase_starts(values[0, 0], epsilon, match)


@pytest.mark.parametrize("epsilon", [0.0, 0.05, 0.3, 1.0, 3.0])
@pytest.mark.parametrize("kind", ["walk", "noise", "sine", "bits"])
@pytest.mark.parametrize("match", ["strict", "mean"])
def test_buckets_parse_a_long_series_as_the_plain_search_does(match, kind, epsilon):
    values = samples.series(np.random.default_rng(1), "walk" if kind == "walk" else "noise", 1, 20_000)
    if kind == "sine":
        values = np.sin(np.arange(20_000) / 9) + 0.02 * values
    if kind == "bits":  # which crowd the buckets of every depth
        values = (values > 0).astype(float)
    assert starts_of(values, epsilon, match, 0) == starts_of(values, epsilon, match, 10**9)


@pytest.mark.parametrize("seed", range(6))
def test_scores_of_longer_series(seed):
    rng = np.random.default_rng(seed)
    values = samples.series(rng, "walk", 4, 333, 1 + seed % 2)
    measure = Dcs(epsilon=0.1 * (1 + seed), delta=[3, 17, 150][seed % 3], match=["strict", "mean"][seed // 3])
    best = measure.nearest(samples.corpus(values[1:]), samples.queries(values[:1], np.ones(3, bool)), 3)
    expected = naive.nearest(dict(enumerate(values[1:])), values[0], 3, "dcs", **measure.model_dump())
    assert list(zip(best.rows[0], best.distances[0], strict=True)) == expected


def test_each_series_and_channel_starts_with_empty_buckets():
    values = samples.series(np.random.default_rng(2), "steps", 5, 900, 3)
    assert starts_of(values, 0.5, "strict", 0) == starts_of(values, 0.5, "strict", 10**9)


def test_a_lone_peak_picks_its_epsilon_and_the_middle_of_its_plateau():
    grid = np.array([[5, 5, 5, 5, 5, 5, 5], [1, 2, 9, 4, 4, 4, 3]])
    assert choose_cell(grid) == (1, 3)


def test_tied_peaks_pick_the_highest_ridge():
    grid = np.array([[9, 1, 1, 1], [8, 9, 9, 8], [2, 2, 2, 9]])
    assert choose_cell(grid) == (1, 1)
