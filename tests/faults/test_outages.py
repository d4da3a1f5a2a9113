"""Postgres or S3 goes away, or freezes, and comes back."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from app.catalog import writes
from app.storage import jobs, waiting
from app.storage.waiting import Outage
from tests.service import HANDLERS, error_of, npy, running, wait_until

SERIES = np.random.default_rng(0).normal(size=(50, 8))
both_ways = pytest.mark.parametrize("how", ["stopped", "frozen"])


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(waiting, "SECONDS", 2.0)  # the least that libpq takes


@contextmanager
def away(server, how):
    if how == "frozen":
        with server.frozen():
            yield
        return
    server.stop()
    try:
        yield
    finally:
        server.start()


def refusals(service, requests):
    """The codes of many requests at once. One that hangs runs into the client's timeout."""
    with ThreadPoolExecutor(len(requests)) as threads:
        replies = list(threads.map(lambda one: service.request(*one[:2], **one[2], timeout=30), requests))
    assert all(reply.headers.get("Retry-After") for reply in replies)
    return {error_of(reply, 503).partition(":")[0] for reply in replies}


def upsert(key, **options):
    return "POST", "c/series", {"json": {"series": [{"id": key, "values": SERIES[0].tolist()}]}, **options}


def an_import():
    return "POST", "c/imports", {"params": {"filename": "g.npy"}, "content": npy(SERIES)}


def serves_again(service):
    method, path, options = upsert("after")
    wait_until(
        lambda: service.request(method, path, **options).is_success and service.request("GET", "/readyz").is_success
    )
    assert "after" in dict(service.nearest("c", SERIES[0], k=50))


@both_ways
@pytest.mark.parametrize("config", ["postgres"], indirect=True)
def test_without_postgres_requests_get_503_and_a_job_waits(service, postgres_url, how):
    service.upload("c", "f.npy", npy(SERIES[1:]))
    job = service.post("c/index", summary="paa")
    begun, gone, ended = (threading.Event() for _ in range(3))

    def index(task):
        begun.set()
        gone.wait()
        try:
            HANDLERS["index"](task)
        finally:
            ended.set()

    with service.worker({"index": index}) as (worker, catalog), ThreadPoolExecutor(1) as thread:
        working = thread.submit(worker.run_next)
        assert begun.wait(60)
        service.fill("c", {"before": SERIES[0]})
        with away(postgres_url, how):
            gone.set()
            reads = [("POST", "c/query", {"json": {"id": "f-0"}}), ("GET", "c", {}), ("GET", "/readyz", {})]
            changes = [upsert("a"), upsert("b", headers={"Idempotency-Key": "k"}), an_import(), ("PUT", "d", {})]
            assert refusals(service, 12 * (reads + changes)) <= {"database_unavailable", "store_busy"}
            assert service.request("GET", "/healthz").is_success
            assert ended.wait(60)  # or a database that thaws in time would let the job succeed
        assert working.result(60)
        serves_again(service)
        with catalog.database.reading() as tx:
            assert (jobs.get(tx, job["id"]).state, jobs.get(tx, job["id"]).failures) == ("queued", 0)
    assert service.finish(job)["state"] == "succeeded"
    assert service.get("c/series/before")["values"] == SERIES[0].tolist()


@both_ways
def test_without_s3_only_what_needs_it_waits(remote_config, s3_server, how, monkeypatch):
    with running(remote_config) as service, service.worker() as (worker, catalog):
        service.upload("c", "f.npy", npy(SERIES))
        service.run_jobs()
        method, path, options = an_import()
        job = service.call(method, path, **options)
        with away(s3_server, how):
            service.fill("c", {"small": SERIES[3] + 1})
            assert set(dict(service.nearest("c", SERIES[3], k=2))) == {"f-3", "small"}
            with monkeypatch.context() as patch:
                patch.setattr(writes, "INLINE_BYTES", 0)
                assert refusals(service, 8 * [an_import(), upsert("large"), ("GET", "/readyz", {})]) == {
                    "blobs_unavailable"
                }
            assert worker.run_next()
            with catalog.database.reading() as tx:
                waits = jobs.get(tx, job["id"])
            assert (waits.state, waits.failures, waits.error["code"]) == ("queued", 0, "blobs_unavailable")
        serves_again(service)
        assert service.finish(job)["state"] == "succeeded"
        assert service.get("c")["count"] == 2 * len(SERIES) + 2


def test_a_blob_in_many_parts_goes_to_s3_and_back(remote_config):
    content = np.random.default_rng(0).bytes(20 << 20)
    with running(remote_config) as service:
        blobs = service.catalog.blobs
        assert blobs.read(blobs.put(io.BytesIO(content))).to_pybytes() == content


def test_a_writer_that_is_stuck_holds_up_writes_alone(service, monkeypatch):
    if service.config.database_url:  # Postgres has a fifth of this to report the lock, or it passes for silent
        monkeypatch.setattr(waiting, "SECONDS", 5.0)
    service.fill("c", {"a": SERIES[1]})
    with service.worker() as (_, catalog), catalog.changing(catalog.current("c")):
        assert refusals(service, [upsert("b"), *3 * [upsert("c", headers={"Idempotency-Key": "k"})]]) == {"store_busy"}
        assert service.nearest("c", SERIES[1]) == [("a", 0)]
    serves_again(service)


@pytest.mark.parametrize("config", ["postgres"], indirect=True)
def test_only_a_patient_transaction_waits_for_a_long_statement(catalog, monkeypatch):
    with catalog.database.reading(patient=True) as tx:
        monkeypatch.setattr(waiting, "SECONDS", 0.3)  # only now, since nothing is patient until it has begun
        tx.exec_driver_sql("SELECT pg_sleep(0.8)")
    with pytest.raises(Outage), catalog.database.reading() as tx:
        tx.exec_driver_sql("SELECT pg_sleep(30)")


def test_no_number_of_outages_fails_a_job(embedded):
    embedded.fill("c", {"a": [1, 2], "b": [2, 1]})
    job = embedded.post("c/clusterings")

    def handler(task):
        if task.job.attempt < 3 * jobs.MOST_FAILURES:
            raise Outage("blobs_unavailable", "It is away.")
        task.succeed({})

    embedded.run_jobs(cluster=handler)
    assert embedded.get(f"/v1/jobs/{job['id']}")["state"] == "succeeded"
