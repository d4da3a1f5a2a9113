"""A full disk refuses writes cleanly, and spoils nothing."""

import resource
from contextlib import suppress

import numpy as np
import pytest

from app.config import Config
from tests.disks import mounted
from tests.service import error_of, npy, running

SERIES = np.random.default_rng(0).normal(size=(4096, 64))  # 2 MiB


@pytest.fixture
def disk(tmp_path):
    with mounted(tmp_path, "-t", "tmpfs", "-o", "size=24m", "tmpfs"):
        yield tmp_path


def fill(disk, leaving=0):
    with (disk / "ballast").open("ab", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        file.truncate(file.tell() - leaving)


def test_writes_are_refused_and_reads_go_on(disk):
    with running(config := Config(data_dir=disk / "data")) as service:
        service.fill("c", {"a": SERIES[0]})
        fill(disk)
        for request in [
            {"path": "c/series", "json": {"series": [{"id": "b", "values": SERIES[1].tolist()}]}},
            {"path": "c/series", "json": {"series": [{"values": values} for values in SERIES[:100].tolist()]}},
            {"path": "c/series", "json": {"series": [{"values": values} for values in SERIES.tolist()]}},
            {"path": "c/imports", "params": {"filename": "f.npy"}, "content": npy(np.tile(SERIES, (3, 1)))},
            {"path": "c/delete", "json": {"ids": ["a"]}},
        ]:
            assert error_of(service.request("POST", **request), 503).startswith("disk_full")
        assert service.nearest("c", SERIES[0]) == [("a", 0)]
        (disk / "ballast").unlink()
        service.fill("c", {"c": SERIES[2]})
    with running(config) as restarted:
        assert [one["id"] for one in restarted.get("c/series")["series"]] == ["a", "c"]


def test_a_job_leaves_room_for_the_database_and_says_why_it_failed(disk):
    with running(Config(data_dir=disk / "data")) as service:
        service.fill("c", {"a": SERIES[0]})
        job = service.call("POST", "c/imports", params={"filename": "f.npy"}, content=npy(SERIES))
        fill(disk, leaving=3 << 20)
        assert service.finish(job)["error"]["code"] == "disk_full"
        service.fill("c", {"b": SERIES[1]})
        assert service.get("c")["count"] == 2
        (disk / "ballast").unlink()
        assert service.upload("c", "f.npy", npy(SERIES))["state"] == "succeeded"


def test_a_limit_on_file_size_is_met_as_a_full_disk_is(embedded):
    embedded.fill("c", {"a": SERIES[0]})
    job = embedded.call("POST", "c/imports", params={"filename": "f.npy"}, content=npy(SERIES))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (800 << 10, before[1]))
    try:
        assert embedded.finish(job)["error"]["code"] == "disk_full"
        refused = embedded.request("POST", "c/imports", params={"filename": "f.npy"}, content=npy(SERIES))
        assert error_of(refused, 503).startswith("disk_full")
        inline = {"series": [{"values": values} for values in SERIES[:1700].tolist()]}
        assert error_of(embedded.request("POST", "c/series", inline), 503)
        assert embedded.nearest("c", SERIES[0]) == [("a", 0)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert embedded.upload("c", "f.npy", npy(SERIES))["result"]["created"] == len(SERIES)
    assert embedded.get("c")["count"] == len(SERIES) + 1
