"""Blobs that are damaged or missing, in a folder, on S3, and in the cache of S3."""

import io
import os
import shutil

import numpy as np
import obstore
import pytest
from obstore.store import LocalStore

from app.config import Config
from app.storage import cache, garbage, log
from tests.blobs import wait_for_a_pin
from tests.service import error_of, npy, running, wait_until

SERIES = np.random.default_rng(0).normal(size=(60, 16))
MEASURES = ("euclidean", "dtw", "dcs")


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    """Its settings, and its blobs."""
    if request.param == "folder":
        return Config(data_dir=tmp_path), LocalStore(tmp_path / "blobs", mkdir=True)
    config = request.getfixturevalue("remote_config")
    return config, request.getfixturevalue("s3_server").store(config.blob_url)


def flipped(content):
    return content[: (middle := len(content) // 2)] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def harm(store, keys, how):
    """Returns what the blobs held."""
    config, blobs = store
    sound = {key: bytes(obstore.get(blobs, key).bytes()) for key in keys}
    for key, content in sound.items():
        obstore.delete(blobs, key) if how == "missing" else obstore.put(blobs, key, flipped(content))
    shutil.rmtree(config.data_dir / "cache", ignore_errors=True)
    return sound


def keys_of(service):
    """Those of the series, and those of the derived data."""
    with service.catalog.database.reading() as tx:
        own = log.find(tx, "c").id
        source = {blob["key"] for commit in log.commits_after(tx, own, 0) for blob in commit.blobs}
        return source, {artifact.blob["key"] for artifact in log.artifacts_of(tx, own).values()}


def stock(service):
    service.upload("c", "f.npy", npy(SERIES))
    service.call("PATCH", "c/series", {"series": [{"id": f"f-{row}", "label": "AB"[row % 2]} for row in range(60)]})
    service.result("c/index", summary="paa")
    service.run_jobs()


def answers(service):
    return [service.nearest("c", SERIES[0] + SERIES[1], measure=measure) for measure in MEASURES]


@pytest.mark.parametrize("how", ["missing", "damaged"])
def test_derived_data_is_done_without_and_built_again(store, how):
    with running(store[0]) as service:
        stock(service)
        before, (_, derived) = answers(service), keys_of(service)
        assert len(derived) == 3
    harm(store, derived, how)
    with running(store[0]) as service:
        query = {"values": SERIES[5].tolist()}
        assert answers(service) == before
        assert service.post("c/query", **query, recall=0.9)["stats"].items() >= {"summary": None, "exact": True}.items()
        assert service.post("c/classify", **query)["label"] == "B"
        assert error_of(service.request("POST", "c/query", query | {"measure": "learned"}), 503).startswith(
            "rebuilding"
        )
        assert sorted(job["kind"] for job in service.get("c")["active_jobs"]) == ["dictionaries", "index", "tune"]
        service.run_jobs()
        assert not keys_of(service)[1] & derived
        assert answers(service) == before
        assert service.post("c/query", **query)["stats"]["summary"] == "paa"
        assert service.nearest("c", SERIES[5], measure="learned")[0][0] == "f-5"


@pytest.mark.parametrize("how", ["missing", "damaged"])
def test_series_are_reported_until_their_blob_is_back(store, how):
    with running(store[0]) as service:
        service.fill("sound", {"a": [1, 2]})
        service.upload("c", "f.npy", npy(SERIES))
        [key], _ = keys_of(service)
    sound = harm(store, [key], how)
    with running(store[0]) as service:
        for request in [("POST", "c/query", {"id": "f-0"}), ("GET", "c/series/f-30"), ("GET", "c/export")]:
            assert error_of(service.request(*request), 503).startswith(f"blob_{how}: Blob {key} ")
        assert service.nearest("sound", [1, 2]) == [("a", 0)]
        listing = service.get("/v1/collections")
        assert [[one["name"] for one in listing[part]] for part in ("collections", "unavailable")] == [["sound"], ["c"]]
        obstore.put(store[1], key, sound[key])
        assert service.get("c/series/f-30")["values"] == SERIES[30].tolist()


def test_a_damaged_collection_can_be_deleted(tmp_path):
    with running(config := Config(data_dir=tmp_path)) as service:
        service.upload("c", "f.npy", npy(SERIES))
    shutil.rmtree(tmp_path / "blobs")
    with running(config) as service:
        service.call("DELETE", "c")
        assert service.get("/v1/collections") == {"collections": []}


def test_a_damaged_upload_fails_its_import(store):
    with running(store[0]) as service:
        job = service.call("POST", "c/imports", params={"filename": "f.npy"}, content=npy(SERIES))
        harm(store, [blob["path"] for blob in obstore.list(store[1]).collect()], "damaged")
        assert service.finish(job)["error"]["code"] == "blob_damaged"
        assert error_of(service.request("GET", "c"), 404)


def test_a_damaged_copy_is_fetched_again(remote_config):
    with running(remote_config) as service:
        stock(service)
        before = answers(service)
    for path in (remote_config.data_dir / "cache").iterdir():
        path.write_bytes(flipped(path.read_bytes()))
    with running(remote_config) as service:
        assert answers(service) == before
        assert service.get("c")["active_jobs"] == []


def test_a_machine_without_a_worker_keeps_no_copy_of_what_is_gone(remote_config, s3_server, tmp_path, monkeypatch):
    monkeypatch.setattr(garbage, "RETIRED_SECONDS", -1)
    monkeypatch.setattr(cache, "PRUNE_SECONDS", 0)
    folder = tmp_path / "elsewhere" / "cache"
    with (
        running(remote_config) as service,
        running(remote_config.model_copy(update={"data_dir": folder.parent})) as far,
    ):
        service.upload("c", "f.npy", npy(SERIES))
        (abandoned := folder / "partial-of-a-dead-process").touch()
        os.utime(abandoned, (0, 0))
        for summary in ("paa", "pca", "paa"):
            service.result("c/index", summary=summary)
            assert far.post("c/query", id="f-0")["stats"]["summary"] == summary
        service.sweep()
        named = set.union(*keys_of(service))
        assert s3_server.keys(remote_config.blob_url) == named
        wait_until(lambda: {path.name for path in folder.iterdir()} == named, 30)


def test_a_pin_keeps_every_blob_for_as_long_as_it_is_held(catalog, monkeypatch):
    monkeypatch.setattr(garbage, "UNNAMED_SECONDS", -1)
    path = catalog.blobs.path(catalog.blobs.put(io.BytesIO(b"garbage")))
    with garbage.pinned(catalog.database):
        with garbage.pinned(catalog.database):
            catalog.blobs.collect_garbage()
        catalog.blobs.collect_garbage()
        assert path.exists()
    catalog.blobs.collect_garbage()
    assert not path.exists()


def test_a_slow_reader_outlasts_the_grace(embedded, monkeypatch):
    monkeypatch.setattr(garbage, "RETIRED_SECONDS", -1)
    monkeypatch.setattr(garbage, "PIN_SECONDS", 12)
    for name in ("f.npy", "g.npy"):
        embedded.upload("c", name, npy(SERIES))
    embedded.get("c")
    with embedded.worker() as (_, reader), embedded.worker() as (worker, other):
        read = reader.blobs.read

        def slowly(blob):
            wait_for_a_pin(other.database)
            embedded.request("DELETE", "c")
            worker.sweep()
            return read(blob)

        monkeypatch.setattr(reader.blobs, "read", slowly)
        assert reader.current("c").count == 2 * len(SERIES)
