"""What is scattered and merged, on shards in this process."""

import httpx
import numpy as np
import pytest

from app.catalog import demo, exports, gathering, parts, sharing
from app.cluster import shard
from app.config import Config
from app.errors import Unavailable
from app.storage.blobs import Blobs
from tests import samples
from tests.service import error_of, npy, running
from tests.shards import sharding
from tests.twins import LENGTH, Twins, without_stats


@pytest.fixture
def service(tmp_path):
    with sharding(Config(data_dir=tmp_path / "data")) as service:
        yield service


def walks(count, seed=1, dtype=np.float32):
    return samples.series(np.random.default_rng(seed), "walk", count, LENGTH)[:, 0].astype(dtype)


def counts(service, name):
    with service.worker() as (_, catalog):
        return catalog.current(name).each(_count)


def _count(snapshot):
    return snapshot.count


def once(action):
    actions = [action]
    return lambda *_: actions and actions.pop()()


def test_an_ids_shard_never_changes():
    # XXH32 with no seed gives 02cc5d05, 550d7456 and 32d153ff.
    assert sharing.owners(parts.strings(["", "a", "abc"]), 256).tolist() == [0x02, 0x55, 0x32]


def test_shards_answer_as_one_does(config):
    with sharding(config) as service:
        twins = Twins(service)
        assert twins.post("query", values=twins.values())["neighbors"] == []
        twins.upsert([1])  # which leaves three shards empty
        twins.post("query", id="s1")
        twins.check_contents()
        twins.upsert(range(400))
        twins.check_searches(twins.churn(400))
        for name in ("one", "many"):
            assert service.result(f"{name}/index", summary="pca")["series"] == service.get(name)["index"]["covered"]
        twins.check_searches(stored := twins.churn(400))
        twins.check_contents()
        twins.same("GET", f"series/{stored}?start=3")
        twins.post("delete", filter={"site": "x"}, dry_run=True)
        ids = [one["id"] for one in service.get("one/series", limit=9)["series"]]
        for measure in ("euclidean", "dcs", "auto"):
            twins.post("distances", ids=[*ids, ids[0]], measure=measure)
            twins.post("explain", id=ids[0], neighbor=ids[1], measure=measure)
        twins.post("outlines", ids=[*ids, ids[0]], buckets=4)
        twins.post("outlines", filter={"site": "y"}, limit=7)


def test_shards_refuse_what_one_does(service):
    twins = Twins(service)
    twins.post("series", series=[{"id": f"s{n}", "values": twins.values(), "metadata": {"n": n}} for n in range(20)])
    for method, path, body in [
        ("GET", "series/none", None),
        ("POST", "query", {"id": "none"}),
        ("POST", "query", {"values": [1, 2]}),
        ("POST", "query", {"id": "s1", "filter": {"n": "text"}}),
        ("POST", "query", {"id": "s1", "measure": "learned"}),
        ("POST", "classify", {"id": "s1"}),
        ("POST", "subsequences", {"id": "s1", "stop": 99}),
        ("POST", "distances", {"ids": ["s1", "none", "nor this"]}),
        ("POST", "outlines", {"ids": ["s1", "none", "nor this"]}),
        ("POST", "tune", {}),
        ("POST", "clusterings", {"clusters": 21}),
        ("PATCH", "series", {"series": [{"id": key, "label": "x"} for key in ("s1", "none", "nor this")]}),
    ]:
        assert "error" in twins.same(method, path, body)
    twins.check_contents()


def test_a_filter_is_judged_by_what_all_shards_hold(service):
    twins = Twins(service)
    twins.upsert(range(40))
    twins.same("PATCH", "series", {"series": [{"id": "s7", "metadata": {"n": "seven"}}]})
    assert [one["id"] for one in twins.post("query", id="s1", filter={"n": "seven"})["neighbors"]] == ["s7"]
    assert "error" in twins.same("POST", "query", {"id": "s1", "filter": {"n": {"$gt": 3}}})
    assert twins.post("delete", filter={"n": {"$in": [1, "seven"]}})["deleted"] == 2


def test_a_shard_reads_only_its_share_of_large_writes(service, monkeypatch):
    monkeypatch.setattr("app.formats.npy._BATCH_ROWS", 3000)
    twins, series = Twins(service), walks(8000)
    for name in ("one", "many"):
        assert service.upload(name, "w.npy", npy(series))["result"]["created"] == 8000
        changed = np.concatenate([series[:100] + 1, series[100:], walks(50, 2)])
        assert service.upload(name, "w.npy", npy(changed))["error"]["code"] == "id_conflict"
        result = service.upload(name, "w.npy", npy(changed), on_conflict="replace")["result"]
        assert (result["created"], result["replaced"], result["unchanged"]) == (50, 100, 7900)
    twins.upsert(range(5000))
    twins.check_contents()

    read, plain = [], Blobs.read
    monkeypatch.setattr(Blobs, "read", lambda self, blob: read.append(blob) or plain(self, blob))
    service.cluster.shards.clear()
    service.get("many/series/w-5")
    assert len(read) > 4
    assert len({tuple(blob["share"]) for blob in read}) == 1
    assert all(abs(count - 13_050 / 4) < 200 for count in counts(service, "many"))


def test_an_import_can_create_shards_but_a_file_does_not_carry_them(service):
    assert service.upload("c", "w.npy", npy(walks(100)), shards=3)["result"]["shards"] == 3
    assert sum(held := counts(service, "c")) == 100
    assert len(held) == 3
    service.upload("copy", "c.parquet", service.request("GET", "c/export").content)
    assert service.get("copy")["shards"] == 1
    assert service.get("copy/series") == service.get("c/series")


def test_all_shards_answer_at_one_revision(service):
    twins = Twins(service)
    twins.upsert(range(100))
    search = {"values": twins.values(), "k": 100}
    before, first = without_stats(service.post("one/query", **search)), next(iter(service.cluster.shards))
    write = once(lambda: twins.post("delete", filter={"site": "x"}))
    service.cluster.before = lambda address: address != first and write()
    assert without_stats(service.post("many/query", **search)) == before
    assert len(twins.post("query", **search)["neighbors"]) == 66


def test_a_shard_that_has_lost_the_revision_gives_no_answer(service):
    twins = Twins(service)
    twins.upsert(range(100))
    service.cluster.before = once(lambda: (twins.upsert([1]), service.cluster.shards.popitem()))
    assert error_of(service.request("POST", "many/query", {"values": twins.values()}), 503).startswith("shard_moved_on")
    twins.post("query", values=twins.values())


def test_nothing_is_written_while_a_shard_is_away(service):
    twins = Twins(service)
    twins.upsert(range(20))

    def lose_one(address):
        if address.share.shard == 2:
            raise Unavailable("shard_unavailable", "Lost.")

    service.cluster.before = lose_one
    error_of(service.request("POST", "many/delete", {"ids": ["s1", "s2", "s3"]}), 503)
    error_of(service.request("POST", "many/series", {"series": [{"values": twins.values()}]}), 503)
    assert [one["name"] for one in service.get("/v1/collections")["unavailable"]] == ["many"]
    service.cluster.before = lambda _: None
    twins.check_contents()


def test_an_export_keeps_its_revision_or_breaks_off(service, monkeypatch):
    monkeypatch.setattr(exports, "_BATCH_POINTS", 2000)
    monkeypatch.setattr(shard, "KEPT_SNAPSHOTS", 1)
    twins = Twins(service)
    twins.upsert(range(300))
    with service.worker() as (_, catalog):
        whole = service.request("GET", "one/export?format=csv").content
        pieces = exports.export(catalog.current("many"), "csv", None)
        begun = next(pieces) + next(pieces)
        twins.churn(300)
        assert begun + b"".join(pieces) == whole

    calls = iter(range(20))
    service.cluster.before = lambda _: next(calls, None) is None and service.cluster.shards.clear()
    with pytest.raises(httpx.RemoteProtocolError):
        service.request("GET", "many/export?format=csv")


def test_compaction_and_resharding_change_no_answer(service, meanwhile, monkeypatch):
    monkeypatch.setattr("workers.compacting._PART_POINTS", 20_000)
    monkeypatch.setattr("app.catalog.planner.MOST_COMMITS", 4)
    twins = Twins(service, shards=1)
    service.result("many/shards", shards=2)
    service.result("many/shards", shards=1)
    for name in ("one", "many"):
        service.upload(name, "w.npy", npy(walks(1000)))
        service.result(f"{name}/index", summary="paa")
    for shards in (3, 4, 2, 1):
        # A write that comes while the job runs is split for the old number.
        meanwhile(lambda: twins.upsert(range(4200)))
        assert service.result("many/shards", shards=shards)["shards"] == service.get("many")["shards"] == shards
        assert len(counts(service, "many")) == shards
        twins.post("delete", filter={"n": {"$gte": 300}})
        twins.churn(300)
        service.run_jobs("compact", "index")
        stored = twins.churn(300)
        service.run_jobs("compact")
        service.cluster.shards.clear()
        twins.check_contents()
        assert twins.post("query", id=stored)["stats"]["exact"]
        assert service.post("many/query", id=stored)["stats"]["summary"] == "paa"


def test_recordings_grow_and_move_with_their_times(service, monkeypatch):
    monkeypatch.setattr("workers.compacting._PART_POINTS", 40)
    twins = Twins(service, lengths="any")
    clocks = [{}, {"start": 5, "interval": 0.5}, {"timestamps": list(range(LENGTH))}]
    twins.post("series", series=[{"id": f"r{n}", "values": twins.values(), **clocks[n % 3]} for n in range(9)])
    for name in ("one", "many"):
        service.upload(name, "w.npy", npy(walks(6)))
        assert service.upload(name, "w.npy", npy(walks(7, 2)), on_conflict="append")["result"]["appended"] == 6
    twins.post("append", id="r1", at=LENGTH, values=twins.values())
    twins.post("append", id="r2", at=LENGTH, values=[1, 2], timestamps=[LENGTH, LENGTH + 1])
    assert "error" in twins.same("POST", "append", {"id": "r1", "at": 3, "values": [1]})
    for shards in (4, 3):
        service.result("many/shards", shards=shards)
        twins.check_contents()
        assert any("time" in match for match in twins.post("subsequences", values=twins.values()[:8], k=30)["matches"])


def test_one_encoder_serves_all_shards(service, monkeypatch):
    monkeypatch.setattr("workers.indexing._DRAWN", 1000)
    service.upload("c", "w.npy", npy(walks(3000)), shards=3)
    assert service.result("c/index", train_seconds=0.5)["series"] == 3000
    assert 1000 <= service.get("c")["index"]["report"]["training"]["series"] <= 1003
    service.upload("c", "more.npy", npy(walks(1100, 2)))
    service.run_jobs("index")
    index = service.get("c")["index"]
    assert (index["covered"], index["report"]["trained"]) == (4100, False)
    with service.worker() as (_, catalog):
        assert len(set(catalog.current("c").each(_encoder))) == 1
    for effort in ({"budget": 900}, {"recall": 0.9}):
        reply = service.post("c/query", values=walks(1)[0].tolist(), **effort)
        assert (reply["neighbors"][0]["id"], len(reply["neighbors"]), reply["stats"]["summary"]) == (
            "w-0",
            10,
            "seanet",
        )


def _encoder(snapshot):
    return snapshot.index().summary.stored.tobytes()


def test_the_classifier_is_fitted_once(service):
    twins, (series, labels) = Twins(service), demo.cylinder_bell_funnel(36, np.random.default_rng(0))
    rows = [{"id": f"s{n}", "values": series[n, ::4].tolist(), "label": labels[n]} for n in range(36)]
    twins.post("series", series=rows)
    assert service.result("one/tune") == service.result("many/tune")
    assert service.get("many")["dictionaries"] == service.get("one")["dictionaries"]
    twins.post("series", series=[{"id": "late", "values": twins.values(), "label": "bell"}])

    def check():
        for measure in ("auto", "learned", "dcs"):
            twins.post("classify", id="s3", k=37, measure=measure)
            twins.post("distances", ids=["s1", "late", "s2"], measure=measure)

    check()
    for path, body in [
        ("clusterings", {"measure": "learned", "filter": {"label": "bell"}}),
        ("evaluations", {"measure": "dtw"}),
        ("evaluations", {"test_collection": "many", "k": 3}),
    ]:
        assert service.result(f"one/{path}", **body) == service.result(f"many/{path}", **body)
    for shards in (2, 1):
        service.result("many/shards", shards=shards)
        check()


def test_a_sample_is_bounded_and_keeps_rare_classes(service):
    service.fill("c", dict(zip(samples.names(400), walks(400), strict=True)), ["rare", *["common"] * 399], shards=4)
    with service.worker() as (_, catalog):
        snapshot, rows, total = gathering.drawn(catalog.current("c"), 20, labelled=True)
    assert total == 400
    assert 20 <= len(rows) == snapshot.count <= 32
    assert "rare" in snapshot.columns.labels_of(rows).to_pylist()


def test_a_shard_ends_with_its_collection(service, monkeypatch):
    monkeypatch.setattr(shard, "PARTING_SECONDS", 0)
    Twins(service).upsert(range(5))
    old = list(service.cluster.shards.values())
    assert all(one.tend() for one in old)
    service.call("DELETE", "many")
    service.call("PUT", "many", {"shards": 4})
    assert service.get("many/series")["series"] == []
    assert not any(one.tend() for one in old)


def test_shards_need_a_cluster(service):
    service.fill("c", {"a": [1, 2, 3]}, shards=2)
    with running(service.config) as alone:
        alone.call("PUT", "local", {})
        for method, path, body in [
            ("PUT", "d", {"shards": 2}),
            ("POST", "local/shards", {"shards": 2}),
            ("POST", "d/imports?filename=a.csv&shards=2", [1]),
        ]:
            assert "WAVEKIN_RAY_ADDRESS" in error_of(alone.request(method, path, body), 422)
        assert "WAVEKIN_RAY_ADDRESS" in error_of(alone.request("POST", "c/query", {"id": "a"}), 503)
        alone.call("DELETE", "c")
