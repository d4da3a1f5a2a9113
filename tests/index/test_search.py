from dataclasses import replace

import numpy as np
import pytest

from app.index import building, neighbors, stored
from app.index import index as index_module
from app.index.codebook import fit_codebook
from app.index.effort import plan_for
from app.index.graph import link, unlinked
from app.index.index import Index, plain_request, sifted_request
from app.index.search import Plan, hold, run
from app.index.sieve import Sieve, marked
from app.index.summaries import Linear, paa, summarise
from app.kernels.best import nothing_yet
from app.kernels.frame import fit_frame
from app.kernels.rows import prepared
from tests import samples


def index_of(rows, covered=None, summary="pca"):
    """An index of the first rows. The others are its tail."""
    rows = rows._replace(places=rows.places[:covered])
    book = fit_codebook(rows.shape, fit_frame(rows.shape, rows.places), rows.places)
    summary = Linear(book.principal) if summary == "pca" else paa(rows.shape)
    return Index.build(
        rows, np.arange(len(rows.places)), book, summary, summarise(summary, rows.shape, book.frame, rows.places)
    )


def with_graph(index):
    index = index.with_graph(unlinked(count := len(index.layout.codes.rows)))
    link(index.layout.book, index.layout.codes, index.layout.graph, np.arange(count))
    return index


def scan(rows, places, allowed, k):
    series, ids = prepared(rows.shape, rows.places), np.array(samples.names(len(rows.places)))
    for query in prepared(rows.shape, places):
        distances = np.sqrt(np.square(series - query).sum(axis=1))
        order = np.lexsort((ids, distances))
        yield [(row, distances[row]) for row in order[allowed[order]][:k]]


def assert_exact(index, rows, asked, allowed, k, request=None):
    request = request or plain_request(samples.places(asked), allowed[None])
    best, proved = index.nearest(rows, request, index.exact_plan(k), k)
    assert proved.all()
    for found, distances, expected in zip(
        best.rows, best.distances, scan(rows, request.places, allowed, k), strict=True
    ):
        samples.assert_same_neighbors([pair for pair in zip(found, distances, strict=True) if pair[0] >= 0], expected)
    return best


@pytest.mark.parametrize("seed", range(48))
def test_exact_search_equals_a_scan(seed, monkeypatch):
    monkeypatch.setattr(index_module, "_HEAVY", 0)
    rng = np.random.default_rng(seed)
    length, channels = int(rng.choice([1, 3, 13, 31, 97, 257, 1100])), int(rng.choice([1, 1, 3]))
    count = int(rng.choice([1, 40, 700 if length > 1000 else 2500]))
    values = samples.series(rng, samples.KINDS[seed % 6], count + 5, length, channels)
    values[0] = values[-1]
    values[1] *= 1e9  # far outside the codes' box
    rows, asked = samples.corpus(values[5:], zscore=bool(seed // 6 % 2)).rows, values[:5]
    index = index_of(rows, int(rng.choice([count, 1 + count // 2, 1])), ["pca", "paa"][seed // 12 % 2])
    if seed >= 36:
        index = with_graph(index)
    allowed, k = rng.random(count) < rng.choice([1, 0.5, 0.02]), int(rng.choice([1, 10, 300]))

    together = assert_exact(index, rows, asked, allowed, k)

    alone = assert_exact(index, rows, asked[2:3], allowed, k)
    assert (alone.rows[0] == together.rows[2]).all()
    assert (alone.distances[0] == together.distances[2]).all()
    sieve = Sieve(np.ones(count, bool), ([marked(allowed)],))
    sifted = sifted_request(samples.places(asked), sieve)
    assert (assert_exact(index, rows, asked, allowed, k, sifted).rows == together.rows).all()
    if allowed.any():
        listed = plain_request(samples.places(asked), allowed[None])._replace(only=np.flatnonzero(allowed))
        assert (assert_exact(index, rows, asked, allowed, k, listed).rows == together.rows).all()


def test_near_duplicates_are_told_apart_below_the_codes_resolution():
    rng = np.random.default_rng(0)
    values = np.repeat(samples.series(rng, "walk", 30, 64), 60, axis=0) + 1e-9 * rng.normal(size=(1800, 1, 64))
    rows = samples.corpus(values).rows
    assert_exact(index_of(rows), rows, values[::300].copy(), np.ones(1800, bool), 5)


def test_equal_series_split_into_leaves_and_are_all_found():
    values = np.tile(np.arange(20.0), (3000, 1, 1)) * 2.0 ** (np.arange(3000) % 4)[:, None, None]
    rows = samples.corpus(values).rows
    index = index_of(rows)
    assert np.diff(index.layout.codes.leaves[:, 0]).max() <= 256
    index = with_graph(index)
    best = assert_exact(index, rows, values[:1], np.ones(3000, bool), 3000)
    assert best.rows[0].tolist() == np.argsort(samples.names(3000)).tolist()


def test_an_index_comes_back_from_its_arrays():
    values = samples.series(np.random.default_rng(0), "walk", 900, 50)
    rows = samples.corpus(values).rows
    index = replace(index_of(rows, 800), curves={10: np.array([[0, 50, 2, 0.95]])})
    loaded = stored.index_of(stored.arrays_of(index), index.layout.codes.rows, 800)
    assert loaded.plan_for(10, 0.9) == index.plan_for(10, 0.9)
    assert loaded.plan_for(10, 0.9).budget == 50
    assert_exact(loaded, rows, values[::200].copy(), np.ones(900, bool), 10)


@pytest.fixture(scope="module")
def hard():
    """Noise, on which leaves alone find little: the rows, a calibrated index, unseen queries and their neighbours."""
    values = samples.series(np.random.default_rng(0), "noise", 26_000, 40)
    rows, asked = samples.corpus(values[2000:]).rows, samples.places(values[:2000])
    index, report = building.calibrated(index_of(rows), rows, lambda _: None)
    assert report["graph"]
    yield rows, index, plain_request(asked, np.ones((1, 24_000), bool))
    del values


def recall_of(rows, index, request, plan, k):
    found, truth = (index.nearest(rows, request, one, k)[0].rows for one in (plan, index.exact_plan(k)))
    assert (found >= 0).all()
    return (found[:, :, None] == truth[:, None]).any(axis=2).mean()


@pytest.mark.parametrize(("k", "target"), [(1, 0.9), (10, 0.7), (10, 0.8), (10, 0.95), (30, 0.9), (100, 0.98)])
def test_a_recall_target_holds_on_unseen_queries(hard, k, target):
    rows, index, request = hard
    assert recall_of(rows, index, request, index.plan_for(k, target), k) == pytest.approx(target, abs=0.02)


def test_a_query_that_is_left_out_of_its_own_answer_does_not_stop_the_walk(hard):
    rows, index, _ = hard
    request = plain_request(rows.places[:500], ~np.eye(500, 24_000, dtype=bool))
    assert recall_of(rows, index, request, index.plan_for(1, 0.95), 1) >= 0.93


def test_series_that_are_folded_in_are_found_as_often_as_the_others(hard):
    rows, _, request = hard
    old = building.calibrated(index_of(rows, 22_000), rows._replace(places=rows.places[:22_000]), lambda _: None)[0]
    members, book = np.arange(1000, 24_000), old.layout.book
    index = Index.build(
        rows, members, book, old.summary, summarise(old.summary, rows.shape, book.frame, rows.places[members])
    )
    index = building.carried_over(index, rows, stored.arrays_of(old), old.layout.codes.rows)
    request = request._replace(allowed=np.arange(24_000)[None] >= 1000)
    found, truth = (
        index.nearest(rows, request, plan, 10)[0].rows for plan in (index.plan_for(10, 0.95), index.exact_plan(10))
    )
    hits = (truth[:, :, None] == found[:, None]).any(axis=2)
    assert hits.mean() == pytest.approx(0.95, abs=0.02)
    assert hits[truth >= 22_000].mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("share", [0.7, 0.2, 0.001])
def test_a_filter_does_not_starve_a_walk(hard, share):
    rows, index, request = hard
    filtered = request._replace(allowed=np.random.default_rng(1).random((1, 24_000)) < share)
    assert recall_of(rows, index, filtered, index.plan_for(10, 0.95), 10) >= 0.93


def test_a_proof_starts_from_a_close_answer_though_a_filter_keeps_nothing_near_the_query():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30_000, 1, 3)) @ rng.normal(size=(3, 16))
    index = with_graph(index_of(rows := samples.corpus(values, zscore=False).rows))
    held, unproved = hold(rows, index.layout, index.tail.covering(rows)), index.exact_plan(10)._replace(patience=0)
    for query in values[:4]:
        distances = np.sqrt(np.square(values - query).sum(axis=(1, 2)))
        allowed, first = distances > np.sort(distances)[2999], nothing_yet(1, 10)
        request = plain_request(samples.places(query[None]), allowed[None])

        assert not run(held, request, unproved, (0, len(index.centres)), first, np.empty(1, bool))

        assert first.distances.max() < np.sort(distances)[3300]
        assert_exact(index, rows, query[None], allowed, 10)


def test_a_budget_is_kept_and_more_of_it_finds_more(hard):
    rows, index, request = hard
    recalls = []
    for budget in (100, 1000, 10_000):
        visiting = request._replace(visits=index.leaves_by_summary(rows, request.places, budget))
        best, proved = index.nearest(rows, visiting, Plan(0, budget, False), 10)
        assert (best.examined == budget).all()
        assert not proved.any()
        recalls.append(recall_of(rows, index, visiting, Plan(0, budget, False), 10))
    assert recalls[0] < recalls[1] < 0.8 < recalls[2]


def test_neighbours_are_still_found_when_centres_are_read_by_groups(monkeypatch):
    monkeypatch.setattr(neighbors, "_ALL_READ", 50)
    monkeypatch.setattr(neighbors, "_GROUP", 8)
    codes = np.random.default_rng(0).integers(-60, 60, (4000, 64)) * (np.arange(64) < 6)
    found = neighbors.near_neighbors(codes.astype(np.int8), np.arange(0, 4001, 20), 8)[:200, :8]
    squares = np.square(codes[:200, None, :6] - codes[:, :6]).sum(axis=2)
    assert (np.take_along_axis(squares, found, 1) == np.sort(squares)[:, :8]).mean() > 0.98


@pytest.mark.parametrize(("kind", "loose"), [("walk", False), ("noise", True)])
def test_an_index_knows_when_its_codes_prune_too_little(kind, loose):
    rows = samples.corpus(values := samples.series(np.random.default_rng(0), kind, 2500, 700)).rows
    index = building.calibrated(index_of(rows), rows, lambda _: None)[0]
    loaded = stored.index_of(stored.arrays_of(index), index.layout.codes.rows, len(values))
    assert loaded.prunes_too_little(100) == loose
    assert not loaded.prunes_too_little(1)


def test_easy_series_get_no_graph():
    values = samples.series(np.random.default_rng(0), "walk", 21_000, 32)
    rows = samples.corpus(values).rows
    assert not building.calibrated(index_of(rows), rows, lambda _: None)[0].has_graph


def test_effort_is_interpolated_and_never_guessed():
    curves = {
        1: np.array([[20, 0, 1, 0.9], [80, 0, 1.2, 0.99]]),
        100: np.array([[300, 0, 1.1, 0.9], [900, 0, 1.4, 0.999]]),
    }
    assert plan_for(curves, 1, 0.5).breadth == 20
    plans = [plan_for(curves, k, 0.95) for k in (1, 10, 100)]
    assert 20 < plans[0].breadth < plans[1].breadth < plans[2].breadth < 900
    assert 1 < plans[0].slack < plans[1].slack < plans[2].slack < 1.4
    assert plan_for(curves, 1000, 0.8).breadth == 3000
    assert plan_for(curves, 10, 0.995) is None
    assert plan_for({}, 10, 0.5) is None
