"""Stored keys: their roles, their collections, and revoking them."""

import pytest
from fastapi.routing import iter_route_contexts

from app.api.application import _routes
from app.config import Config
from app.storage import tables
from tests.service import error_of, running


def bearing(key):
    return {"Authorization": f"Bearer {key['key']}"}


@pytest.fixture
def locked(config):
    with running(config.model_copy(update={"api_key": "first"})) as service:
        service.http.headers["Authorization"] = "Bearer first"
        yield service


def test_a_key_is_shown_once_stored_hashed_and_revoked_everywhere_at_once(locked):
    key = locked.post("/v1/keys", name="plots", role="read", collections=["c"])
    assert locked.get("/v1/keys") == {"keys": [{name: value for name, value in key.items() if name != "key"}]}
    with locked.catalog.database.reading() as tx:
        assert key["key"][3:] not in repr(tx.execute(tables.keys.select()).all())
    with running(locked.config) as other:
        for _ in range(10):
            key = locked.post("/v1/keys", role="read")
            assert other.request("GET", "/v1/jobs", headers=bearing(key)).status_code == 200
            assert locked.request("DELETE", f"/v1/keys/{key['id']}").status_code == 204
            assert error_of(other.request("GET", "/v1/jobs", headers=bearing(key)), 401).startswith("bad_key")
    for key_id in (key["id"], "%00"):
        assert error_of(locked.request("DELETE", f"/v1/keys/{key_id}"), 404).startswith("key_not_found")


def test_every_route_needs_its_role(tmp_path):
    reading = {"query", "classify", "batch", "subsequences", "distances", "explain", "outlines", "parse"}
    with running(Config(data_dir=tmp_path, api_key="first")) as service:
        first = {"key": "first"}
        roles = ["read", "write", "admin"]
        keys = [service.call("POST", "/v1/keys", {"role": role}, headers=bearing(first)) for role in roles]
        limited = service.call("POST", "/v1/keys", {"role": "admin", "collections": ["d"]}, headers=bearing(first))
        for route in iter_route_contexts(_routes().routes):
            if not (path := route.path_format).startswith(("/v1", "/metrics")):
                continue
            for method in route.methods:
                needed = "read" if method == "GET" or path.rpartition("/")[2] in reading else "write"
                needed = "admin" if method == "DELETE" or "keys" in path else needed
                url = path.format(name="c", id="a")
                assert service.request(method, url).status_code == 401, path
                statuses = [service.request(method, url, headers=bearing(key)).status_code for key in keys]
                assert [status == 403 for status in statuses] == [roles.index(needed) > at for at in range(3)], path
                outside = "{name}" in path or path.startswith(("/v1/keys", "/metrics"))
                assert (service.request(method, url, headers=bearing(limited)).status_code == 403) == outside, path


def test_a_limited_key_learns_nothing_of_other_collections(locked):
    for name in ("mine", "mine2", "theirs"):
        locked.fill(name, {"a": [1, 2, 3], "b": [3, 1, 2]}, ["A", "B"])
    own = locked.post("mine/evaluations")
    hidden = [locked.post("theirs/evaluations"), locked.post("mine/evaluations", test_collection="theirs")]
    everything = locked.get("/v1/collections")["collections"]
    locked.http.headers.update(bearing(locked.post("/v1/keys", role="write", collections=["mine", "future"])))

    assert locked.get("/v1/collections")["collections"] == everything[:1]
    assert [job["id"] for job in locked.get("/v1/jobs")["jobs"] if not job["automatic"]] == [own["id"]]
    assert {job["collection"] for job in locked.get("/v1/jobs")["jobs"]} == {"mine"}
    for job in hidden:
        for method, path in [("GET", f"/v1/jobs/{job['id']}"), ("POST", f"/v1/jobs/{job['id']}/cancel")]:
            assert error_of(locked.request(method, path), 404).startswith("job_not_found")
    for name in ("theirs", "mine2", "none"):
        for refused in (
            locked.request("GET", name),
            locked.request("GET", f"/v1/jobs?collection={name}"),
            locked.request("POST", "mine/evaluations", {"test_collection": name}),
        ):
            assert error_of(refused, 403).startswith("collection_not_allowed")
    assert locked.request("PUT", "future").status_code == 201
    assert locked.post(f"/v1/jobs/{own['id']}/cancel")["state"] == "cancelled"


def test_a_store_that_has_had_a_key_never_opens_again(config):
    with running(config) as service, running(config) as other:
        for body in ({"role": "write"}, {"role": "admin", "collections": ["c"]}):
            assert error_of(service.request("POST", "/v1/keys", body), 409).startswith("admin_key_first")
        assert other.request("GET", "/v1/jobs").status_code == 200
        key = service.post("/v1/keys", role="admin")
        assert other.request("GET", "/v1/jobs").status_code == 401
        other.call("DELETE", f"/v1/keys/{key['id']}", headers=bearing(key))
        assert service.request("GET", "/v1/jobs").status_code == 401
    with running(config) as service:
        for headers in ({}, bearing(key), {"Authorization": "Bearer"}):
            assert service.request("POST", "/v1/keys", {"role": "admin"}, headers=headers).status_code == 401
    with running(config.model_copy(update={"api_key": "rescue"})) as service:
        assert service.call("GET", "/v1/keys", headers=bearing({"key": "rescue"})) == {"keys": []}
