"""/subsequences against a plain oracle, and the inputs that break rolling statistics."""

import itertools
import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from app import limits
from app.measures.subsequences import search
from tests import naive
from tests.service import error_of, npy


def listed(values):
    return np.where(np.isnan(values), None, values).tolist()


def matches(service, values=None, **options):
    query = {} if values is None else {"values": np.asarray(values).tolist()}
    found = service.post("c/subsequences", **query, **options)["matches"]
    return [(match["id"], match["offset"], match["distance"]) for match in found]


def profile(values, query, radius, zscore):
    """Each window's distance, or infinity if it has a null. All windows go through one plain table together."""
    length = query.shape[1]
    if values.shape[1] < length:
        return np.empty(0)
    windows = sliding_window_view(values, length, axis=1).transpose(1, 0, 2)
    whole = ~np.isnan(windows).any(axis=(1, 2))
    windows = np.nan_to_num(windows)
    if zscore:
        windows, query = np.array([naive.normalised(window) for window in windows]), naive.normalised(query)
    table = {(-1, -1): 0.0}
    for i in range(length):
        for j in range(max(0, i - radius), min(length, i + radius + 1)):
            ways = [
                table.get(cell, np.inf) + np.zeros(len(windows)) for cell in ((i - 1, j - 1), (i - 1, j), (i, j - 1))
            ]
            table[i, j] = ((windows[:, :, i] - query[:, j]) ** 2).sum(axis=1) + np.min(ways, axis=0)
    return np.where(whole, np.sqrt(table[length - 1, length - 1]), np.inf)


def check_greedy(found, profiles, k, exclusion, within, tiny):
    """Each match is the nearest window that the matches before it leave, up to rounding."""

    def nearest():
        return min(distances.min(initial=np.inf) for distances in profiles.values())

    assert found == sorted(found, key=lambda match: (match[2], match[0], match[1]))
    for key, offset, distance in found:
        assert distance == pytest.approx(profiles[key][offset], rel=1e-6, abs=tiny)
        assert distance == pytest.approx(nearest(), rel=1e-6, abs=tiny) and distance <= within
        profiles[key][max(0, offset - exclusion + 1) : offset + exclusion] = np.inf
    assert len(found) == k or nearest() == np.inf or nearest() > within - tiny


def signal(rng, channels, length):
    kind = rng.integers(4)
    values = rng.normal(size=(channels, length))
    if kind == 1:
        values = values.cumsum(axis=1)
    elif kind == 2:
        values = np.sin(np.arange(length) / rng.uniform(1, 9)) + 1e-3 * values
    elif kind == 3:
        values = np.round(values / 2)
    for _ in range(rng.integers(4)):
        span = slice(start := rng.integers(length), start + rng.integers(1, 120))
        some = slice(None) if rng.random() < 0.5 else slice(1)
        fault = rng.integers(5)
        if fault == 0:
            values[some, span] = rng.normal()
        elif fault == 1:
            values[some, span] += 10.0 ** rng.integers(2, 8)
        elif fault == 2:
            values[some, start] = 10.0 ** rng.integers(3, 40)
        elif fault == 3:
            values[some, span] *= 10.0 ** -rng.integers(3, 20)
        elif start:
            values[some, start] = np.nan
    return values


@pytest.mark.parametrize("seed", range(60))
def test_matches_are_the_oracles(shared, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(search, "_WINDOWS", 32)
    monkeypatch.setattr(search, "_QUICK_CELLS", [1, 1e4, 1e9][seed % 3])
    monkeypatch.setattr(search, "_SPECTRAL_FROM", [1, 1000][seed % 2])
    channels, scale, level = int(rng.choice([1, 1, 3])), rng.choice([1, 1, 1e-60, 1e50]), rng.choice([0, 0, 1e7])
    stored = {key: (signal(rng, channels, int(rng.integers(1, 700))) + level) * scale for key in "cab"}
    shared.call("PUT", "c", {"lengths": "any"})
    for key, values in stored.items():
        cuts = np.unique([0, values.shape[1], *rng.integers(0, values.shape[1], 3)]).tolist()
        shared.post("c/series", series=[{"id": key, "values": listed(values[:, : cuts[1]])}])
        for start, stop in itertools.pairwise(cuts[1:]):
            shared.post("c/append", id=key, at=start, values=listed(values[:, start:stop]))
    for _ in range(4):
        length, chosen = int(rng.choice([1, 2, 7, 8, 17, 40, 67])), rng.permutation(channels)[: rng.integers(1, 4)]
        query = (signal(rng, channels, length) + level) * scale
        if rng.random() < 0.5 and (room := stored["a"].shape[1] - length) > 0:
            query = stored["a"][:, rng.integers(room) :][:, :length] + rng.choice([0, 0.1]) * scale * rng.normal(
                size=length
            )
        query, zscore, radius = np.nan_to_num(query[chosen]), rng.random() < 0.6, int(rng.choice([0, 0, 0, 1, 4, 100]))
        k, exclusion = int(rng.choice([1, 3, 10, 200])), int(rng.choice([length, length, 1, 5, 300]))
        profiles = {key: profile(values[chosen], query, radius, zscore) for key, values in stored.items()}
        options = {"k": k, "exclusion": exclusion, "channels": chosen.tolist(), "normalize": ["none", "zscore"][zscore]}
        options |= {"measure": "dtw", "params": {"radius": radius}} if radius else {}
        every = np.concatenate(list(profiles.values()))
        if rng.random() < 0.3 and np.isfinite(every).any():
            options["max_distance"] = float(np.quantile(every[np.isfinite(every)], 0.02))
        found = matches(shared, query, **options)
        check_greedy(
            found, profiles, k, exclusion, options.get("max_distance", np.inf), 1e-6 * (1 if zscore else scale)
        )


@pytest.mark.parametrize(("length", "radius"), [(100, 0), (100, 5), (1500, 0)])
def test_a_long_float32_recording(shared, length, radius):
    rng = np.random.default_rng(length)
    walk = (rng.normal(size=(1, 12_000)).cumsum(axis=1) + 1e4).astype(np.float32)
    shared.call("PUT", "c", {"lengths": "any"})
    shared.upload("c", "walk.npy", npy(walk))
    query, options = rng.normal(size=(1, length)).cumsum(axis=1), {"measure": "dtw", "params": {"radius": radius}}
    if radius:
        distances = profile(walk, query, radius, True)
    else:
        windows = sliding_window_view(walk[0].astype(float), length)
        distances = np.sqrt(2 * length - 2 * (windows @ naive.normalised(query)[0]) / windows.std(axis=1))
    found = matches(shared, query, k=3, **options)
    check_greedy(found, {found[0][0]: distances}, 3, length, np.inf, 1e-6)


@pytest.mark.parametrize("measure", ["euclidean", "dtw"])
def test_each_broad_bump_is_one_match(shared, measure):
    at = np.arange(1000)
    bumps = np.exp(-(((at - 250) / 40) ** 2)) + np.exp(-(((at - 700) / 50) ** 2))
    shared.fill("c", {"a": bumps}, lengths="any")
    found = matches(shared, bumps[150:350], k=2, measure=measure)
    assert found[0] == ("a", 150, 0) and abs(found[1][1] - 600) <= 10
    assert abs(matches(shared, bumps[150:350], k=2, measure=measure, exclusion=0)[1][1] - 150) == 1


def test_flat_windows_tie_by_id_and_offset(shared):
    shared.fill("c", {"c": [7] * 9, "a": [1, 2, 3, 4, 0.1, 0.1, 0.1, 0.1], "b": [-1e90] * 4}, lengths="any")
    assert matches(shared, [5] * 4) == [("a", 4, 0), ("b", 0, 0), ("c", 0, 0), ("c", 4, 0), ("a", 0, 2)]
    assert matches(shared, [5] * 4, max_distance=0, k=2) == [("a", 4, 0), ("b", 0, 0)]


def test_raw_distances_survive_a_large_offset_and_follow_the_collection(shared):
    shared.fill("c", {"a": np.array([1, 0, 0, 0]) + 1e8, "b": np.array([0, 3, 0, 4]) + 1e8}, normalize="none")
    assert matches(shared, [1e8] * 3) == [("a", 1, 0), ("b", 0, 3)]
    assert matches(shared, [1e8] * 4, max_distance=5) == [("a", 0, 1), ("b", 0, 5)]
    assert matches(shared, [1e8] * 4, max_distance=math.nextafter(5, 0)) == [("a", 0, 1)]
    assert matches(shared, [0, 30, 0], normalize="zscore", k=1) == [("b", 0, pytest.approx(0, abs=1e-6))]


def test_warping_finds_what_euclidean_distance_does_not(shared):
    shared.fill("c", {"a": [0, 0, 0, 5, 0, 0], "b": [0, 2, 0, 0, 0, 0]}, normalize="none")
    assert matches(shared, [0, 5, 0, 0, 0, 0], k=1) == [("b", 0, 3)]
    assert matches(shared, [0, 5, 0, 0, 0, 0], k=1, measure="dtw", params={"radius": 2}) == [("a", 0, 0)]


def test_matches_say_when_and_span_no_gap_in_time(shared):
    shared.call("PUT", "c", {"lengths": "any", "normalize": "none"})
    stamps = [f"2024-03-01T12:0{minute}:00+01:00" for minute in (0, 1, 2, 5, 6, 9)]
    series = [
        {"id": "paced", "values": [0, 0, 1, 2], "start": "2024-01-01T00:00:00Z", "interval": 0.5},
        {"id": "plain", "values": [1, 2]},
        {"id": "stamped", "values": [1, 2, 1, 2, 1, 2], "timestamps": stamps},
    ]
    shared.post("c/series", series=series)
    later = [f"2024-03-01T12:{minute}:00+01:00" for minute in (10, 11, 12, 20)]
    shared.post("c/append", id="stamped", at=6, values=[1, 2, 1, 2], timestamps=later)

    def found(**options):
        reply = shared.post("c/subsequences", values=[1, 2], max_distance=0, **options)
        return [(match["offset"], match.get("time")) for match in reply["matches"]]

    assert found() == [(2, "2024-01-01T00:00:01Z"), (0, None), (0, stamps[0]), (6, later[0])]
    assert [offset for offset, _ in found(max_gap=180)[2:]] == [0, 2, 4, 6]
    assert matches(shared, [2, 1, 2], max_distance=0) == [("stamped", 5, 0)]


def test_filters_deletes_and_stored_queries(shared):
    ramp = [0, 1, 3, 9, 9, 0, 1, 3]
    shared.fill("c", dict.fromkeys("abc", ramp), ["x", "y", "y"], lengths="any")
    shared.post("c/delete", ids=["b"])
    assert matches(shared, ramp[:3], filter={"label": "y"}, k=2) == [("c", 0, 0), ("c", 5, 0)]
    assert matches(shared, ramp[:3], filter={"label": "z"}) == matches(shared, range(9)) == []
    assert matches(shared, id="a") == [("c", 0, 0)]
    assert matches(shared, id="a", start=0, stop=3, max_distance=0) == [("a", 5, 0), ("c", 0, 0), ("c", 5, 0)]


def test_channels_by_name_and_clear_refusals(shared, monkeypatch):
    shared.call("PUT", "c", {"lengths": "any"})
    assert matches(shared, [[1, 2], [3, 4]]) == []
    shared.call("DELETE", "c")
    shared.fill("c", {"a": [[1, 2, 3, None], [5, 1, 1, 7]]}, lengths="any", channel_names=["x", "y"])
    assert matches(shared, [0, 1], channels=["y"], k=1) == [("a", 2, pytest.approx(0))]
    both = [[1, 2], [3, 4]]
    for body, cause in [
        ({}, "either values"),
        ({"values": both, "start": 1}, "start and stop go with id"),
        ({"values": [1, 2]}, "channels_mismatch"),
        ({"values": [1, 2], "channels": ["z"]}, "['x', 'y']"),
        ({"values": [1, 2], "channels": [True]}, "channels[0]"),
        ({"values": both, "channels": [1, "y"]}, "channels[1]"),
        ({"values": [[], []]}, "empty_series"),
        ({"values": [[1, None], [1, 2]]}, "missing_value"),
        ({"values": [[1, 1e200], [1, 2]]}, "value_too_large"),
        ({"id": "a"}, "missing_value"),
        ({"id": "a", "start": 2, "stop": 5}, "bad_slice"),
        ({"values": both, "measure": "msm"}, "'euclidean' or 'dtw'"),
        ({"values": both, "measure": "dtw", "params": {"window": 1}}, "bad_params"),
        ({"values": both, "exclusion": -1}, "exclusion"),
    ]:
        assert cause in error_of(shared.request("POST", "c/subsequences", body), 422)
    monkeypatch.setattr(limits, "SUBSEQUENCE_CELLS", 10)
    assert "too_much_work" in error_of(shared.request("POST", "c/subsequences", {"values": both}), 422)


def test_no_match_is_lost_where_float64_itself_rounds_the_mean(shared):
    rng = np.random.default_rng(0)
    shared.fill("c", {"a": (steps := rng.integers(-9, 9, (1, 300))) + 1e15}, lengths="any")
    for query in rng.normal(size=(20, 1, 21)):
        [(_, _, distance)] = matches(shared, query, k=1, measure="dtw")
        assert distance == pytest.approx(profile(steps, query, 2, True).min(), abs=0.2)
