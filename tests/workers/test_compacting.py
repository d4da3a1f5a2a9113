"""Compaction changes nothing that can be seen."""

import numpy as np
import pytest

from app.catalog import planner
from app.storage import garbage, log
from tests.service import npy, running

MEASURES = ("euclidean", "dtw", "dcs", "learned")


def commits(service):
    with service.worker() as (_, catalog), catalog.database.reading() as tx:
        return log.commits_after(tx, log.find(tx, "c").id, 0)


def seen(service, query):
    described = service.get("c")
    return (
        [described[field] for field in ("count", "labels", "index", "dictionaries")],
        service.get("c/series", limit=10_000, filter='{"label": {"$exists": true}}'),
        service.get("c/series", limit=3, cursor=20),
        [service.nearest("c", query, k=20, measure=measure) for measure in MEASURES],
    )


def stock(service, count):
    """A collection with every kind of derived data."""
    series = np.random.default_rng(0).normal(size=(count, 24)).astype(np.float32)
    service.upload("c", "s.npy", npy(series))
    service.call("PATCH", "c/series", {"series": [{"id": f"s-{row}", "label": "AB"[row % 2]} for row in range(30)]})
    derive(service)
    return series


def derive(service):
    service.result("c/index", summary="pca")
    service.result("c/tune")


def test_recent_commits_fold_with_their_changes_to_older_rows(config, monkeypatch):
    with running(config) as service, service.worker() as (_, behind):
        series = stock(service, 15_000)
        service.fill("c", {"new": series[0] + 0.1, "brief": series[0], "s-1": series[0] + 0.2}, ["A", "A", "C"])
        derive(service)
        behind.current("c").warm()
        service.call(
            "PATCH", "c/series", {"series": [{"id": "s-2", "label": None}, {"id": "s-3", "metadata": {"k": 1}}]}
        )
        service.call("PATCH", "c/series", {"series": [{"id": "new", "label": "B"}, {"id": "s-4", "label": "C"}]})
        service.fill("c", {"s-5": series[0]})
        service.post("c/delete", ids=["brief", "s-0", "s-4", "s-5", "s-6"])
        monkeypatch.setattr(planner, "MOST_COMMITS", 6)
        service.fill("c", {"s-6": series[0] - 0.1}, ["D"])
        first, before = commits(service)[0], seen(service, series[0])
        service.run_jobs("compact")
        assert commits(service)[:-1] == [first]
        assert seen(service, series[0]) == before
        assert behind.current("c").columns.count == before[0][0] == 14_998
    with running(config) as restarted:
        assert seen(restarted, series[0]) == before


@pytest.mark.parametrize("kept", [0, 25])
def test_a_mostly_dead_collection_is_rewritten(config, monkeypatch, kept):
    monkeypatch.setattr(garbage, "RETIRED_SECONDS", -1)
    with running(config) as service:
        series = stock(service, 1500)
        service.post("c/delete", ids=[f"s-{row}" for row in range(1500) if not 10 <= row < 10 + kept])
        before, size = seen(service, series[0]), commits(service)[0].size
        service.run_jobs("compact")
        with service.worker() as (worker, _):
            worker.sweep()
        [commit] = commits(service)
        assert commit.size < size / 10
        assert seen(service, series[0]) == before
        service.fill("c", {"s-0": series[0]}, ["A"])
        assert {found[0][0] for found in seen(service, series[0])[-1]} == {"s-0"}
        service.run_jobs()
        assert {job["state"] for job in service.get("/v1/jobs")["jobs"]} <= {"succeeded", "cancelled"}
        after = seen(service, series[0])
    with running(config) as restarted:
        assert seen(restarted, series[0]) == after


def test_writes_during_a_compaction_outlast_it(config, meanwhile):
    def write():
        service.post("c/delete", ids=["s-0"])
        service.call("PATCH", "c/series", {"series": [{"id": "s-1", "label": "A"}]})
        service.fill("c", {"s-2": [5, 5], "s-9": [6, 6]})

    with running(config) as service:
        service.upload("c", "s.npy", npy(np.ones((1100, 2))))
        service.post("c/delete", ids=[f"s-{row}" for row in range(3, 1100)])
        meanwhile(write)
        service.run_jobs("compact")
        assert len(commits(service)) == 4
    with running(config) as restarted:
        assert [(one["id"], one["label"], one["values"]) for one in restarted.get("c/series")["series"]] == [
            ("s-1", "A", [1, 1]),
            ("s-2", None, [5, 5]),
            ("s-9", None, [6, 6]),
        ]
