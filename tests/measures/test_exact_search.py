import numpy as np
import pytest

from app.kernels import pool
from app.measures import sharing
from app.measures.dcs import Dcs
from app.measures.elastic import Adtw, Dtw, Euclidean, Msm
from tests import naive, samples


def random_measure(rng, name, length, spread):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    return {
        "euclidean": Euclidean(),
        "dtw": Dtw(radius=pick(0, 1, 2, 5, length // 3, 1000)),
        "adtw": Adtw(penalty=pick(0.0, 0.01, 0.5, 100.0) * spread**2),
        "msm": Msm(cost=pick(0.0, 0.05, 1.0, 10.0) * spread),
        "dcs": Dcs(
            epsilon=pick(0.0, 0.1, 0.3, 1.0, 2.0) * spread,
            delta=pick(0, 1, 3, 20, 1000),
            match=pick("strict", "mean"),
            symmetric=pick(True, False),
        ),
    }[name]


@pytest.mark.parametrize("name", naive.MEASURES)
@pytest.mark.parametrize("seed", range(36))
def test_search_equals_a_naive_scan(name, seed):
    rng = np.random.default_rng(seed)
    kind, zscore = samples.KINDS[seed % 6], bool(seed // 6 % 2)
    length, channels = int(rng.choice([1, 2, 5, 16, 17, 31, 47])), int(rng.choice([1, 1, 2]))
    if name == "dcs" and kind == "steps":
        zscore = False  # whole numbers keep a gap that equals epsilon exact
    values = samples.series(rng, kind, 52, length, channels)
    stored, asked = values[2:], values[:2]
    spread = 1e-30 if kind == "tiny" and not zscore else 1.0
    measure, k = random_measure(rng, name, length, spread), int(rng.choice([1, 3, 60]))
    allowed, ids = rng.random(50) < 0.9, samples.names(50)

    best = measure.nearest(samples.corpus(stored, zscore), samples.queries(asked, allowed), k)

    live = {ids[row]: stored[row] for row in np.flatnonzero(allowed)}
    for query, rows, distances in zip(asked, best.rows, best.distances, strict=True):
        found = [(ids[row], distance) for row, distance in zip(rows, distances, strict=True) if row >= 0]
        expected = naive.nearest(live, query, k, name, zscore, **measure.model_dump())
        samples.assert_same_neighbors(found, expected, spread)
        if kind == "steps" and not zscore and name in ("euclidean", "dtw", "dcs"):
            assert [name for name, _ in found] == [name for name, _ in expected]


@pytest.mark.parametrize("name", naive.MEASURES)
@pytest.mark.parametrize("seed", range(12))
def test_pruning_loses_nothing(name, seed, monkeypatch):
    """Larger than the naive scan can afford: the best few are the head of the full ranking, where nothing is pruned."""
    monkeypatch.setattr(sharing, "_WORTH_A_THREAD", 0)
    rng = np.random.default_rng(seed)
    length, count = [(24, 5000), (97, 400), (300, 90)][seed % 3]
    values = samples.series(rng, ["walk", "mixed", "steps", "noise"][seed // 3], count + 3, length, 1 + seed % 2)
    corpus, measure = samples.corpus(values[3:], seed % 4 != 1), random_measure(rng, name, length, 1.0)
    queries = samples.queries(values[:3], np.ones(count, bool))
    with pool.limited_to(1):
        everything = measure.nearest(corpus, queries, count)

    if seed % 2:
        monkeypatch.setattr(sharing, "_SLICE_OF_ROWS", 1)  # the fewest rows in each
    for k in (1, 7):
        assert (measure.nearest(corpus, queries, k).rows == everything.rows[:, :k]).all()
    seeded = queries.part(slice(1))._replace(seeds=rng.permutation(count)[None, :4].copy())
    assert (measure.nearest(corpus, seeded, 7).rows[0] == everything.rows[0, :7]).all()
    within = measure.nearest(corpus, queries.part(slice(1)), count, everything.distances[0, 4])
    assert (within.rows >= 0).sum() == (everything.distances[0] <= everything.distances[0, 4]).sum()


@pytest.mark.parametrize("seed", range(36))
def test_a_matrix_product_gives_a_batch_the_answers_that_each_query_gets_alone(seed):
    rng = np.random.default_rng(seed)
    length, count = [(3, 5000), (97, 2500), (3000, 200)][seed // 12]
    values = samples.series(rng, samples.KINDS[seed % 6], count + 12, length, int(rng.choice([1, 3])))
    values[0], values[1] = values[-1], values[-2] * (1 + 1e-9)
    values[[2, 20]] *= 1e30
    corpus, k = samples.corpus(values[12:], bool(seed // 6 % 2)), int(rng.choice([1, 10, 300]))
    queries = samples.queries(values[:12], rng.random((int(rng.choice([1, 12])), count)) < 0.8)

    together = Euclidean().nearest(corpus, queries, k)

    for query in range(12):
        alone = Euclidean().nearest(corpus, queries.part(slice(query, query + 1)), k)
        assert (together.rows[query] == alone.rows[0]).all()
        assert (together.distances[query] == alone.distances[0]).all()


@pytest.mark.parametrize("length", [16, 50_000])
def test_a_scan_orders_series_that_float32_cannot_tell_apart(length):
    rng = np.random.default_rng(0)
    query, other = rng.normal(size=(2, 1, 1, length))
    stored = other + 1e-8 * rng.normal(size=(60, 1, length))
    best = Euclidean().nearest(samples.corpus(stored, False), samples.queries(query, np.ones(60, bool)), 5)
    assert best.rows[0].tolist() == np.linalg.norm(stored - query, axis=(1, 2)).argsort()[:5].tolist()
