"""An explanation must be a true path or parse, cost what the oracle says, and agree with /query."""

import math

import numpy as np
import pytest

from app import limits
from app.api.replies import Explanation
from tests import naive, samples
from tests.service import error_of


def explained(service, query, stored, measure, params=None, **settings):
    service.fill("c", {"s": stored}, **settings)
    reply = service.request(
        "POST", "c/explain", {"values": query, "neighbor": "s", "measure": measure, "params": params}
    )
    Explanation.model_validate_json(reply.content, strict=True, extra="forbid")
    [(_, distance)] = service.nearest("c", query, measure=measure, params=params)
    assert reply.json()["distance"] == pytest.approx(distance, rel=1e-9, abs=0)
    service.call("DELETE", "c")
    return reply.json()


def pairs(seed, count=18):
    rng = np.random.default_rng(seed)
    for case in range(count):
        length, zscore = int(rng.choice([1, 2, 5, 16, 37, 70])), bool(case % 2)
        query, stored = samples.series(rng, samples.KINDS[case // 3], 2, length, 1 + case % 3)
        compared = [naive.normalised(one) if zscore else one for one in (query, stored)]
        yield rng, query.tolist(), stored, compared, "zscore" if zscore else "none"


def steps_of(path, length):
    path = np.array(path)
    steps = np.diff(path, axis=0, prepend=[[-1, -1]])
    assert path[[0, -1]].tolist() == [[0, 0], [length - 1, length - 1]]
    assert set(map(tuple, steps.tolist())) <= {(0, 1), (1, 0), (1, 1)}
    return path, steps


@pytest.mark.parametrize("measure", ["dtw", "adtw"])
def test_a_warping_path_costs_what_the_oracle_says(shared, measure):
    for rng, query, stored, (a, b), normalize in pairs(0):
        params = {"radius": int(rng.choice([0, 1, 4, 10**12]))} if measure == "dtw" else {"penalty": rng.random()}
        reply = explained(shared, query, stored, measure, params, normalize=normalize)
        np.testing.assert_allclose([reply["query"], reply["neighbor"]], [a, b], atol=1e-6 * (normalize == "zscore"))
        [path] = reply["paths"]
        path, steps = steps_of(path, a.shape[1])
        assert np.abs(path[:, 0] - path[:, 1]).max() <= params.get("radius", math.inf)
        cost = ((a[:, path[:, 0]] - b[:, path[:, 1]]) ** 2).sum() + params.get("penalty", 0) * (steps == 0).sum()
        assert [math.sqrt(cost), reply["distance"]] == pytest.approx(
            [naive.MEASURES[measure](b, a, **params)] * 2, rel=1e-6, abs=0
        )


def test_msm_has_a_path_for_each_channel(shared):
    def price(moved, at, other):
        return 0.3 + max(0, moved[at] - max(moved[at - 1], other), min(moved[at - 1], other) - moved[at])

    for _, query, stored, (a, b), normalize in pairs(1):
        reply, cost = explained(shared, query, stored, "msm", {"cost": 0.3}, normalize=normalize), 0
        for x, y, path in zip(a, b, reply["paths"], strict=True):
            for (i, j), step in zip(*steps_of(path, len(x)), strict=True):
                cost += abs(x[i] - y[j]) if step.all() else price(x, i, y[j]) if step[0] else price(y, j, x[i])
        assert [cost, reply["distance"]] == pytest.approx([naive.msm(b, a, 0.3)] * 2, rel=1e-6, abs=0)


@pytest.mark.parametrize("match", ["strict", "mean"])
def test_phrases_spell_each_series_from_the_others_dictionary(shared, match):
    for rng, query, stored, (a, b), normalize in pairs(2):
        epsilon, delta = float(rng.choice([0.31, 0.9, 2.1])), int(rng.choice([0, 3, 20, 10**12]))
        params = {"epsilon": epsilon, "delta": delta, "match": match, "symmetric": bool(rng.integers(3))}
        reply = explained(shared, query, stored, "dcs", params, normalize=normalize)
        forth, back = reply["phrases"]["query"], reply["phrases"]["neighbor"]
        assert (back is not None) == params["symmetric"]
        assert sum(map(len, forth + (back or []))) == reply["distance"] == naive.dcs(b, a, **params)
        for phrases, target, source in [*zip(forth, a, b, strict=True), *zip(back or [], b, a, strict=False)]:
            starts, at = naive.phrase_starts(source, epsilon, match), 0
            for start, size, origin in phrases:
                assert start == at
                assert (origin is None) == (size == 1)
                at += size
                if origin is not None:
                    gaps = np.abs(source[origin : origin + size] - target[start:at])
                    assert abs(origin - start) <= delta
                    assert origin + size <= starts[starts.index(origin) + 1] + 1
                    assert (gaps.max() if match == "strict" else max(gaps[0], gaps.mean())) <= epsilon
            assert at == len(target)


def test_a_shifted_spike_is_aligned_with_itself(shared):
    reply = explained(shared, [0, 5, 0, 0, 0, 0], [0, 0, 0, 5, 0, 0], "dtw", {"radius": 2}, normalize="none")
    assert reply["distance"] == 0
    assert [1, 3] in reply["paths"][0]


def test_series_are_given_as_they_are_compared(shared):
    settings = {"length": 3, "lengths": "resample", "missing": "interpolate", "normalize": "none"}
    reply = explained(shared, [0, None, 4], [1, 1, 1, 1, 7], "euclidean", **settings)
    assert (reply["query"], reply["neighbor"], reply["paths"]) == ([[0, 2, 4]], [[1, 1, 7]], None)
    assert explained(shared, [0, 0], [3e-200, 4e-200], "euclidean", normalize="none")["distance"] > 0


def test_a_stored_query_and_tuned_params(shared):
    walks = samples.series(np.random.default_rng(0), "walk", 24, 30)[:, 0]
    shared.fill("c", {f"s{row}": values for row, values in enumerate(walks)}, ["a", "b"] * 12)
    shared.run_jobs()
    for measure in ("dtw", "adtw", "msm", "dcs"):
        found = shared.post("c/query", id="s0", measure=measure, k=3)
        for neighbor in found["neighbors"]:
            reply = shared.post("c/explain", id="s0", neighbor=neighbor["id"], measure=measure)
            assert (reply["params"], reply["distance"]) == (found["params"], pytest.approx(neighbor["distance"]))
    learned = shared.request("POST", "c/explain", {"id": "s0", "neighbor": "s1", "measure": "learned"})
    assert error_of(learned, 422).startswith("not_explainable: learned compares features")


def test_long_series_and_refusals(shared, monkeypatch):
    query, stored = samples.series(np.random.default_rng(0), "walk", 2, 20_000)[:, 0].tolist()
    assert len(explained(shared, query, stored, "dtw", {"radius": 200})["paths"][0]) >= 20_000
    assert explained(shared, query, stored, "dcs")["distance"] > 2
    shared.fill("c", {"s": stored})
    shared.fill("r", {"s": [1, 2]}, lengths="any")

    def refusal(status, name="c", **body):
        return error_of(shared.request("POST", f"{name}/explain", {"neighbor": "s", **body}), status)

    assert refusal(422, id="s", measure="adtw").startswith("too_much_work: To explain adtw here takes 4e+08 cells")
    assert refusal(422, values=[1, 2]).startswith("length_mismatch: The query has 2 points")
    assert refusal(422, id="s", measure="dtw", params={"cost": 1}).startswith("bad_params")
    assert "either values or id" in refusal(422)
    assert refusal(404, id="s", neighbor="t").startswith("series_not_found: There is no series 't'")
    assert refusal(409, "r", id="s").startswith("recordings_only")
    monkeypatch.setattr(limits, "EXPLAINED_VALUES", 19_999)
    assert refusal(422, id="s").startswith("series_too_long")
