"""Who gets in with WAVEKIN_API_KEY, and who without any key."""

import pytest

from app.config import Config
from tests.service import error_of, running


def test_a_key_guards_all_but_health_and_docs(tmp_path):
    with running(Config(data_dir=tmp_path, api_key="sésame\n")) as service:  # as `echo` leaves a secret
        for path in ("/healthz", "/readyz", "/docs", "/openapi.json"):
            assert service.request("GET", path).status_code == 200
        for wrong in (b"", b"Bearer", b"Bearer s", "Basic sésame".encode(), b"Bearer \xff"):
            for method, path in [("PUT", "c"), ("POST", "c/query"), ("GET", "/v1/jobs"), ("GET", "/docs/x")]:
                reply = service.request(method, path, headers={"Authorization": wrong})
                assert error_of(reply, 401).startswith("bad_key")
                assert reply.headers["WWW-Authenticate"] == "Bearer"
        right = {"Authorization": "bearer sésame".encode(), "Host": "wavekin.example", "Origin": "https://a.example"}
        assert service.request("PUT", "c", headers=right).status_code == 201


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"])
def test_without_a_key_this_machine_and_its_own_pages_get_in(shared, host):
    assert shared.request("PUT", "c", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 201


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "rebound.example"}, "foreign_host"),
        ({"Host": "localhost.example"}, "foreign_host"),
        ({"Host": "127.0.0.1.example:8000"}, "foreign_host"),
        ({"Host": "[bad"}, "foreign_host"),
        ({"Origin": "https://site.example"}, "cross_site"),
        ({"Origin": "null"}, "cross_site"),
        ({"Sec-Fetch-Site": "cross-site"}, "cross_site"),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, "cross_site"),
    ],
)
def test_without_a_key_other_sites_pages_do_not(shared, headers, code):
    for method, path in [("PUT", "c"), ("POST", "c/query")]:
        assert error_of(shared.request(method, path, headers=headers), 403).startswith(code)
    assert shared.get("/v1/collections") == {"collections": []}
