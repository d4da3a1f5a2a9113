"""How a job's life looks from outside: progress, cancelling, failure, and the jobs that start by themselves."""

import gc
import threading
import weakref

import numpy as np
import pytest

from app import capacity
from app.catalog import planner
from app.errors import Invalid, Unavailable
from tests.service import HANDLERS, npy, wait_until
from workers.loop import Worker


def queued(service):
    return sorted(job["kind"] for job in service.get("c")["active_jobs"])


def walks(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 16)).cumsum(axis=1)


def test_progress_shows_and_cancelling_stops_the_work(service):
    service.fill("c", {"a": [1, 2], "b": [2, 1]})
    path = f"/v1/jobs/{service.post('c/clusterings')['id']}"

    def endless(task):
        wait_until(lambda: task.stage(0.2, 0.6)(0.5))

    with service.worker({"cluster": endless}) as (worker, _):
        thread = threading.Thread(target=worker.run_next)
        thread.start()
        wait_until(lambda: service.get(path).items() >= {"state": "running", "progress": 0.4}.items())
        assert service.nearest("c", [1, 2], k=1) == [("a", 0)]
        assert service.post(f"{path}/cancel")["state"] == "cancelled"
        thread.join(60)
        assert not thread.is_alive()
    assert service.get(path)["state"] == "cancelled"


@pytest.mark.parametrize("keeps_memory", [False, True])
def test_memory_is_handed_back_after_a_job_or_else_by_the_sweep(service, monkeypatch, keeps_memory):
    service.post("c/imports?filename=f.jsonl", values=[1, 2])
    calls = []
    monkeypatch.setattr(capacity, "hand_back", lambda: calls.append(None))
    with service.worker() as (_, catalog):
        worker = Worker(catalog, HANDLERS, keeps_memory=keeps_memory)
        assert worker.run_next()
        assert bool(calls) != keeps_memory
        worker.sweep()
        assert calls


def test_an_ended_job_stays_as_it_is(service):
    service.fill("c", {"a": [1, 2], "b": [2, 1]})
    reply = service.request("POST", "c/clusterings")
    assert (reply.status_code, reply.json()["state"]) == (202, "queued")
    job = service.finish(reply.json())
    assert (job["state"], job["progress"]) == ("succeeded", 1)
    assert service.post(reply.headers["Location"] + "/cancel") == job
    assert service.get("/v1/jobs", state="succeeded", collection="c") == {"jobs": [job]}
    assert service.get("/v1/jobs", collection="d") == {"jobs": []}


@pytest.mark.parametrize(
    ("error", "tries", "code"),
    [
        (RuntimeError("the cause\0\udc80"), 3, "job_failed"),
        (Unavailable("blobs_unavailable", "the cause"), 3, "blobs_unavailable"),
        (Invalid("bad_file", "the cause"), 1, "bad_file"),
    ],
)
def test_a_job_that_always_fails_gives_its_reason_and_makes_way(service, error, tries, code):
    service.fill("c", {"a": [1, 2], "b": [2, 1]})
    poison, sound, calls = service.post("c/clusterings"), service.post("c/clusterings"), []

    def handler(task):
        calls.append(task.job.id)
        if task.job.id == poison["id"]:
            raise error
        task.succeed({})

    service.run_jobs(cluster=handler)
    assert calls == [poison["id"]] * tries + [sound["id"]]
    failed = service.get(f"/v1/jobs/{poison['id']}")
    assert (failed["state"], failed["error"]["code"]) == ("failed", code)
    assert "the cause" in failed["error"]["message"]


def test_a_failed_job_lets_go_of_its_arrays_at_once(shared):
    shared.fill("c", {"a": [1, 2], "b": [2, 1]})
    shared.post("c/clusterings")
    made = []

    def handler(_):
        made.append(weakref.ref(array := walks(10)))
        raise Invalid("bad_file", f"{len(array)} series are too few.")

    gc.disable()  # an idle worker may not collect for hours
    try:
        shared.run_jobs(cluster=handler)
        assert [array() for array in made] == [None]
    finally:
        gc.enable()


def test_the_index_is_built_when_there_are_enough_series_and_changes(shared):
    shared.upload("c", "a.npy", npy(walks(planner.INDEX_FROM - 1)))
    assert queued(shared) == ["dictionaries"]
    shared.upload("c", "b.npy", npy(walks(1)))
    assert queued(shared) == ["dictionaries", "index"]
    shared.result("c/index", summary="pca")
    shared.run_jobs()
    assert [job["state"] for job in shared.get("/v1/jobs", collection="c")["jobs"] if job["kind"] == "index"] == [
        "succeeded",
        "cancelled",
    ]
    shared.post("c/delete", ids=[f"a-{row}" for row in range(1023)])
    assert queued(shared) == ["compact"]
    shared.post("c/delete", ids=["b-0"])
    assert queued(shared) == ["compact", "index"]


def test_tuning_starts_with_a_second_class_and_again_after_enough_change(shared):
    series = {f"s{row}": values for row, values in enumerate(walks(40))}
    shared.fill("c", series, ["A"] * 40)
    shared.run_jobs()
    assert (shared.get("c")["classifier"]["tuned"], shared.get("c")["dictionaries"]["covered"]) == (False, 40)
    shared.call("PATCH", "c/series", {"series": [{"id": f"s{row}", "label": "B"} for row in range(20)]})
    assert queued(shared) == ["tune"]
    shared.run_jobs()
    shared.post("c/delete", ids=["s0"])
    assert queued(shared) == []
    shared.call("PATCH", "c/series", {"series": [{"id": "s1", "label": "A"}]})
    assert queued(shared) == ["tune"]


def test_a_cancelled_automatic_job_does_not_come_straight_back(shared):
    for row in range(20):
        shared.fill("c", {f"s{row}": [1, row]})
    shared.run_jobs()
    shared.upload("c", "a.npy", npy(walks(20)[:, :2]))
    [job] = shared.get("c")["active_jobs"]
    assert job["automatic"]
    shared.post(f"/v1/jobs/{job['id']}/cancel")
    shared.fill("c", {"one": [1, 2]})
    assert queued(shared) == []


def test_automatic_jobs_on_an_emptied_collection_do_no_harm(shared, monkeypatch):
    monkeypatch.setattr(planner, "INDEX_FROM", 10)
    shared.upload("c", "a.npy", npy(walks(1100)))
    shared.call("PATCH", "c/series", {"series": [{"id": "a-0", "label": "A"}, {"id": "a-1", "label": "B"}]})
    shared.post("c/delete", ids=[f"a-{row}" for row in range(1100)])
    assert queued(shared) == ["compact", "dictionaries", "index", "tune"]
    started = shared.get("c")["active_jobs"]
    shared.run_jobs("compact")
    shared.run_jobs()
    assert {shared.get(f"/v1/jobs/{job['id']}")["state"] for job in started} == {"succeeded"}
    assert shared.nearest("c", walks(1)[0]) == []
