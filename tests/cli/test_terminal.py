"""What shows only in a real process: terminals, signals, pipes and imports."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.service import wait_until

COMMAND = [sys.executable, "-c", "from app.cli.main import cli; cli()"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(wavekin, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("TERM", "xterm")


@pytest.fixture(autouse=True)
def _interruptible():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would hand on "ignore"


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen([*COMMAND, *words], stdout=theirs, stderr=theirs) as process,
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux ends a terminal
            while more := screen.read(1 << 16):
                shown += more
    assert process.returncode == 0, shown
    return shown.decode()


def test_bars_and_colours_show_on_a_terminal_and_users_text_stays_text(wavekin, server, working):
    working("import")
    hostile = "[red]:smile:[/oops]\x1b]0;title\x07\x9b2J\u202e\r\n東京"
    Path("t.jsonl").write_text(json.dumps({"id": hostile, "label": hostile, "values": [1, 2, 3]}))
    shown = on_a_terminal("import", "c", "t.jsonl")
    assert all(words in shown for words in ("Sending", "100%", "Importing", "1 created"))
    assert "Saving" in on_a_terminal("export", "c", "c.csv")

    escaped = r"[red]:smile:[/oops]\x1b]0;title\x07\x9b2J\u202e\r\n東京"
    shown = on_a_terminal("classify", "c", "t.jsonl")
    assert "Searching" in shown
    assert f"\x1b[32m{escaped}\x1b[0m" in shown
    for out in (shown, wavekin("query", "c", "t.jsonl").out, wavekin("collections", "c").out):
        assert escaped in out
        assert not re.search("[\x07\x9b\u202e]|\x1b]", out)
    out = wavekin("query", "c", "t.jsonl", "--json").out
    assert out.isascii()
    assert json.loads(out)["results"][0]["query"] == hostile


def test_ctrl_c_cancels_an_import(server):
    Path("t.csv").write_text("id,t0,t1\na,1,2\n")
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen([*COMMAND, "import", "stopped", "t.csv"], stderr=theirs) as process,
        os.fdopen(ours, "rb", 0) as screen,
    ):
        shown = bytearray()
        wait_until(lambda: shown.extend(screen.read(1 << 16)) or b"Importing" in shown)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: shown.extend(screen.read(1 << 16)) or b"stored nothing" in shown)
        process.wait()  # before its terminal is closed, or its last words would fail
    os.close(theirs)
    assert process.returncode == 130
    assert [job["state"] for job in server.get("/v1/jobs", collection="stopped")["jobs"]] == ["cancelled"]


@pytest.mark.parametrize("words", [["query", "c", "q.npy"], ["export", "c", "-"], ["backup", "-"]])
def test_a_reader_that_leaves_ends_the_command_quietly(server, words, monkeypatch):
    monkeypatch.setenv("WAVEKIN_DATA_DIR", str(server.config.data_dir))
    np.save("q.npy", np.random.default_rng(0).normal(size=(2000, 16)))
    server.upload("c", "q.npy", Path("q.npy").read_bytes())
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("collections >&-", "The output cannot be written"),
        ("--help >&-", "Bad file descriptor"),
        ("query c - <&-", "no series"),
        ("collections c --delete <&-", "--yes"),
        ("collections none 2>&-", ""),
    ],
)
def test_a_closed_stream_is_no_traceback(server, line, words):
    server.fill("c", {"a": [1, 2]})
    ended = subprocess.run(["sh", "-c", f'exec "$@" {line}', "sh", *COMMAND], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (1, "", bool(words)), ended.stderr
    assert words in ended.stderr


# A signal that another thread takes does not end the main one's wait, just like one that comes as the wait begins.
UNWOKEN = """import signal, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
"""


@pytest.mark.parametrize("prelude", ["", UNWOKEN], ids=["woken", "unwoken"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_export_leaves_no_partial_file(prelude, number):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        words = ["export", "c", "c.csv", "--url", f"127.0.0.1:{silent.getsockname()[1]}"]
        with subprocess.Popen([*COMMAND[:2], prelude + COMMAND[2], *words]) as process, silent.accept()[0] as request:
            assert request.recv(3) == b"GET"
            wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
            assert list(Path().iterdir())
            process.send_signal(number)
            assert (process.wait(60), list(Path().iterdir())) == (128 + number, [])


def test_an_output_that_is_not_unicode_gets_no_sparklines(server, monkeypatch):
    server.fill("c", {"é": [1, 2, 3]})
    np.save("q.npy", [[1, 2, 3]])
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    out = subprocess.run([*COMMAND, "query", "c", "q.npy"], capture_output=True, check=True).stdout
    assert out.split()[-3:] == [b"0", rb"\xe9", b"0"]


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"httpx", "numpy", "sqlalchemy"}),
        (["collections"], {"numpy", "sqlalchemy"}),
        (["query", "c", "q.csv"], {"numba", "pyarrow", "sqlalchemy"}),
    ],
)
def test_a_command_imports_nothing_slow_that_it_does_not_need(server, monkeypatch, words, unwanted):
    server.fill("c", {"a": [1, 2]})
    Path("q.csv").write_text("id,t0,t1\na,1,2\n")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    log = subprocess.run([*COMMAND, *words], capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted
