"""Blobs live as long as something names them, and no longer."""

import io
import os
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest

from app.config import Config
from app.errors import Invalid, Unavailable
from app.storage import garbage, tables
from app.storage.blobs import Blobs
from tests.blobs import known, wait_for_a_pin
from tests.service import npy, running, wait_until

SERIES = np.random.default_rng(0).normal(size=(50, 8))


def files(config):
    return {path.name for path in (config.data_dir / "blobs").iterdir()}


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setattr(garbage, "RETIRED_SECONDS", -1)
    monkeypatch.setattr(garbage, "UNNAMED_SECONDS", -1)


def sweep(service):
    service.sweep()
    return files(service.config)


def test_only_what_is_named_is_kept(service, no_grace):
    job = service.call("POST", "c/imports", params={"filename": "f.npy"}, content=npy(SERIES))
    [upload] = sweep(service)
    assert service.finish(job)["state"] == "succeeded"
    [series] = sweep(service)
    assert series != upload
    assert service.upload("c", "f.npy", npy(SERIES + 1))["state"] == "failed"
    assert sweep(service) == {series}
    for summary in ("paa", "pca"):
        service.result("c/index", summary=summary)
    assert len(sweep(service)) == 2
    with running(service.config) as restarted:
        assert restarted.nearest("c", SERIES[7], k=1) == [("f-7", 0)]
    service.call("POST", "c/imports", params={"filename": "g.npy"}, content=npy(SERIES))
    service.call("DELETE", "c")
    assert sweep(service) == set()
    with service.worker() as (_, catalog), catalog.database.reading() as tx:
        assert not any(tx.execute(table.select()).all() for table in (tables.garbage, tables.commits, tables.artifacts))


def test_readers_and_cancelled_jobs_get_a_grace(service):
    service.upload("c", "f.npy", npy(SERIES))
    service.call("POST", "c/imports", params={"filename": "g.npy"}, content=npy(SERIES))
    before = files(service.config)
    service.call("DELETE", "c")
    assert sweep(service) == before


def test_a_condemned_blob_cannot_be_named(catalog, no_grace):
    blob = catalog.blobs.put(io.BytesIO(b"late"))
    with catalog.database.writing() as tx:
        assert garbage.condemn(tx) == [blob["key"]]
    with pytest.raises(Unavailable, match="nothing was stored"), catalog.database.writing() as tx:
        garbage.keep(tx, [blob["key"]])


def test_a_commit_may_name_more_blobs_than_a_statement_has_parameters(catalog):
    keys = [str(number) for number in range(66_000)]
    with catalog.database.writing() as tx:
        garbage.retire(tx, keys)
        garbage.keep(tx, keys)
        assert not tx.execute(tables.garbage.select()).all()


@pytest.mark.parametrize("config", ["sqlite"], indirect=True)
def test_blobs_go_to_s3_or_a_folder_and_nowhere_else(catalog, tmp_path):
    (folder := tmp_path / "my blobs").mkdir()
    blob = Blobs(Config(data_dir=tmp_path, blob_url=folder.as_uri()), catalog.database).put(io.BytesIO(b"kept"))
    assert (folder / blob["key"]).read_bytes() == b"kept"
    for url in ("memory:///", "blobs", (tmp_path / "missing").as_uri()):
        with pytest.raises(Invalid, match="WAVEKIN_BLOB_URL"):
            Blobs(Config(data_dir=tmp_path, blob_url=url), catalog.database)


DIES_IN_A_PUT = """
import io, os, pathlib, time
from app.config import Config
from app.storage import blobs, database, garbage

class Dying(io.BytesIO):
    def read(self, size):
        if self.tell() > size:
            while not os.listdir(Config().data_dir / "blobs"):
                time.sleep(0.01)
            os._exit(0)
        return super().read(size)

garbage.UNNAMED_SECONDS = -1
blobs.Blobs(Config(), database.Database(Config())).put(Dying(bytes(40 << 20)))
"""


@pytest.mark.parametrize("config", ["sqlite"], indirect=True)
def test_a_crash_half_way_through_a_blob_leaves_nothing(catalog, config):
    environment = os.environ | {"WAVEKIN_DATA_DIR": str(config.data_dir)}
    subprocess.run([sys.executable, "-c", DIES_IN_A_PUT], env=environment, check=True, timeout=60)
    assert files(config)
    catalog.blobs.collect_garbage()
    assert not files(config)


@pytest.mark.parametrize("given_up", [False, True])
def test_a_blob_that_is_slow_to_land_is_not_forgotten(catalog, monkeypatch, given_up):
    copy = catalog.blobs._copy

    def slowly(file, key):
        wait_for_a_pin(catalog.database)
        catalog.blobs.collect_garbage()
        monkeypatch.setattr(garbage, "UNNAMED_SECONDS", 3600)
        checksum = copy(file, key)
        if given_up:
            raise TimeoutError
        return checksum

    monkeypatch.setattr(garbage, "UNNAMED_SECONDS", -1)
    monkeypatch.setattr(garbage, "PIN_SECONDS", 6)
    monkeypatch.setattr(catalog.blobs, "_copy", slowly)
    with pytest.raises(Unavailable) if given_up else nullcontext():
        catalog.blobs.put(io.BytesIO(b"late"))
    wait_until(lambda: len(known(catalog.database)) == 1, 30)
    catalog.blobs.collect_garbage()
    assert [(catalog.blobs._folder / key).read_bytes() for key in known(catalog.database)] == [b"late"]
