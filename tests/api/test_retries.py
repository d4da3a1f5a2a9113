"""Retries under an Idempotency-Key, after the collection has changed."""

from tests.service import error_of


def under(key):
    return {"headers": {"Idempotency-Key": key}}


def test_a_retried_put_gets_the_first_reply(service):
    first = service.request("PUT", "c", {"length": 2}, **under("new"))
    second = service.request("PUT", "c", **under("again"))
    service.fill("c", {"a": [1, 2]})
    for reply, status, body, key in [(first, 201, {"length": 2}, "new"), (second, 200, None, "again")]:
        retried = service.request("PUT", "c", body, **under(key))
        assert (retried.status_code, retried.json()) == (status, reply.json())
    assert error_of(service.request("PUT", "c", **under("new")), 409).startswith("idempotency_key_reused")
    assert error_of(service.request("PUT", "c", {"length": 3}, **under("spare")), 409).startswith("settings_conflict")
    assert service.request("PUT", "c", **under("spare")).status_code == 200


def test_a_retried_delete_spares_every_later_collection_of_the_name(service):
    for key in ("first", "second"):
        service.fill("c", {"a": [1, 2]})
        for _ in range(2):
            assert service.request("DELETE", "c", **under(key)).status_code == 204
    assert error_of(service.request("PUT", "c", **under("first")), 409).startswith("idempotency_key_reused")
    assert service.request("GET", "c").status_code == 404
    service.fill("c", {"a": [1, 2]})
    assert service.request("DELETE", "c", **under("first")).status_code == 204
    assert service.get("c")["count"] == 1


def test_a_retry_is_answered_though_the_request_would_now_be_refused(service):
    service.fill("c", {"a": [1, 2, 3], "b": [3, 1, 2]}, ["A", "B"])
    asked = {path: {} for path in ("index", "tune", "evaluations", "clusterings")}
    asked["delete"] = {"filter": {"n": {"$gt": 1}}}
    first = {path: service.call("POST", f"c/{path}", body, **under(path)) for path, body in asked.items()}
    service.call("PATCH", "c/series", {"series": [{"id": "a", "metadata": {"n": "text"}}]})
    for step in ({"delete": asked.pop("delete")}, asked):
        for path, body in step.items():
            assert service.request("POST", f"c/{path}", body).is_client_error
            assert service.call("POST", f"c/{path}", body, **under(path)) == first[path]
        service.post("c/delete", ids=["a", "b"])
