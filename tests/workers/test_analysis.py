"""Evaluations, distance matrices and clusterings."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from app.measures import space
from tests import naive
from tests.service import npy

PARAMS = [
    ("euclidean", {}),
    ("dtw", {"radius": 2}),
    ("adtw", {"penalty": 0.3}),
    ("msm", {"cost": 0.3}),
    ("dcs", {"epsilon": 0.4, "delta": 5}),
    ("dcs", {"epsilon": 0.4, "delta": 5, "match": "mean", "symmetric": False}),
]


def points(service, name, **labelled):
    """Series of one point, each with the label that begins its id."""
    service.fill(
        name, {key: [value] for key, value in labelled.items()}, [key[0] for key in labelled], normalize="none"
    )


def test_an_evaluation_on_a_test_collection(shared):
    points(shared, "train", a=0, b=10, c=20)
    points(shared, "test", a1=1, a2=2, a3=9.5, b1=11, d1=13)
    shared.fill("test", {"unlabelled": [0]})
    result = shared.result("train/evaluations", test_collection="test", measure="euclidean")
    assert (result["accuracy"], result["tested"], result["sampled"]) == (0.6, 5, False)
    assert result["confusion"] == {"labels": ["a", "b", "d"], "matrix": [[2, 1, 0], [0, 1, 0], [0, 1, 0]]}
    assert result["classes"]["a"] == {"support": 3, "precision": 1, "recall": 2 / 3, "f1": 0.8}
    assert result["classes"]["d"] == {"support": 1, "precision": None, "recall": 0, "f1": 0}
    assert result["mistakes"] == [
        {"id": "a3", "label": "a", "predicted": "b", "neighbor": "b", "distance": 0.5},
        {"id": "d1", "label": "d", "predicted": "b", "neighbor": "b", "distance": 3},
    ]
    assert shared.result("train/evaluations", test_collection="test", filter={"label": "a"})["accuracy"] == 0.6
    sampled = shared.result("train/evaluations", test_collection="test", sample=3)
    assert (sampled["sampled"], [sampled["classes"][label]["support"] for label in "abd"]) == (True, [1, 1, 1])


def test_cross_validation_leaves_each_series_out_and_heeds_k(shared):
    points(shared, "c", a1=0, a2=1, a3=2.2, a4=3, b1=1.3)
    results = [shared.result("c/evaluations", measure="euclidean", k=k) for k in (1, 3)]
    assert [[one["id"] for one in result["mistakes"]] for result in results] == [["a2", "b1"], ["b1"]]


def test_learned_is_refitted_for_each_fold_and_places_only_the_series_that_take_part(shared, monkeypatch):
    rng = np.random.default_rng(0)
    shared.upload("c", "s.npy", npy(rng.normal(size=(1000, 32))))
    labels = {f"s-{row}": "AB"[row % 2] for row in range(500, 540)}
    shared.call("PATCH", "c/series", {"series": [{"id": key, "label": label} for key, label in labels.items()]})
    shared.result("c/tune")
    placed, place = [], space.place
    monkeypatch.setattr(space, "place", lambda *args: placed.append(len(args[-1])) or place(*args))
    result = shared.result("c/evaluations", measure="learned")
    assert result["accuracy"] < 0.8  # the labels are random, and the stored fit has seen them all
    assert all(labels[one["neighbor"]] == one["predicted"] for one in result["mistakes"])
    assert sum(placed) < 2000


def test_a_test_collection_that_is_gone_fails_the_job(shared):
    points(shared, "train", a=0, b=1)
    points(shared, "test", a=0)
    job = shared.post("train/evaluations", test_collection="test")
    shared.call("DELETE", "test")
    assert shared.finish(job)["error"]["code"] == "collection_not_found"


@pytest.mark.parametrize(("measure", "params"), PARAMS)
def test_distances_and_their_tree(shared, measure, params):
    series = np.random.default_rng(0).normal(size=(7, 2, 17)).cumsum(axis=2)
    shared.fill("c", {f"s{row}": values for row, values in enumerate(series)})
    forms = [naive.normalised(values) for values in series]
    expected = np.array([[naive.MEASURES[measure](stored, query, **params) for stored in forms] for query in forms])
    order = [3, 0, 6, 3, 1]
    reply = shared.post("c/distances", ids=[f"s{row}" for row in order], measure=measure, params=params)
    np.testing.assert_allclose(reply["matrix"], expected[np.ix_(order, order)], rtol=1e-6)
    if params.get("symmetric", True):
        result = shared.result("c/clusterings", measure=measure, params=params, clusters=3)
        np.testing.assert_allclose(result["linkage"], hierarchy.average(squareform(expected, checks=False)), rtol=1e-6)
        assert set(result["assignments"].values()) == {0, 1, 2}


def test_a_matrix_of_many_blocks(shared):
    series = np.random.default_rng(0).normal(size=(300, 4))
    shared.fill("c", {f"s{row}": values for row, values in enumerate(series)}, normalize="none")
    matrix = shared.post("c/distances", ids=[f"s{row}" for row in range(300)])["matrix"]
    np.testing.assert_allclose(matrix, np.linalg.norm(series[:, None] - series, axis=2))


def test_the_tree_is_cut_where_asked_or_at_its_widest_gap(shared):
    def clusters(**request):
        assignments = shared.result("c/clusterings", **request)["assignments"]
        return sorted("".join(key for key in assignments if assignments[key] == n) for n in set(assignments.values()))

    points(shared, "c", a=0, b=0, c=0, d=50, e=51, f=100)
    assert clusters() == ["abc", "de", "f"]
    assert [len(clusters(clusters=count)) for count in range(1, 7)] == [1, 2, 3, 4, 5, 6]
    assert clusters(filter={"label": {"$lte": "c"}}) == ["abc"]
