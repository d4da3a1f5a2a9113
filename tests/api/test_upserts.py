"""Small upserts, which share commits and mostly take no lock, do just what any other write does."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.catalog import planner, streaks
from app.storage import tables
from tests.service import error_of, running


@pytest.fixture(autouse=True)
def _long_streaks(monkeypatch):
    """So that a slow machine takes the same paths."""
    monkeypatch.setattr(streaks, "_SECONDS", 20)


def held(service):
    return {one.pop("id"): one for one in service.get("c/series", limit=10_000)["series"]}


def payloads(service):
    with service.worker() as (_, catalog), catalog.database.reading() as tx:
        return [row.payload for row in tx.execute(tables.commits.select().order_by("version"))]


def test_counts_and_series_follow_a_model_whoever_else_writes(config, monkeypatch):
    monkeypatch.setattr(planner, "MOST_COMMITS", 40)
    rng, model = random.Random(0), {}

    def series(key):
        values = [rng.random() for _ in range(rng.randint(2, 4))]
        one = {"values": [values, values[::-1]], "length": len(values), "label": rng.choice(["é\n", None])}
        one["metadata"] = rng.choice([{}, {"n": rng.random()}])
        return key, one | ({"start": 5, "interval": 2} if rng.random() < 0.1 else {})

    with running(config) as service, running(config) as other:
        service.call("PUT", "c", {"lengths": "resample"})
        for step in range(250):
            keys, chance = [f"s\n{key}" for key in rng.sample(range(150), rng.randint(1, 3))], rng.random()
            if chance < 0.05:
                assert other.post("c/delete", ids=keys)["deleted"] == sum(bool(model.pop(key, None)) for key in keys)
                continue
            new, known = dict(map(series, keys)), len(model.keys() & keys)
            sent = [{"id": key} | {name: one[name] for name in one.keys() - {"length"}} for key, one in new.items()]
            reply = (other if chance < 0.1 else service).post("c/series", series=sent)
            assert reply == {"created": len(keys) - known, "replaced": known, "ids": keys}
            model |= new
            if step == 120:
                assert held(other) == model
                service.run_jobs("compact")
        assert sum(payload.startswith(b"listed") for payload in filter(None, payloads(service))) > 40
        assert held(service) == held(other) == model
    with running(config) as restarted:
        assert held(restarted) == model


def test_a_bad_request_does_not_spoil_those_that_share_its_commit(service):
    service.fill("c", {"first": [1, 2]})
    bodies = [{"series": [{"id": f"s{n // 2}", "values": [n, 0] if n % 7 else [1, 2, 3]}]} for n in range(160)]
    with ThreadPoolExecutor(16) as threads, service.worker() as (_, catalog):
        with catalog.changing(catalog.current("c")):  # they pile up behind this
            replies = threads.map(lambda body: service.request("POST", "c/series", body), bodies)
            service.get("/healthz")
        replies = list(replies)
    for reply in replies[::7]:
        assert error_of(reply, 422).startswith("length_mismatch: series[0] has 3 points")
    sound = [reply.json() for n, reply in enumerate(replies) if n % 7]
    assert [reply["ids"] for reply in sound] == [[f"s{n // 2}"] for n in range(160) if n % 7]
    assert sum(reply["created"] for reply in sound) == 80 == service.get("c")["count"] - 1


def test_a_streak_ends_the_moment_that_another_process_changes_the_keys(config):
    def status(key=None):
        headers = {"Authorization": f"Bearer {key['key']}"} if key else {}
        return service.request("POST", "c/series", {"series": [{"values": [1, 2]}]}, headers=headers).status_code

    with running(config) as service, running(config) as other:
        service.call("PUT", "c")
        assert [status(), status(), status()] == [200] * 3
        other.http.headers["Authorization"] = f"Bearer {other.post('/v1/keys', role='admin')['key']}"
        assert status() == 401
        for _ in range(5):
            key = other.post("/v1/keys", role="write")
            assert [status(key), status(key), status(key)] == [200] * 3
            other.call("DELETE", f"/v1/keys/{key['id']}")
            assert status(key) == 401
        assert other.get("c")["count"] == 18


def test_a_recreated_collection_is_not_taken_for_the_old_one(service):
    for length in (2, 2, 3):
        for key in "abc":
            assert service.fill("c", {key: range(length)})["created"] == 1
        service.call("DELETE", "c")
    assert error_of(service.request("POST", "c/series", {"series": [{"values": [1, 2, 3]}]}), 404)


def test_the_write_that_makes_a_job_due_queues_it(embedded, monkeypatch):
    monkeypatch.setattr(planner, "INDEX_FROM", 10)
    for count in range(1, 12):
        embedded.fill("c", {str(count): [0, count]})
        assert ("index" in [job["kind"] for job in embedded.get("c")["active_jobs"]]) == (count >= 10)


@pytest.mark.parametrize(
    ("version", "harm"),
    [(1, lambda file: file[:-30] + b"?" + file[-29:]), (2, lambda file: file[:-24] + file[-16:]), (2, lambda _: b"")],
)
def test_a_damaged_inline_commit_is_reported(catalog, config, harm, version):
    with running(config) as service:
        for key in "ab":
            service.fill("c", {key: [1, 2, 3]})
        damaged = harm(payloads(service)[version - 1])
    with catalog.database.writing() as tx:
        tx.execute(tables.commits.update().filter_by(version=version).values(payload=damaged))
    with running(config) as service:
        assert error_of(service.request("GET", "c/series/a"), 503).startswith(f"commit_damaged: Commit {version} ")
