"""Inputs that broke similar products, each with its right answer."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from tests import naive
from tests.service import error_of, npy, running

RAW = {"normalize": "none"}


def ids(found):
    return [name for name, _ in found]


@contextmanager
def at_most(megabytes):
    """NumPy's and numba's arrays are traced too."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()


@pytest.fixture(params=["scan", "index"])
def fill(request, shared):
    def fill(series, labels=None, **settings):
        shared.fill("c", series, labels, **settings)
        if request.param == "index":
            shared.result("c/index", summary="pca")

    return fill


def test_flat_series_normalise_to_zeros(shared, fill):
    fill({"flat": [7] * 4, "ramp": [1, 2, 3, 4], "faint": [1e-200, 2e-200, 3e-200, 4e-200]})
    assert dict(shared.nearest("c", [0.1] * 4)) == pytest.approx({"flat": 0, "ramp": 2, "faint": 2})


@pytest.mark.parametrize("measure", ["euclidean", "dtw", "adtw", "msm"])
def test_large_offset(shared, fill, measure):
    fill({"a": [1e8 + 1, 1e8, 1e8, 1e8], "b": [1e8 + 3, 1e8, 1e8, 1e8]}, **RAW)
    assert shared.nearest("c", [1e8] * 4, measure=measure) == [("a", 1), ("b", 3)]


def test_a_batch_does_not_change_the_answer(shared, fill):
    walks = np.random.default_rng(0).normal(size=(81, 19)).cumsum(axis=1)
    fill({f"s{row}": walk for row, walk in enumerate(walks[1:])}, ["a", "b"] * 40)
    shared.result("c/tune")
    for measure in ("euclidean", "dtw", "adtw", "msm", "dcs", "learned", "auto"):
        alone = shared.post("c/query", values=walks[0].tolist(), measure=measure)["neighbors"]
        batch = shared.post("c/query/batch", queries=[walks[0].tolist()] * 64, measure=measure)
        binary = shared.call("POST", "c/query/batch", params={"measure": measure}, content=npy(walks[[0] * 64]))
        assert [result["neighbors"] for result in batch["results"] + binary["results"]] == [alone] * 128


@pytest.mark.parametrize("summary", ["paa", "pca"])
@pytest.mark.parametrize("length", [1, 3, 13, 17, 97])
def test_prime_and_short_lengths_through_the_index(shared, length, summary):
    series = np.random.default_rng(length).normal(size=(605, length))
    stored = {f"s{row}": values for row, values in enumerate(series[5:])}
    shared.fill("c", stored, **RAW)
    shared.result("c/index", summary=summary)
    for query in series[:5]:
        assert ids(shared.nearest("c", query)) == ids(naive.nearest(stored, query, 10, zscore=False))


def test_band_width(shared):
    shared.fill("c", {"a": [0, 5, 0, 0, 0, 0]}, **RAW)
    found = [
        shared.nearest("c", [0, 0, 0, 5, 0, 0], measure="dtw", params={"radius": r}) for r in (0, 1, 2, 1000, 2**63 - 1)
    ]
    assert [distance for [(_, distance)] in found] == pytest.approx([50**0.5, 50**0.5, 0, 0, 0])


@pytest.mark.parametrize("measure", ["euclidean", "dtw", "adtw"])
def test_distances_are_rooted(shared, fill, measure):
    fill({"a": [0, 0]}, **RAW)
    assert shared.nearest("c", [3, 4], measure=measure) == [("a", 5)]


def test_abandoning_keeps_a_match(shared):
    shared.fill("c", {"a": [0, 0, 0]}, **RAW)
    found = shared.nearest("c", [0.1] * 3, measure="dtw", params={"radius": 1}, max_distance=0.2)
    assert found == [("a", pytest.approx(0.03**0.5))]


@pytest.mark.parametrize(
    ("measure", "params"),
    [
        ("euclidean", {}),
        ("dtw", {"radius": 2}),
        ("adtw", {"penalty": 1}),
        ("msm", {"cost": 1}),
        ("dcs", {"epsilon": 0.5, "delta": 3}),
    ],
)
def test_max_distance_is_inclusive(shared, fill, measure, params):
    series = np.random.default_rng(0).normal(size=(41, 21))
    fill({f"s{row}": values for row, values in enumerate(series[1:])}, ["a"] * 40)
    search = {"measure": measure, "params": params}
    every = shared.nearest("c", series[0], k=40, **search)
    for _, limit in every[:40:8]:
        within = [one for one in every if one[1] <= limit]
        assert shared.nearest("c", series[0], k=40, max_distance=limit, **search) == within
    reply = shared.post("c/classify", values=series[0].tolist(), max_distance=every[0][1] * 0.999, **search)
    assert (reply["label"], reply["votes"], reply["neighbors"]) == (None, {}, [])


@pytest.mark.parametrize(
    ("measure", "params"), [("dtw", {"radius": 5}), ("adtw", {"penalty": 0.1}), ("msm", {"cost": 0.1})]
)
def test_an_elastic_measure_is_not_ignored(shared, fill, measure, params):
    fill({"shifted": [0, 0, 0, 5, 0, 0], "lower": [0, 2, 0, 0, 0, 0]}, ["shifted", "lower"], **RAW)
    query = [0, 5, 0, 0, 0, 0]
    assert shared.post("c/classify", values=query, measure="euclidean")["label"] == "lower"
    reply = shared.post("c/classify", values=query, measure=measure, params=params)
    assert (reply["label"], reply["measure"], reply["params"]) == ("shifted", measure, params)


def test_dcs_is_not_ignored(shared, fill):
    query = np.tile([0.0, 1, 2, 3], 8)
    fill({"spiked": query + 100 * (np.arange(32) == 30), "lifted": query + 0.5}, **RAW)
    assert ids(shared.nearest("c", query)) == ["lifted", "spiked"]
    assert ids(shared.nearest("c", query, measure="dcs", params={"epsilon": 0.1, "delta": 2**63 - 1})) == [
        "spiked",
        "lifted",
    ]


def test_learned_and_auto_are_not_ignored(shared):
    """The class lies in a faint ripple on a large random wave, which is all that Euclidean distance sees."""
    rng, time = np.random.default_rng(0), np.arange(64)
    series = np.sin(time / rng.uniform(4, 12, (100, 1)) + rng.uniform(0, 7, (100, 1)))
    series[::2] += 0.03 * rng.normal(size=(50, 64))
    labels = np.array(["rough", "smooth"] * 50)
    shared.fill("c", {f"s{row}": series[row] for row in range(40)}, labels[:40].tolist())
    shared.result("c/tune")

    def accuracy(measure):
        results = shared.post("c/classify/batch", queries=series[40:].tolist(), measure=measure)["results"]
        return np.mean([result["label"] for result in results] == labels[40:])

    assert accuracy("euclidean") < 0.7
    assert min(accuracy("learned"), accuracy("auto")) > 0.9


def test_k_is_not_ignored_and_a_tie_goes_to_the_nearest(shared, fill):
    fill({"x": [0, 0], "y": [1, 1], "z": [1, 2], "unlabelled": [0, 0.1]}, ["B", "A", "A", None], **RAW)
    replies = [shared.post("c/classify", values=[0, 0.1], measure="euclidean", k=k) for k in (1, 2, 3, 9)]
    assert [reply["label"] for reply in replies] == ["B", "B", "A", "A"]
    assert replies[3]["votes"] == {"A": 2, "B": 1}


@pytest.mark.parametrize("measure", ["euclidean", "dtw", "adtw", "msm", "dcs", "auto"])
def test_too_few_series(shared, measure):
    shared.call("PUT", "c")
    assert shared.nearest("c", [1, 2, 3], measure=measure) == []
    shared.fill("c", {"a": [1, 2, 3], "b": [3, 2, 1]})
    assert ids(shared.nearest("c", [1, 2, 3], measure=measure)) == ["a", "b"]
    assert [one["id"] for one in shared.post("c/query", id="a", measure=measure)["neighbors"]] == ["b"]
    refused = shared.request("POST", "c/classify", {"values": [1, 2, 3], "measure": measure})
    assert error_of(refused, 409).startswith("no_labels")


def test_ties_go_by_id_through_a_rebuild_and_a_restart(config):
    def check(service):
        for measure in ("euclidean", "dtw", "adtw", "msm", "dcs"):
            assert ids(service.nearest("c", [1, 5, 2], k=2, measure=measure)) == ["a", "b"]

    with running(config) as service:
        service.fill("c", dict.fromkeys("cab", (1, 2, 4)))
        check(service)
        service.result("c/index", summary="paa")
        check(service)
    with running(config) as service:
        check(service)


@pytest.mark.parametrize("summary", ["seanet", "pca", "paa"])
def test_duplicates_that_will_not_split(shared, summary):
    one = np.random.default_rng(0).normal(size=32)
    shared.upload("c", "s.npy", npy(np.concatenate([np.tile(one, (2560, 1)), np.outer(np.arange(1, 2561), one)])))
    shared.result("c/index", summary=summary, train_seconds=0.1)
    assert set(ids(shared.nearest("c", one, k=10_000))) == {f"s-{row}" for row in range(5120)}
    assert len(shared.nearest("c", one, budget=100)) == len(shared.nearest("c", one, recall=0.9)) == 10


def test_a_filter_does_not_starve_the_search(shared):
    rng = np.random.default_rng(0)
    shared.call("PUT", "c", RAW)
    shared.upload("c", "a.npy", npy(rng.normal(size=(50_000, 8))))
    far = [{"id": f"b{n}", "values": [100 + n] * 8, "metadata": {"site": "b"}} for n in range(5)]
    shared.post("c/series", series=far)
    shared.result("c/index", summary="pca")
    for effort in ({"recall": 0.1}, {"budget": 5}, {}):
        assert ids(shared.nearest("c", [0] * 8, k=5, filter={"site": "b"}, **effort)) == [one["id"] for one in far]


def test_dead_rows_do_not_fill_the_top(shared):
    series = np.random.default_rng(0).normal(size=(3001, 16))
    shared.upload("c", "s.npy", npy(series[1:]))
    shared.result("c/index", summary="pca")
    before = shared.nearest("c", series[0], k=30)
    shared.post("c/delete", ids=ids(before[:20]))
    assert shared.nearest("c", series[0]) == before[20:]
    for effort in ({"recall": 0.5}, {"budget": 10}):
        found = ids(shared.nearest("c", series[0], **effort))
        assert len(found) == 10
        assert not set(found) & set(ids(before[:20]))


def test_a_write_is_seen_at_once_by_another_server(config):
    with running(config) as one, running(config) as other:
        for step in range(10):
            one, other = other, one
            one.fill("c", {f"s{step}": [step, 0]}, **RAW)
            assert other.nearest("c", [step, 0], k=1) == [(f"s{step}", 0)]
        one.upload("c", "file.npy", npy(np.array([[50, 0]])))
        assert other.nearest("c", [50, 0], k=1) == [("file-0", 0)]
        one.call("DELETE", "c")
        error_of(other.request("POST", "c/query", {"values": [0, 0]}), 404)


@pytest.mark.parametrize("missing", ["reject", "interpolate"])
@pytest.mark.parametrize(
    ("values", "code"), [([], "empty_series"), ([None, None], "missing_value"), ([1e200, -1e200], "value_too_large")]
)
def test_requests_and_files_pass_one_validator(shared, values, code, missing):
    shared.call("PUT", "c", {"missing": missing})
    stored = error_of(shared.request("POST", "c/series", {"series": [{"values": values}]}), 422)
    assert stored.startswith(f"{code}: series[0] ")
    assert error_of(shared.request("POST", "c/query", {"values": values}), 422).startswith(code)
    assert shared.upload("c", "f.npy", npy(np.array([values], float)))["error"]["code"] == code
    if values:
        line = "\t".join(["label", *map(str, np.array(values, float))])
        assert shared.upload("c", "f.tsv", line.encode())["error"]["code"] == code
    assert (shared.get("c")["count"], shared.get("c")["length"]) == (0, None)


def test_memory_is_linear_in_the_length_under_dtw(shared):
    """The table of this pair would take 3.2 GB."""
    series = np.zeros((2, 20_000))
    series[0, 100], series[1, 19_000] = 5, 4
    shared.fill("c", {"a": series[0]}, **RAW)
    with at_most(200):
        assert shared.nearest("c", series[1], measure="dtw", params={"radius": 20_000}) == [("a", 1)]


def test_memory_is_linear_in_the_labelled_series(shared):
    """Their distances would take 160 GB."""
    series = np.random.default_rng(0).integers(0, 99, (200_000, 8))
    lines = ("\t".join(map(str, [int(row[0] > row[7]), *row])) for row in series.tolist())
    shared.upload("c", "s.tsv", "\n".join(lines).encode())
    with at_most(200):
        assert shared.post("c/classify", values=[90, 50, 50, 50, 50, 50, 50, 0])["label"] == "1"
        assert shared.result("c/evaluations", measure="dtw", sample=200)["accuracy"] > 0.8
        assert error_of(shared.request("POST", "c/clusterings"), 422).startswith("too_much_work")
