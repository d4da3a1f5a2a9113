"""Several channels, unequal lengths and missing points, under every measure and every summary."""

import numpy as np
import pytest

from tests import naive, samples

LENGTH = 19
PARAMS = {
    "euclidean": {},
    "dtw": {"radius": 3},
    "adtw": {"penalty": 0.5},
    "msm": {"cost": 0.5},
    "dcs": {"epsilon": 0.4, "delta": 4},
}


def ragged(rng, count, channels):
    series = [rng.normal(size=(channels, rng.integers(4, 40))).cumsum(axis=1) for _ in range(count)]
    for values in series:
        values[:, 3:][rng.random(values[:, 3:].shape) < 0.2] = np.nan
        values[:, 0] = np.nan if rng.random() < 0.3 else values[:, 0]
    return series


def as_json(values):
    return np.where(np.isnan(values), None, values)


def compared(values):
    at = np.linspace(0, values.shape[1] - 1, LENGTH)
    return np.array([np.interp(at, np.flatnonzero(~np.isnan(row)), row[~np.isnan(row)]) for row in values])


@pytest.mark.parametrize(
    ("channels", "normalize", "summary"), [(1, "zscore", "paa"), (3, "none", "pca"), (2, "zscore", "seanet")]
)
def test_series_are_compared_resampled_and_kept_as_sent(shared, channels, normalize, summary):
    *series, query = ragged(np.random.default_rng(channels), 41, channels)
    settings = {"length": LENGTH, "lengths": "resample", "missing": "interpolate", "normalize": normalize}
    sent = {f"s{row}": as_json(values) for row, values in enumerate(series)}
    plain = {f"s{row}": compared(values) for row, values in enumerate(series)}
    shared.fill("c", dict(list(sent.items())[:30]), ["a", "b"] * 15, **settings)
    shared.result("c/index", summary=summary, train_seconds=0.1)
    shared.result("c/tune")
    shared.fill("c", dict(list(sent.items())[30:]))
    for measure, params in PARAMS.items():
        expected = naive.nearest(plain, compared(query), 40, measure, normalize == "zscore", **params)
        found = shared.nearest("c", as_json(query), k=40, measure=measure, params=params)
        samples.assert_same_neighbors(found, expected)
    for effort in ({"budget": 39}, {"recall": 0.9}, {"measure": "learned"}, {"measure": "auto"}):
        for name in ("s3", "s35"):
            assert shared.nearest("c", sent[name], k=1, **effort)[0][0] == name
            assert shared.nearest("c", plain[name], k=1, **effort)[0][0] == name
    for one in shared.get("c/series")["series"]:
        assert np.atleast_2d(one["values"]).tolist() == sent[one["id"]].tolist()
    assert shared.result("c/evaluations")["tested"] == 30
    assert len(shared.result("c/clusterings", measure="dtw")["ids"]) == 40


def test_a_single_point_stretches_to_a_flat_series(shared):
    shared.fill("c", {"ramp": [1, 2, 3, 4], "point": [7]}, lengths="resample", normalize="none")
    assert shared.nearest("c", [7, 7], k=1) == [("point", 0)]
    assert shared.nearest("c", [1, 4], k=1) == [("ramp", 0)]
