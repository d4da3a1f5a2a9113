"""Exact search equals a scan of the live series, whatever has happened to the collection."""

import numpy as np
import pytest

from app.catalog import planner
from tests import naive, samples
from tests.service import running


@pytest.mark.parametrize("seed", range(6))
def test_random_writes_deletes_and_rebuilds(config, seed, monkeypatch):
    monkeypatch.setattr(planner, "MOST_COMMITS", 6)
    rng = np.random.default_rng(seed)
    kind, zscore = samples.KINDS[seed], seed in (0, 1, 5)
    length, channels = [(31, 1), (7, 2), (5, 1), (64, 1), (17, 1), (40, 1)][seed]
    live = {}
    with running(config) as writer, running(config) as reader:
        for step in range(16):
            ids = [f"s{number}" for number in rng.choice(1200, int(rng.choice([1, 30, 500])), replace=False)]
            if step and rng.random() < 0.35:
                assert writer.post("c/delete", ids=ids) == {"deleted": len(live.keys() & ids)}
                live = {key: values for key, values in live.items() if key not in ids}
            else:
                new = dict(zip(ids, samples.series(rng, kind, len(ids), length, channels), strict=True))
                reply = writer.fill("c", new, normalize="zscore" if zscore else "none")
                assert reply["replaced"] == len(live.keys() & ids)
                live |= new
            if step % 5 == 1 and live:
                writer.result("c/index", summary=["pca", "paa"][step % 2])
            if step % 4 == 3:
                writer.run_jobs("compact", "dictionaries")
            query, k = samples.series(rng, kind, 1, length, channels)[0], int(rng.choice([1, 10, 70]))
            expected = naive.nearest(live, query, k, zscore=zscore)
            found = reader.nearest("c", query, k=k)
            samples.assert_same_neighbors(found, expected, 1e-30 if kind == "tiny" else 1)
            assert kind != "steps" or [key for key, _ in found] == [key for key, _ in expected]
            assert len(reader.nearest("c", query, k=k, budget=20)) == len(expected)
        assert reader.get("c")["index"]["summary"]
        assert any(job["kind"] == "compact" and job["state"] == "succeeded" for job in reader.get("/v1/jobs")["jobs"])
    with running(config) as restarted:
        assert restarted.nearest("c", query, k=k) == found
        listed = restarted.get("c/series", limit=10_000)["series"]
        assert {one["id"]: np.atleast_2d(one["values"]).tolist() for one in listed} == {
            key: values.tolist() for key, values in live.items()
        }
