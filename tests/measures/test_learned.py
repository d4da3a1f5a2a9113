import itertools

import numpy as np
import pytest

from app.catalog.demo import cylinder_bell_funnel
from app.measures import auto, minirocket, space, space_fit
from app.measures.base import Tuning
from app.measures.elastic import Euclidean
from app.measures.learned import Learned
from app.measures.trial import balanced_order, folds_of
from tests import naive, samples


def naive_features(series, bank, nudge):
    biases = minirocket.value_of(bank.biases)
    biases, features = iter(biases + nudge * (1e-4 + np.abs(biases) / 127)), []
    for index, (differences, dilation, count) in enumerate(bank.passes):
        source = np.diff(series) if differences else series
        padded, length = np.pad(source, [(0, 0), (4 * dilation,) * 2]), source.shape[1]
        for which, raised in enumerate(itertools.combinations(range(9), 3)):
            size, *channels = bank.channels[index, list(itertools.combinations(range(8), 2)).index(raised[:2])]
            summed = padded[channels[:size]].sum(axis=0)
            output = sum((2 if tap in raised else -1) * summed[tap * dilation :][:length] for tap in range(9))
            if (index + which) % 2 and length > 8 * dilation:
                output = output[4 * dilation : -4 * dilation]
            features += [(output > next(biases)).mean() for _ in range(count)]
    return features


@pytest.mark.parametrize(("length", "channels"), [(1, 1), (5, 1), (32, 1), (33, 3), (150, 1)])
def test_features_equal_the_naive_ones(length, channels):
    values = samples.series(np.random.default_rng(length), "walk", 6, length, channels)
    shape, places = samples.corpus(values).shape, samples.places(values)
    bank = minirocket.fit(shape, places[1:], np.zeros(channels), 1.0, np.random.default_rng(0))
    found = minirocket.transform(shape, bank, places[:1])[0]
    assert len(found) == minirocket.FEATURES + 84 * 48 * (length > 1)
    # A bias has 8 significant bits, and an output can lie within them.
    least, most = (naive_features(naive.normalised(values[0]), bank, nudge) for nudge in (1, -1))
    assert ((found >= np.float32(least) - 1e-6) & (found <= np.float32(most) + 1e-6)).all()


def test_leave_one_out_error_equals_refitting():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(14, 30))
    targets = features[:, :2] + 0.3 * rng.normal(size=(14, 2))
    ridge, errors = space_fit._leave_one_out(features @ features.T, targets), []
    for out in range(14):
        x, y = np.delete(features, out, 0), np.delete(targets, out, 0)
        centred = x - x.mean(axis=0)
        weights = np.linalg.solve(centred.T @ centred + ridge.penalty * np.eye(30), centred.T @ (y - y.mean(axis=0)))
        errors.append((features[out] - x.mean(axis=0)) @ weights + y.mean(axis=0) - targets[out])
    assert ridge.error == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize("decomposed", [1500, 20])
def test_learned_classifies_and_is_exact_for_its_model(decomposed, monkeypatch):
    monkeypatch.setattr(space_fit, "_DECOMPOSED", decomposed)
    values = cylinder_bell_funnel(150, np.random.default_rng(0))[0][:, None].copy()
    corpus, classes = samples.corpus(values[:60]), np.arange(150) % 3
    measure = Learned().refitted(corpus, np.arange(45), classes[:45])
    queries = samples.queries(values[60:], np.ones(60, bool))

    best = measure.nearest(corpus, queries, 4)

    assert (classes[best.rows[:, 0]] == classes[60:]).mean() > 0.95
    points = space.place(corpus.shape, measure.fitted, samples.places(values))
    assert (np.linalg.norm(points[60:, None] - points[:60], axis=2).argsort()[:, :4] == best.rows).all()
    assert (measure.nearest(corpus, queries.part(slice(5, 6)), 4).distances == best.distances[5]).all()


def tuned(values, classes, groups):
    return auto.tune(samples.corpus(values), np.arange(len(values)), classes, groups, lambda _: None)


def test_random_labels_score_as_chance_under_every_measure():
    rng = np.random.default_rng(0)
    values = samples.series(rng, "walk", 120, 24)
    choice = tuned(values, rng.integers(4, size=120), np.arange(120))
    assert len(choice.tunings) == 6
    assert max(np.nanmean(tuning.hits) for tuning in choice.tunings.values()) < 0.4


def test_copies_in_one_group_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    values = samples.series(rng, "noise", 40, 24).repeat(3, axis=0) + 0.01 * rng.normal(size=(120, 1, 24))
    classes = rng.integers(4, size=40).repeat(3)
    apart, together = tuned(values, classes, np.arange(120)), tuned(values, classes, np.arange(120) // 3)
    assert min(np.nanmean(tuning.hits) for tuning in apart.tunings.values()) > 0.9
    assert max(np.nanmean(tuning.hits) for tuning in together.tunings.values()) < 0.5


@pytest.mark.parametrize(("wins", "chosen"), [(3, "learned"), (12, "euclidean")])
def test_a_rival_must_win_by_more_than_chance(wins, chosen):
    tunings = {
        "learned": Tuning(Learned(), 1.0 * (np.arange(50) >= wins)),
        "euclidean": Tuning(Euclidean(), np.ones(50)),
    }
    name, reason = auto.choose(tunings)
    assert name == chosen
    assert f"{1 - wins / 50:.3f}" in reason


def test_a_sample_has_the_rare_classes_and_otherwise_the_proportions():
    classes = np.repeat([0, 1, 2], [9000, 997, 3])
    counts = np.bincount(classes[balanced_order(classes, np.random.default_rng(0))[:100]])
    assert counts[2] == 2
    np.testing.assert_allclose(counts[:2], [88, 10], atol=1)


def test_no_fold_splits_a_group():
    rng = np.random.default_rng(0)
    groups = rng.integers(23, size=300)
    folds = folds_of(rng.integers(3, size=300), groups, 5, rng)
    assert set(folds) == set(range(5))
    assert len(set(zip(groups, folds, strict=True))) == 23
