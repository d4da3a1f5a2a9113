"""import, export, collections, jobs and keys."""

import http.server
import io
import json
import socket
import sys
import threading
from pathlib import Path

import pytest

from app.cli import client, transfers
from app.cli.main import commands
from app.config import Config
from tests.service import running

TABLE = "id,label,t0,t1,t2\na,up,1,2,3.5\nb,down,3,2,1\n"


def test_an_import_says_what_it_stored_and_how_it_read_the_file(wavekin, server, working):
    working("import")
    Path("train.csv").write_text("1;0,5;1;2\n2;2,5;1;0\n")
    out = wavekin("import", "c", "train.csv", "--label-column", 1, "--header", "false", "--id-prefix", "s").out
    assert out.startswith("Imported into c: 2 created.\n")
    assert all(words in out for words in ("--label-column 1", "--delimiter ';'", "--decimal ,", "length 3"))
    assert server.get("c/series/s1")["values"] == [2.5, 1, 0]

    Path("train.csv").write_text("id,t0,t1,t2\ns1,1,2,3\n")
    ended = wavekin("import", "c", "train.csv", "--json", code=1)
    assert json.loads(ended.out)["error"]["code"] == "id_conflict"
    assert "--on-conflict" in ended.err
    assert "1 replaced" in wavekin("import", "c", "train.csv", "--on-conflict", "replace").out


def test_pipes_in_and_out(wavekin, server, working, monkeypatch):
    working("import")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TABLE.encode())))
    wavekin("import", "c", "-")
    out = wavekin("export", "c", "-", "--filter", '{"label": "up"}').out
    assert out == "id,label,metadata,t0,t1,t2\na,up,,1,2,3.5\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(out.encode())))
    assert wavekin("query", "c", "-", "-k", 1).rows[3][:2] == ["a", "0"]


def test_a_file_that_grows_while_it_is_sent_is_not_imported(wavekin, server, monkeypatch):
    Path("log.csv").write_text(TABLE + "\n" * (2 << 20))

    def grow(*_):
        with Path("log.csv").open("a") as file:
            file.write("c,up,1")

    monkeypatch.setattr(transfers.Bar, "show", grow)
    assert "changed while" in wavekin("import", "c", "log.csv", code=1).err
    assert server.get("/v1/jobs", collection="c", state="queued")["jobs"] == []


def test_an_export_never_harms_a_file(wavekin, server):
    server.upload("c", "t.csv", TABLE)
    reply = json.loads(wavekin("export", "c", "c.parquet", "--json").out)
    assert reply == {"file": "c.parquet", "format": "parquet", "bytes": Path("c.parquet").stat().st_size}
    Path("c.ts").write_text("mine")
    assert "--force" in wavekin("export", "c", "c.ts", code=1).err
    assert "'none'" in wavekin("export", "none", "c.ts", "--force", code=1).err
    assert Path("c.ts").read_text() == "mine"
    Path("c.ts").chmod(0o600)
    wavekin("export", "c", "c.ts", "--force")
    assert Path("c.ts").stat().st_mode & 0o777 == 0o600
    assert "3.5:up" in Path("c.ts").read_text()
    assert "no folder" in wavekin("export", "c", "no/folder.csv", code=1).err
    assert "--format" in wavekin("export", "c", "c.xlsx", code=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["c.parquet", "c.ts"]


def test_collections(wavekin, server):
    assert "wavekin import" in wavekin("collections").err
    server.upload("c.1", "t.csv", TABLE)
    server.run_jobs("tune")
    server.call("PUT", "empty", {"lengths": "any"})
    _, full, empty = wavekin("collections").rows
    assert (full[:5], empty[:3]) == (["c.1", "2", "3", "1", "2"], ["empty", "0", "any"])
    assert all(words in wavekin("collections", "c.1").out for words in ("down (1), up (1)", "radius 0"))
    assert json.loads(wavekin("collections", "c.1", "--json").out)["count"] == 2
    assert "--yes" in wavekin("collections", "c.1", "--delete", code=1).err
    for name, code in [("c.1/series", 2), ("", 2), ("..", 1)]:
        wavekin("collections", name, "--delete", "--yes", code=code)
    wavekin("collections", "c.1", "--delete", "--yes")
    assert [one["name"] for one in json.loads(wavekin("collections", "--json").out)["collections"]] == ["empty"]


def test_jobs(wavekin, server, working):
    def start(text):
        Path("t.csv").write_text(text)
        return json.loads(wavekin("import", "j", "t.csv", "--no-wait", "--json").out)["id"]

    unwanted, bad, good = start(TABLE), start(""), start(TABLE)
    assert ["state", "cancelled"] in wavekin("jobs", unwanted, "--cancel").rows
    working("import")
    assert ["created", "2"] in wavekin("jobs", good, "--wait").rows
    assert "no series" in wavekin("jobs", bad, "--wait", code=1).err
    assert "cancelled" in wavekin("jobs", unwanted, "--wait", code=1).err
    assert "succeeded already" in wavekin("jobs", good, "--cancel", code=1).err
    [row] = wavekin("jobs", "--collection", "j", "--state", "failed").rows[1:]
    assert row[:4] + row[-1:] == [bad, "import", "j", "failed", "empty_file"]


def test_keys(wavekin, tmp_path, monkeypatch):
    with running(Config(data_dir=tmp_path / "data", api_key="first")) as service:
        monkeypatch.setenv("WAVEKIN_URL", str(service.http.base_url).removeprefix("http://"))
        assert "needs a key. Put one in WAVEKIN_API_KEY" in wavekin("keys", code=1).err
        monkeypatch.setenv("WAVEKIN_API_KEY", "first\n")
        [secret] = wavekin("keys", "create", "--name", "[bold]x", "--collection", "a", "--collection", "b").out.split()
        [row] = wavekin("keys").rows[1:]
        assert row[1:5] == ["[bold]x", "read", "a,", "b"]
        with monkeypatch.context() as patch:
            patch.setenv("WAVEKIN_API_KEY", secret)
            wavekin("collections")
            wavekin("keys", "create", "--role", "admin", code=1)
        for words in (["revoke"], ["list", row[0]], ["--role", "admin"]):
            wavekin("keys", *words, code=2)
        wavekin("keys", "revoke", row[0])
        assert json.loads(wavekin("keys", "--json").out) == {"keys": []}
        for key, words in [(secret, "does not know"), ("schlüssel", "does not know"), ("a\nb", "control character")]:
            monkeypatch.setenv("WAVEKIN_API_KEY", key)
            assert words in (err := wavekin("collections", code=1).err)
            assert key not in err


def test_without_a_server_it_says_how_to_start_one(wavekin):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        err = wavekin("collections", "--url", f"127.0.0.1:{unserved.getsockname()[1]}", code=3).err
    assert "`wavekin serve`" in err
    assert "no address" in wavekin("collections", "--url", "http://127.0.0.1:port", code=1).err


@pytest.fixture
def scripted(monkeypatch):
    """A server that gives the replies in this list, each a status, headers and a body."""
    replies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = replies.pop(0)
            self.send_response_only(status)
            for header in ({"Content-Length": len(body)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("WAVEKIN_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield replies
        server.shutdown()


def test_other_servers_busy_ones_and_broken_replies(wavekin, scripted, monkeypatch):
    plain = {"Content-Type": "application/json"}
    for reply in [(200, {}, b"<html>"), (404, plain, b'{"detail": "Not Found"}'), (302, {"Location": "/"}, b"")]:
        scripted.append(reply)
        assert "Check --url" in wavekin("collections", code=3).err

    starting = 503, plain, b'{"error": {"code": "starting", "message": ""}}'
    scripted += [starting, (404, plain, b'{"error": {"code": "collection_not_found", "message": ""}}')]
    scripted.append((200, plain, b'{"collections": []}'))
    assert "still starting" in wavekin("query", "c", __file__, code=1).err

    busy = 503, plain, b'{"error": {"code": "overloaded", "message": "It is busy."}}'
    scripted += [busy, (200, plain, b'{"jobs": []}')]
    assert wavekin("jobs", "--json") == (0, '{"jobs": []}\n', "It is busy. Trying again…\n")
    monkeypatch.setattr(client, "_PATIENCE", 0)
    scripted.append(busy)
    wavekin("jobs", code=3)

    scripted.append((200, {"Content-Disposition": "attachment", "Content-Length": 99}, b"id,label"))
    assert "broke off" in wavekin("export", "c", "c.csv", code=3).err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "command", [one.name or one.callback.__name__ for one in commands.registered_commands if not one.hidden]
)
def test_each_command_has_examples_in_its_help(wavekin, command):
    shown = wavekin(command, "--help").out
    assert f"wavekin {command}" in shown.partition("Examples:")[2]
    assert "<bool>" not in shown + wavekin("--help").out
