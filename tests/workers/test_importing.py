"""What an import does to a collection, whatever the file's format."""

import numpy as np
import pytest

from tests.service import npy

TSV = b"A\t1\t2\t3\nB\t3\t2\t1.5\n"


def counts(job):
    assert job["state"] == "succeeded", job
    return [job["result"][name] for name in ("created", "replaced", "unchanged")]


def stored(service):
    return {one["id"]: (one["label"], one["values"]) for one in service.get("c/series")["series"]}


def test_an_import_creates_its_collection_and_overwrites_only_when_told(service):
    assert counts(service.upload("c", "some/folder/Train.tsv", TSV)) == [2, 0, 0]
    assert stored(service) == {"Train-0": ("A", [1, 2, 3]), "Train-1": ("B", [3, 2, 1.5])}
    assert counts(service.upload("c", "Train.tsv", TSV + b"A\t0\t0\t0\n")) == [1, 0, 2]
    before = stored(service)
    for different in (TSV.replace(b"1.5", b"1"), TSV.replace(b"B", b"C")):
        error = service.upload("c", "Train.tsv", different + b"A\t0\t0\t0\nA\t4\t4\t4\n")["error"]
        assert error["code"] == "id_conflict"
        assert "'Train-1'" in error["message"]
        assert stored(service) == before
    assert counts(service.upload("c", "Train.tsv", different, on_conflict="replace")) == [0, 1, 1]
    assert counts(service.upload("c", "Train.tsv", TSV, id_prefix="")) == [2, 0, 0]
    assert (stored(service)["Train-1"][0], stored(service)["1"][0]) == ("C", "B")


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "f2", "i1", "u4", "i8"])
def test_arrays_come_back_exactly(shared, dtype):
    array = np.asfortranarray(np.random.default_rng(0).uniform(0, 99, (3, 2, 5))).astype(dtype)
    assert counts(shared.upload("c", "f.npy", npy(array))) == [3, 0, 0]
    assert [values for _, values in stored(shared).values()] == array.tolist()
    assert counts(shared.upload("c", "f.npy", npy(array.astype(float)))) == [0, 0, 3]


def test_a_fault_in_the_last_row_of_a_large_file_stores_nothing(embedded):
    array = np.ones((20_000, 1000), np.float32)
    array[-1, -1] = np.inf
    job = embedded.upload("c", "f.npy", npy(array))
    assert (job["state"], job["error"]["code"]) == ("failed", "value_too_large")
    assert "19999" in job["error"]["message"]
    assert embedded.get("/v1/collections") == {"collections": []}


def test_a_file_must_fit_the_collection(shared):
    shared.fill("c", {"a": [1, 2, 3, 4]})
    assert shared.upload("c", "f.tsv", TSV)["error"]["code"] == "length_mismatch"
    assert shared.upload("c", "f.npy", npy(np.ones((1, 2, 4))))["error"]["code"] == "channels_mismatch"
    for name in ("f.tsv", "f.npy"):
        assert shared.upload("c", name, b"")["error"]["code"] in ("empty_file", "bad_file")
    assert list(stored(shared)) == ["a"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_write_that_overtakes_an_import_is_not_overwritten(service, meanwhile, exists):
    if exists:
        service.fill("c", {"f-1": [3, 2, 1.5]}, ["B"])
    meanwhile(lambda: service.fill("c", {"f-0": [9, 9, 9]}))
    assert service.upload("c", "f.tsv", TSV)["error"]["code"] == "id_conflict"
    assert stored(service)["f-0"] == (None, [9, 9, 9])


def test_an_import_heeds_a_length_that_was_set_meanwhile(service, meanwhile):
    service.call("PUT", "c")
    meanwhile(lambda: service.fill("c", {"a": [9, 9]}))
    assert service.upload("c", "f.tsv", TSV)["error"]["code"] == "length_mismatch"


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("how", ["cancel", "delete"])
def test_an_import_that_is_stopped_at_the_last_moment_stores_nothing(service, meanwhile, how, exists):
    if exists:
        service.call("PUT", "c")
    job = service.call("POST", "c/imports", params={"filename": "f.tsv"}, content=TSV)
    meanwhile(lambda: service.call(*("POST", f"/v1/jobs/{job['id']}/cancel") if how == "cancel" else ("DELETE", "c")))
    assert service.finish(job)["state"] == "cancelled"
    left = [collection["count"] for collection in service.get("/v1/collections")["collections"]]
    assert left == ([0] if exists and how == "cancel" else [])
