"""Handlers write their JSON directly, so only these tests hold them to what the OpenAPI file says."""

import json
import re

from app.api import replies


def test_the_file_is_whole(shared):
    described = shared.get("/openapi.json")
    schemas = described["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(described))) <= schemas.keys()
    assert "HTTPValidationError" not in schemas
    names = [operation["operationId"] for path in described["paths"].values() for operation in path.values()]
    assert len(names) == len(set(names))


def test_replies_are_as_described(shared):
    paths = shared.get("/openapi.json")["paths"]

    def check(method, path, body=None, *, under="/v1/collections/{name}", id="a"):
        reply = shared.request(method, (under + path).format(name="c", id=id), body)
        described = paths[under + path.partition("?")[0]][method.lower()]["responses"][str(reply.status_code)]
        assert reply.is_success, reply.text
        model = getattr(replies, described["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2])
        model.model_validate_json(reply.content, strict=True, extra="forbid")
        return reply.json()

    check("PUT", "")
    check("POST", "/series", {"series": [{"id": n, "values": [ord(n), 0, 99], "label": n} for n in "abc"]})
    check("PATCH", "/series", {"series": [{"id": "a", "metadata": {"k": 1}}]})
    check("POST", "/delete", {"ids": ["c"]})
    check("POST", "/index", {"summary": "paa"})
    for path in ("/tune", "/evaluations", "/clusterings", "/imports?filename=f.npy"):
        job = check("POST", path)
    check("GET", "")
    shared.run_jobs()
    for path in ("", "/series", "/series/{id}"):
        check("GET", path)
    for verb in ("/query", "/classify"):
        check("POST", verb, {"id": "a"})
        check("POST", f"{verb}/batch", {"queries": [[1, 2, 3]]})
    check("POST", "/distances", {"ids": ["a", "b"]})
    for path in ("/v1/collections", "/v1/jobs", "/v1/jobs/{id}", "/healthz", "/readyz"):
        check("GET", path, under="", id=job["id"])
    check("POST", "/v1/jobs/{id}/cancel", under="", id=job["id"])
