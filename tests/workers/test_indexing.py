"""The index job, as its users see it."""

import numpy as np
import pytest

from app.catalog import derived
from app.catalog.derived import INDEX
from app.catalog.requests import Indexing
from app.storage.jobs import LeaseLost
from tests import naive, samples
from tests.service import npy, running
from workers.indexing import fit


def walks(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 32)).cumsum(axis=1)


@pytest.mark.parametrize(
    "options",
    [
        {"summary": "paa"},
        {"summary": "pca"},
        {"decoder": False, "sampling": "uniform"},
        {"architecture": "paper"},
    ],
    ids=str,
)
def test_every_option_builds_an_exact_index(shared, options):
    query, *series = walks(601)
    shared.upload("c", "s.npy", npy(np.array(series)))
    shared.result("c/index", train_seconds=1e-9, **options)
    index, summary = shared.get("c")["index"], options.get("summary", "seanet")
    assert (index["summary"], index["covered"]) == (summary, 600)
    assert index["report"].items() >= options.items()
    expected = naive.nearest({f"s-{row}": values for row, values in enumerate(series)}, query, 10)
    samples.assert_same_neighbors(shared.nearest("c", query), expected)
    stats = shared.post("c/query", values=query.tolist(), budget=50)["stats"]
    assert (stats["summary"], stats["exact"]) == (summary, False)
    assert stats["examined"] < 600


@pytest.mark.parametrize(
    "series", [[[5.0]], np.zeros((3, 7)), [[1e100, -1e100], [1e-300, 0]]], ids=["point", "flat", "extreme"]
)
def test_seanet_trains_on_next_to_nothing(shared, series):
    shared.fill("c", {f"s{row}": values for row, values in enumerate(series)}, normalize="none")
    shared.result("c/index", train_seconds=0.05)
    assert shared.nearest("c", series[0], k=1) == shared.nearest("c", series[0], k=1, budget=2) == [("s0", 0)]


def test_a_cancelled_training_leaves_the_next_job_its_tiny_numbers():
    def cancel(_):
        raise LeaseLost

    series, tiny = walks(50)[:, None], np.array([1e-310])
    with pytest.raises(LeaseLost):
        fit(samples.corpus(series).rows, np.arange(50), Indexing(), cancel)
    assert (tiny * 1e300)[0] > 0


def test_publishing_a_build_revives_nothing_and_misses_nothing(service, meanwhile):
    series = walks(300)
    service.upload("c", "s.npy", npy(series))
    meanwhile(lambda: (service.post("c/delete", ids=["s-0"]), service.fill("c", {"s-1": series[2], "new": series[0]})))
    service.result("c/index", summary="pca")
    assert service.get("c")["index"]["covered"] == 298
    for effort in ({}, {"budget": 299}, {"recall": 0.99}):
        assert [name for name, distance in service.nearest("c", series[0], **effort) if distance == 0] == ["new"]
        assert service.nearest("c", series[1], **effort)[0][1] > 0


def test_a_fold_keeps_the_encoder_and_drift_or_doubling_retrains(embedded):
    def encoder():
        with embedded.worker() as (_, catalog):
            return derived.stored_arrays(catalog.blobs, catalog.current("c").artifacts[INDEX])["summary"].tobytes()

    def retrained_after(name, series):
        before = encoder()
        embedded.upload("c", name, npy(series))
        embedded.run_jobs("index")
        described = embedded.get("c")
        assert described["index"]["covered"] == described["count"]
        assert embedded.nearest("c", series[5], k=1, budget=1500) == [(f"{name[0]}-5", 0)]
        assert described["index"]["report"]["trained"] == (encoder() != before)
        return encoder() != before

    embedded.upload("c", "a.npy", npy(walks(2000)))
    embedded.result("c/index", train_seconds=0.05)
    assert not retrained_after("b.npy", walks(1100, 1))
    assert retrained_after("c.npy", walks(1100, 2))
    assert retrained_after("d.npy", walks(1100, 3) * (-1) ** np.arange(32))
    job_count = len(embedded.get("/v1/jobs")["jobs"])
    with running(embedded.config) as restarted:
        assert restarted.post("c/query", id="a-0", budget=100)["stats"]["summary"] == "seanet"
        assert len(restarted.get("/v1/jobs")["jobs"]) == job_count


def test_a_few_long_series_are_ready_to_scan_before_the_first_query(shared, monkeypatch):
    series = np.random.default_rng(0).normal(size=(30, 40_000)).astype(np.float32)
    shared.upload("c", "s.npy", npy(series), length=40_000)
    shared.catalog.warm("c")
    monkeypatch.setattr("app.measures.corpus.narrowed", None)
    assert shared.nearest("c", series[7], k=1) == [("s-7", 0)]
