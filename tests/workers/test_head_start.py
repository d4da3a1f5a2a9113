"""A worker that reads along with an upload must never change what the upload does."""

import os
import select
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from app.storage import relay
from app.storage.blobs import Blobs
from tests.service import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract addresses")

ROWS = [f"pump {at % 900:03},{at // 900},{at / 8}" for at in np.random.default_rng(0).permutation(450_000)]
LONG = "\n".join(["id,step,value", *ROWS]).encode()
WIDE = b"\n".join(b"s%d," % row + b"1.25," * 999 + b"%d.5" % row for row in range(2000))
assert min(len(LONG), len(WIDE)) > relay.WORTHWHILE


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr(relay, "_PATIENCE", 600)
    monkeypatch.setattr(relay, "_STALLED", 600)


@pytest.fixture
def scans(monkeypatch):
    """The uploads that were read back from the store."""
    keys, scan = [], Blobs.scan
    monkeypatch.setattr(Blobs, "scan", lambda blobs, blob, *rest: keys.append(blob["key"]) or scan(blobs, blob, *rest))
    return keys


@contextmanager
def reading_along(service):
    """A worker that is idle until one upload comes. Yields the future of its being done with that."""
    listening = threading.Event()

    def sleep(listener):
        listening.set()
        assert select.select([listener], [], [], 60)[0]

    with service.worker() as (worker, _), ThreadPoolExecutor(1) as thread:
        done = thread.submit(worker.idle, sleep)
        assert listening.wait(60)
        yield done
        done.result()


def send(service, name, content, midway=lambda: None):
    def halves():
        yield content[: len(content) * 2 // 3]
        midway()
        yield content[len(content) * 2 // 3 :]

    headers = {"Content-Length": str(len(content))}
    return service.call("POST", f"{name}/imports", params={"filename": "f.csv"}, content=halves(), headers=headers)


def outcome(service, name, job):
    job = service.finish(job)
    return job["result"], job["error"], job["result"] and service.request("GET", f"{name}/export?format=csv").text


@pytest.mark.parametrize(
    ("content", "error", "read_back"),
    [
        (LONG, None, False),
        (
            b"\xef\xbb\xbfPumps\r\n\r\n" + LONG.replace(b",", b";").replace(b".", b",").replace(b"\n", b"\r\n"),
            None,
            False,
        ),
        (LONG.replace(b"pump 007", b'"pump\n007"') + b"\n\n", None, False),
        (WIDE, None, True),
        (LONG + b"\npump 001,500,high", "line 450002", True),
        (LONG + b"\npump 001,499,1", "line 450002", True),
    ],
    ids=["long", "spreadsheet", "quoted", "wide", "bad cell", "repeated time"],
)
def test_the_outcome_is_that_of_reading_the_stored_file(shared, scans, content, error, read_back):
    with reading_along(shared):
        job = send(shared, "c", content)
    early = outcome(shared, "c", job)
    assert bool(scans) == read_back
    assert error in early[1]["message"] if error else early[0]["created"] in (900, 2000)
    assert early == outcome(shared, "plain", send(shared, "plain", content))


def test_a_collection_that_appears_meanwhile_has_its_say(shared, scans):
    content = "\n".join(["id,step,x,y", *(f"{row},-1" for row in ROWS)]).encode()
    with reading_along(shared):
        job = send(shared, "c", content, lambda: shared.call("PUT", "c", {"channel_names": ["y", "x"]}))
    assert shared.finish(job)["result"]["created"] == 900
    assert [channel[:2] for channel in shared.get("c/series/pump 000")["values"]] == [[-1, -1], [0, 112.5]]
    assert scans


def test_another_job_does_not_wait_for_a_slow_upload(shared):
    def import_another():
        job = send(shared, "other", b"t0,t1\n1,2\n")
        assert wait_until(lambda: shared.get(f"/v1/jobs/{job['id']}")["result"], 60)["created"] == 1

    with reading_along(shared):
        job = send(shared, "c", LONG, import_another)
    assert shared.finish(job)["result"]["created"] == 900


def test_a_stalled_upload_is_let_go_and_imports_later(shared, monkeypatch):
    monkeypatch.setattr(relay, "_STALLED", 0.2)
    with reading_along(shared) as done:
        job = send(shared, "c", LONG, lambda: done.result(60))
    assert shared.finish(job)["result"]["created"] == 900


def test_an_upload_that_breaks_off_leaves_nothing(embedded):
    with reading_along(embedded), pytest.raises(ZeroDivisionError):
        send(embedded, "c", LONG, lambda: 1 / 0)
    assert embedded.get("/v1/jobs") == {"jobs": []}
    assert not [*(embedded.config.data_dir / "blobs").iterdir()]


@pytest.mark.parametrize("stranger", [False, True])
def test_a_frozen_worker_holds_up_no_upload_and_a_stranger_is_sent_none(shared, monkeypatch, stranger):
    user = os.geteuid() + stranger
    monkeypatch.setattr(os, "geteuid", lambda: user)
    monkeypatch.setattr(relay, "_PATIENCE", 0.05)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(shared.catalog.bell.relay_address)
        listener.listen()
        assert shared.finish(send(shared, "c", LONG))["result"]["created"] == 900
        with listener.accept()[0] as line:
            assert (line.recv(1) == b"") == stranger
