"""Collections and their series."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pytest

from tests.service import error_of, npy, running


def at_once(count, call):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(call, range(count)))


def test_settings_are_given_once(service):
    created = service.request("PUT", "c", {"normalize": "none", "channel_names": ["x", "y"]})
    assert created.status_code == 201
    assert created.json().items() >= {"name": "c", "count": 0, "length": None, "channels": 2, "active_jobs": []}.items()
    service.fill("c", {"a": [[1, 2, 3], [4, 5, 6]]}, ["A"])
    for agreeing in (None, {}, {"length": 3}, {"normalize": "none", "channels": 2}):
        assert service.request("PUT", "c", agreeing).status_code == 200
    for field, value in {"length": 4, "normalize": "zscore", "channel_names": ["y", "x"], "group_by": "k"}.items():
        assert field in error_of(service.request("PUT", "c", {field: value}), 409)
    [listed] = service.get("/v1/collections")["collections"]
    assert listed.items() >= {"name": "c", "count": 1, "labels": {"A": 1}, "length": 3}.items()


def test_one_of_many_creators_wins(service):
    assert sorted(at_once(8, lambda _: service.request("PUT", "c").status_code)) == [200] * 7 + [201]


def test_one_of_many_first_lengths_wins(service):
    service.call("PUT", "c")
    replies = at_once(8, lambda n: service.request("POST", "c/series", {"series": [{"values": [1] * (n + 1)}]}))
    assert sorted(reply.status_code for reply in replies) == [200] + [422] * 7
    assert len(service.get("c/series")["series"][0]["values"]) == service.get("c")["length"]


def test_an_upsert_replaces_whole_series(service):
    service.call("PUT", "c")
    first = {"id": "a", "values": [0.1, 1e-300, -1e100], "label": "A", "metadata": {"k": [1, {"é": "\0"}]}}
    reply = service.post("c/series", series=[first, {"values": [1, 2, 3]}, {"values": [1, 2, 3]}])
    assert (reply["created"], reply["replaced"], reply["ids"][0], len(set(reply["ids"]))) == (3, 0, "a", 3)
    assert service.get("c/series/a").items() >= first.items()
    assert service.fill("c", {"a": [3, 2, 1], "b": [0, 0, 0]}) == {"created": 1, "replaced": 1, "ids": ["a", "b"]}
    assert service.get("c/series/a").items() >= {"values": [3, 2, 1], "label": None, "metadata": {}}.items()
    assert (service.get("c")["count"], service.get("c")["labels"]) == (4, {})


def test_concurrent_writers_on_two_servers_count_truly(config):
    with running(config) as one, running(config) as other:
        one.call("PUT", "c")
        servers, series = [one, other] * 4, {f"s{n}": [n, 0] for n in range(20)}
        assert sum(at_once(8, lambda n: servers[n].fill("c", series)["created"])) == 20
        assert sum(at_once(8, lambda n: servers[n].post("c/delete", ids=list(series)[n:])["deleted"])) == 20


def test_a_refused_batch_stores_nothing(service):
    service.call("PUT", "c")
    series = [{"values": list(range(length))} for length in (4, 3, 4)]
    assert error_of(service.request("POST", "c/series", {"series": series}), 422).startswith(
        "length_mismatch: series[1] has 3 points"
    )
    assert (service.get("c")["count"], service.get("c")["length"]) == (0, None)


def test_a_large_write_outlasts_a_restart(config):
    series = np.random.default_rng(0).normal(size=(40, 4000))
    with running(config) as service:
        service.fill("c", {f"s{row}": values for row, values in enumerate(series)})
    assert len(list((config.data_dir / "blobs").iterdir())) == 1
    with running(config) as service:
        assert [one["values"] for one in service.get("c/series")["series"]] == series.tolist()


@pytest.mark.parametrize(
    "name", ["a/b", "/", " ", "a?b#c%2F", "é😀", "'; DROP TABLE jobs;--", "\0", "a\nb", "x" * 1024]
)
def test_any_text_is_an_id_and_a_label(shared, name):
    shared.fill("c", {name: [1, 2]}, [name])
    assert shared.get(f"c/series/{quote(name, '')}").items() >= {"id": name, "label": name}.items()
    assert shared.post("c/classify", values=[1, 2])["votes"] == shared.get("c")["labels"] == {name: 1}
    assert shared.post("c/delete", ids=[name]) == {"deleted": 1}


def test_slices(shared):
    shared.fill("c", {"a": [[0, 1, 2, 3], [4, 5, 6, 7]]})
    assert shared.get("c/series/a", start=1, stop=3)["values"] == [[1, 2], [5, 6]]
    assert shared.get("c/series/a", start=3, stop=10**30)["values"] == [[3], [7]]
    assert shared.get("c/series/a", stop=0)["values"] == [[], []]


def test_relabelling_changes_only_what_it_names(config):
    with running(config) as service:
        service.call("PUT", "c")
        service.post(
            "c/series", series=[{"id": n, "values": [1, 2], "label": "A", "metadata": {"k": 1}} for n in "wxyz"]
        )
        patch = [
            {"id": "x", "label": "B"},
            {"id": "y", "metadata": {"j": 2}},
            {"id": "z", "label": None, "metadata": None},
        ]
        assert service.call("PATCH", "c/series", {"series": patch}) == {"updated": 3}
        refused = service.request("PATCH", "c/series", {"series": [{"id": "w", "label": "C"}, {"id": "gone"}]})
        assert "'gone'" in error_of(refused, 404)
    with running(config) as service:
        assert [(one["values"], one["label"], one["metadata"]) for one in service.get("c/series")["series"]] == [
            ([1, 2], "A", {"k": 1}),
            ([1, 2], "B", {"k": 1}),
            ([1, 2], "A", {"j": 2}),
            ([1, 2], None, {}),
        ]
        assert service.get("c")["labels"] == {"A": 2, "B": 1}
        assert service.post("c/classify", values=[1, 2], k=9)["votes"] == {"A": 2, "B": 1}


def test_paging_meets_each_series_once_despite_deletes(shared):
    names = [f"s{n}" for n in range(25)]
    shared.fill("c", dict.fromkeys(names, (1, 2)), ["A", "B", "B", "B", "B"] * 5)
    seen, cursor = [], ""
    while cursor is not None:
        page = shared.get("c/series", limit=5, cursor=cursor, filter='{"label": "B"}')
        assert len(page["series"]) == 5
        seen += [one["id"] for one in page["series"]]
        shared.post("c/delete", ids=seen[-2:])
        cursor = page["next_cursor"]
    assert seen == [name for n, name in enumerate(names) if n % 5]


def test_delete_counts_what_it_removes(service):
    service.fill("c", dict.fromkeys("abcd", (1, 2)), list("AABB"))
    assert service.post("c/delete", filter={"label": "B"}, dry_run=True) == {"deleted": 2}
    assert service.post("c/delete", ids=["a", "a", "unknown"]) == {"deleted": 1}
    assert service.post("c/delete", ids=["a"]) == service.post("c/delete", ids=[]) == {"deleted": 0}
    assert service.post("c/delete", filter={"label": "B"}) == {"deleted": 2}
    assert service.get("c")["labels"] == {"A": 1}
    error_of(service.request("GET", "c/series/a"), 404)
    assert service.fill("c", {"a": [2, 1]})["created"] == 1


def test_a_recreated_name_inherits_nothing(config):
    key, body = {"Idempotency-Key": "k"}, {"series": [{"id": "a", "values": [1, 2, 3], "label": "A"}]}
    with running(config) as one, running(config) as other:
        one.fill("c", {"b": [3, 2, 1]}, ["B"], normalize="none")
        one.call("POST", "c/series", body, headers=key)
        one.result("c/index", summary="paa")
        one.result("c/tune")
        assert len(other.nearest("c", [1, 2, 3], measure="learned")) == 2
        job = one.call("POST", "c/imports", params={"filename": "f.npy"}, content=npy(np.eye(3)))
        assert one.request("DELETE", "c").status_code == 204
        assert one.get(f"/v1/jobs/{job['id']}")["state"] == "cancelled"
        error_of(one.request("DELETE", "c"), 404)
        assert one.call("PUT", "c") | {"name": "fresh"} == one.call("PUT", "fresh")
        one.call("POST", "c/series", body, headers=key)
        one.run_jobs()
        assert other.nearest("c", [2, 4, 6]) == [("a", 0)]
        assert not other.get("c")["classifier"]["tuned"]


WRITES = [
    ("POST", "c/series", {"series": [{"values": [1, 2]}]}, {"series": [{"values": [2, 1]}]}),
    ("PATCH", "c/series", {"series": [{"id": "a", "label": "B"}]}, {"series": [{"id": "a", "label": "C"}]}),
    ("POST", "c/delete", {"ids": ["d"]}, {"ids": ["b"]}),
    ("POST", "c/index", {"summary": "pca"}, {"summary": "paa"}),
    ("POST", "c/tune", {}, None),
    ("POST", "c/evaluations", {}, {"k": 2}),
    ("POST", "c/clusterings", {}, {"clusters": 2}),
    ("POST", "c/imports?filename=f.tsv", 1, 2),
    ("POST", "new/imports?filename=f.tsv", 1, 2),
]


def test_retries_under_one_key_act_once(config):
    with running(config) as one, running(config) as other:
        one.fill("c", dict.fromkeys("abcd", (1, 2)), list("AABB"))
        for number, (method, path, body, another) in enumerate(WRITES):

            def send(n, body=body, method=method, path=path, key=f"key {number}"):
                return [one, other][n % 2].request(method, path, body, headers={"Idempotency-Key": key})

            replies = at_once(6, send)
            assert all(reply.is_success for reply in replies), [reply.text for reply in replies]
            assert {(reply.status_code, reply.text) for reply in replies} == {(send(0).status_code, send(1).text)}
            reused = send(0, another) if another else send(0, path="c/index")
            assert error_of(reused, 409).startswith("idempotency_key_reused")
        assert (one.get("c")["count"], one.get("c")["labels"]) == (4, {"A": 1, "B": 2})
        asked = sorted(job["kind"] for job in one.get("/v1/jobs")["jobs"] if not job["automatic"])
        assert asked == ["cluster", "evaluate", "import", "import", "index", "tune"]


def test_a_late_retry_undoes_nothing_and_a_refusal_keeps_no_key(service):
    def send(values):
        body = {"series": [{"id": "a", "values": values}]}
        return service.request("POST", "c/series", body, headers={"Idempotency-Key": "k"})

    service.call("PUT", "c", {"length": 2})
    error_of(send([1]), 422)
    first = send([1, 2]).json()
    service.fill("c", {"a": [5, 6]})
    assert send([1, 2]).json() == first == {"created": 1, "replaced": 0, "ids": ["a"]}
    assert service.get("c/series/a")["values"] == [5, 6]
