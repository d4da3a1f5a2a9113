"""Health checks, metrics and logs."""

import json
import logging
import os
import re
import shutil
import signal
import time

import psycopg
from psycopg.conninfo import conninfo_to_dict

from app import logs
from app.api.board import Board
from app.config import Config
from tests.cli.test_service import children, serving
from tests.service import error_of, npy, running, wait_until

QUERY = "/v1/collections/{name}/query"


def test_no_label_holds_a_users_text(service):
    service.fill("secret", {"a": [1, 2], "b": [2, 1]}, ["A", "B"])
    for path in ("secret/query", "secret2/query", "/secret"):
        service.request("POST", path, {"id": "a"})
    service.request("PURGE", "secret")
    assert "secret" not in service.request("GET", "/metrics").text
    for status in ("200", "404"):
        assert service.metric("wavekin_requests_total", method="POST", route=QUERY, status=status) == 1
    assert service.metric("wavekin_requests_total", method="other", route="other") == 2
    assert service.metric("wavekin_request_duration_seconds_bucket", route=QUERY, le="+Inf") == 2
    assert service.metric("wavekin_jobs", kind="tune", state="queued") == service.metric("wavekin_collections") == 1


def test_a_request_is_counted_before_its_client_has_the_reply(embedded, monkeypatch):
    counted = []
    monkeypatch.setattr(Board, "count", lambda _, route, status, seconds: time.sleep(0.1) or counted.append(status))
    for path, status in (("/healthz", 200), ("c", 404)):
        assert embedded.request("GET", path).status_code == counted.pop() == status


def test_readyz_and_metrics_notice_a_lost_blob_store(embedded):
    shutil.rmtree(folder := embedded.config.data_dir / "blobs")
    assert error_of(embedded.request("GET", "/readyz"), 503).startswith("blobs_unavailable")
    assert [embedded.metric("wavekin_dependency_up", dependency=name) for name in ("database", "blobs")] == [1, 0]
    folder.mkdir()
    assert embedded.get("/readyz") == {"status": "ready"}


def test_while_the_database_is_down_stored_keys_open_only_the_metrics(tmp_path, database_url):
    with (
        running(Config(data_dir=tmp_path, database_url=database_url)) as service,
        psycopg.connect(database_url, dbname="postgres", autocommit=True) as connection,
    ):
        service.http.headers["Authorization"] = "Bearer " + service.post("/v1/keys", role="admin")["key"]
        service.get("/v1/jobs")
        name = conninfo_to_dict(database_url)["dbname"]
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        connection.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
        for path in ("/readyz", "/v1/jobs"):
            assert error_of(service.request("GET", path), 503).startswith("database_unavailable")
        assert service.metric("wavekin_dependency_up", dependency="database") == 0
        assert service.request("GET", "/metrics", headers={"Authorization": "Bearer other"}).status_code == 401
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        wait_until(lambda: service.request("GET", "/readyz").is_success)


def test_a_line_of_text_cannot_be_forged():
    record = logging.makeLogRecord({"msg": "a\nb\x1b[2J é", "levelname": "INFO"})
    with logs.tagged(request_id="r"):
        assert logs._Text().format(record).endswith(r"INFO a\nb\x1b[2J é request_id=r")


def test_processes_count_together_and_log_a_request_through_to_its_job(tmp_path):
    with serving(tmp_path, "--processes", "2") as (service, process, log):
        wait_until(lambda: "Another API process is ready" in log.read_text())
        service.http.headers["Connection"] = "close"  # so that either process may take each request
        marks = []
        while len(marks) < 30 or len(set(marks)) < 2:
            marks.append(service.request("POST", "c/query", {"id": "a"}).headers["X-Request-Id"].partition("-")[0])
            assert len(marks) < 5000
        os.kill(children(process)["1"], signal.SIGKILL)  # its last argument is its seat
        wait_until(lambda: log.read_text().count("Another API process is ready") == 2)
        for _ in range(10):
            assert service.metric("wavekin_requests_total", route=QUERY, status="404") == len(marks)
        assert service.metric("wavekin_memory_bytes", process="2") > 50 << 20

        sent = {"params": {"filename": "f.npy"}, "content": npy([[1, 2.0]]), "headers": {"X-Request-Id": "mine-1"}}
        job = service.call("POST", "c/imports", **sent)
        wait_until(lambda: service.get(f"/v1/jobs/{job['id']}")["finished_at"])
        odd = service.request("GET", "c/series/%0A%22", headers={"X-Request-Id": "a b"}).headers["X-Request-Id"]
        assert re.fullmatch(r"[0-9a-f]{12}-\d+", odd)
        process.terminate()
        assert (process.wait(60), children(process)) == (0, {})
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert all(line.keys() >= {"time", "level", "logger", "pid", "message"} for line in lines)
    caused = {(line["logger"], line["job_id"]) for line in lines if line.get("request_id") == "mine-1"}
    assert caused >= {("wavekin.requests", job["id"]), ("wavekin.worker", job["id"])}
    [line] = (line for line in lines if line.get("request_id") == odd)
    assert (line["path"], line["status"], line["code"]) == ('/v1/collections/c/series/\n"', 404, "series_not_found")
