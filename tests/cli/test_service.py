"""The commands, as real processes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from app.catalog import demo
from app.config import Config
from app.storage import jobs, tables
from app.storage.database import Database
from tests.service import Service, client, npy, wait_until

ROOT = Path(__file__).parents[2]
PLAIN = "from app.cli.main import cli; cli()"
# numba takes this lock both to compile a kernel and to load one from its cache.
WATCHED = f"""
import sys, traceback
from numba.core import event

class Watcher(event.Listener):
    def on_start(self, _):
        calls = [frame.f_locals for frame, _ in traceback.walk_stack(None) if "argtypes" in frame.f_locals]
        print("compiling", *[(call.get("self"), call["argtypes"]) for call in calls[-1:]], file=sys.stderr)

    def on_end(self, _): ...

event.register("numba:compiler_lock", Watcher())
sys.addaudithook(lambda name, args: name == "import" and args[0] == "torch" and print("torch!", file=sys.stderr))
{PLAIN}
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they find processes through /proc")


def environment(folder, **variables):
    return os.environ | {"WAVEKIN_DATA_DIR": str(folder / "data"), "PYTHONPATH": str(ROOT)} | variables


def wavekin(folder, *args, **variables):
    command = [sys.executable, "-c", PLAIN, *map(str, args)]
    return subprocess.run(
        command, cwd=folder, env=environment(folder, **variables), capture_output=True, text=True, timeout=300
    )


@contextmanager
def started(folder, *args, program=PLAIN, **variables):
    """The process and its log. Whatever is left of its group is killed afterwards."""
    log, command = folder / f"{args[0]}.log", [sys.executable, "-c", program, *args]
    with (
        log.open("w") as sink,
        subprocess.Popen(
            command, cwd=folder, env=environment(folder, **variables), stderr=sink, process_group=0
        ) as process,
    ):
        try:
            yield process, log
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def serving(folder, *args, **options):
    with started(folder, "serve", "--port", "0", *args, **options) as (process, log):

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"Ready at (\S+),", log.read_text())

        with client(wait_until(address)[1]) as http:
            wait_until(lambda: http.get("/readyz").is_success)
            yield Service(Config(data_dir=folder / "data"), http), process, log


def children(process):
    """The other live processes of its group, by their last argument, which for a worker is its lane."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            pid = int(path.parent.name)
            if os.getpgid(pid) == process.pid != pid and (command := path.read_text()):
                found[command.split("\0")[-2]] = pid
    return found


def state_of(service, job):
    return service.get(f"/v1/jobs/{job['id']}")["state"]


def row_of(service, job):
    with closing(Database(service.config)) as database, database.reading() as tx:
        return jobs.get(tx, job["id"])


def test_the_demo_and_the_client_commands(tmp_path):
    series, labels = demo.cylinder_bell_funnel(6, np.random.default_rng(1))
    np.save(tmp_path / "queries.npy", series)
    with serving(tmp_path, "--demo", WAVEKIN_API_KEY="key") as (service, process, log):
        service.http.headers["Authorization"] = "Bearer key"

        def command(*args, key="key"):
            return wavekin(tmp_path, *args, "--url", service.http.base_url, WAVEKIN_API_KEY=key)

        assert json.loads(command("import", "mine", "queries.npy", "--json").stdout)["result"]["created"] == 6
        assert "queries-5" in command("query", "mine", "queries.npy", "-k", 1).stdout
        wait_until(lambda: service.get("demo")["classifier"]["tuned"])
        results = json.loads(command("classify", "demo", "queries.npy", "--json").stdout)["results"]
        assert [(result["label"], result["tuned"]) for result in results] == [(label, True) for label in labels]
        assert re.search(r"demo +93 +128 +1 +3", command("collections").stdout)
        assert "succeeded" in command("jobs").stdout
        for refused, words in [(command("query", "none", "queries.npy"), "'none'"), (command("jobs", key="no"), "key")]:
            assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
            assert words in refused.stderr
        service.post("demo/delete", ids=["unknown-0"])
        process.terminate()
        assert process.wait(60) == 0
        assert not children(process)
        assert "Traceback" not in log.read_text()
    with serving(tmp_path, "--demo", "--no-worker") as (service, process, _):
        assert service.get("demo")["count"] == 92
        assert not children(process)


def test_requests_compile_nothing_never_import_torch_and_may_come_at_once(tmp_path):
    rng = np.random.default_rng(0)
    collections = {
        "singles": (rng.normal(size=(25_000, 32)).astype(np.float32), {}, "seanet"),
        "doubles": (
            rng.normal(size=(300, 3, 70)),
            {"normalize": "none", "missing": "interpolate", "lengths": "resample"},
            "pca",
        ),
    }
    with serving(tmp_path, "--no-worker", program=WATCHED, NUMBA_THREADING_LAYER="workqueue") as (service, _, log):
        before = log.read_text()
        assert "compiling" in before

        def search_every_way(name, series, measures):
            asked = [{"measure": measure} for measure in measures] + [
                {"budget": 50},
                {"recall": 0.8},
                {"filter": {"label": "A"}},
                {"measure": "euclidean", "max_distance": 5},
                {"measure": "dtw", "params": {"radius": 999}},
                {"measure": "dcs", "params": {"match": "mean", "symmetric": False, "epsilon": 1}},
            ]
            with ThreadPoolExecutor(16) as threads:
                found = list(threads.map(lambda search: service.nearest(name, series[0], **search), asked * 4))
            assert found == found[: len(asked)] * 4
            for search in asked:
                service.post(f"{name}/classify", id="s-1", **search)
                service.post(f"{name}/query/batch", queries=series[:3].tolist(), **search)
            for measure in measures:
                service.call("POST", f"{name}/classify/batch", params={"measure": measure}, content=npy(series[:2]))
                service.post(f"{name}/distances", ids=["s-1", "s-2"], measure=measure)
                if measure not in ("learned", "auto"):
                    service.post(f"{name}/explain", id="s-1", neighbor="s-2", measure=measure)

        for channels in (1, 2):
            name, walk = f"recordings{channels}", rng.normal(size=(channels, 4000)).cumsum(axis=1)
            service.call("PUT", name, {"lengths": "any"})
            service.post(f"{name}/series", series=[{"id": "a", "values": walk.tolist(), "timestamps": [*range(4000)]}])
            service.post(f"{name}/append", id="a", at=4000, values=walk[:, :2].tolist(), timestamps=[5000, 5001])
            for search in ({}, {"measure": "dtw"}, {"normalize": "none", "max_distance": 9, "max_gap": 2}):
                service.post(f"{name}/subsequences", values=walk[:, :50].tolist(), **search)
                service.post(f"{name}/subsequences", id="a", stop=1000, channels=[0], **search)
        for name, (series, settings, summary) in collections.items():
            service.call("PUT", name, settings)
            service.upload(name, "s.npy", npy(series))
            patch = [{"id": f"s-{row}", "label": "AB"[row % 2]} for row in range(20)]
            service.call("PATCH", f"{name}/series", {"series": patch})
            measures = ["euclidean", "dtw", "adtw", "msm", "dcs", "auto"]
            search_every_way(name, series, measures)
            service.result(f"{name}/index", summary=summary, train_seconds=0.1)
            service.result(f"{name}/tune")
            service.fill(name, {f"new-{row}": -series[row] for row in range(40)})
            service.post(f"{name}/delete", ids=["s-5"])
            search_every_way(name, series, [*measures, "learned"])
            assert service.post(f"{name}/query", id="s-1", budget=50)["stats"]["summary"] == summary
            service.get(f"{name}/series", limit=5), service.get(f"{name}/series/s-1")
            service.post(f"{name}/evaluations"), service.post(f"{name}/clusterings", filter={"label": "A"})
            service.post(f"{name}/delete", filter={"label": "B"})
            service.call("DELETE", name)
        wait_until(lambda: re.search(r'"DELETE".*/doubles".*\n', log.read_text()))  # a line follows its reply
        logged = [json.loads(line) for line in log.read_text().removeprefix(before).splitlines()]
        assert {(line["logger"], line["level"]) for line in logged} == {("wavekin.requests", "INFO")}
        assert "torch!" not in before


def test_workers_that_are_stopped_killed_or_orphaned(tmp_path):
    # A worker has five seconds to hand its job back, which at a low priority a busy machine may not leave it.
    (tmp_path / "sitecustomize.py").write_text("import os\nos.nice = lambda _: 0\n")
    with (
        serving(tmp_path, "--no-worker") as (service, _, _),
        started(tmp_path, "worker", PYTHONPATH=f"{ROOT}{os.pathsep}{tmp_path}") as (supervisor, _),
    ):
        service.fill("c", {"a": [1, 2, 3], "b": [3, 2, 1]})
        poison, sound = service.post("c/index", train_seconds=3600), service.post("c/index", summary="paa")

        def running_for_the(attempt):
            wait_until(lambda: row_of(service, poison).attempt == attempt)
            return children(supervisor)["compute"]

        os.kill(running_for_the(1), signal.SIGTERM)
        running_for_the(2)
        assert row_of(service, poison).failures == 0
        imported = service.call("POST", "d/imports", params={"filename": "f.npy"}, content=npy(np.eye(2)))
        wait_until(lambda: state_of(service, imported) == "succeeded")
        for attempt in range(2, 2 + jobs.MOST_FAILURES):
            os.kill(pid := running_for_the(attempt), signal.SIGKILL)
            wait_until(lambda pid=pid: pid not in children(supervisor).values())
            with closing(Database(service.config)) as database, database.writing() as tx:  # not to wait out the lease
                tx.execute(tables.jobs.update().filter_by(id=poison["id"], attempt=attempt).values(due_at=0))
        wait_until(lambda: state_of(service, sound) == "succeeded")
        assert row_of(service, poison).error["code"] == "worker_lost"

        poison = service.post("c/index", train_seconds=3600)
        running_for_the(1)
        supervisor.kill()
        wait_until(lambda: not children(supervisor))
        assert state_of(service, poison) == "queued"


def test_a_second_api_process_sees_every_write_and_the_writes_outlast_a_kill(tmp_path):
    with serving(tmp_path, "--no-worker", "--processes", "2") as (service, process, log):
        wait_until(lambda: "Another API process is ready" in log.read_text())
        service.http.headers["Connection"] = "close"  # so that either process may take each request
        for step in range(30):
            service.fill("c", {f"s{step}": [step, 0]}, normalize="none")
            assert service.nearest("c", [99, 0], k=1) == [(f"s{step}", 99 - step)]
        assert children(process)
        process.kill()
        wait_until(lambda: not children(process))
    with serving(tmp_path, "--no-worker") as (service, _, _):
        assert service.get("c")["count"] == 30


@pytest.mark.parametrize(("told", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_server_that_is_still_compiling_stops_when_told(tmp_path, told, status):
    program = f"""
import atexit, os, signal
atexit.register(os.abort)  # an ordinary exit crashes the compiler only now and then
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would hand on "ignore"
{PLAIN}
"""
    cold = str(tmp_path / "cold")
    with started(tmp_path, "serve", "--port", "0", program=program, NUMBA_CACHE_DIR=cold) as (process, log):
        wait_until(lambda: "Loading the kernels" in log.read_text())
        process.send_signal(told)
        assert process.wait(60) == status
        assert not children(process)


def test_a_server_whose_kernels_fail_ends(tmp_path):
    broken = f"from app.catalog import warmup; warmup.warm_up = lambda: 1 / 0; {PLAIN}"
    with started(tmp_path, "serve", "--port", "0", program=broken) as (process, log):
        assert process.wait(60) == 1
        assert "ZeroDivisionError" in log.read_text()


def test_a_server_that_cannot_start_says_why(tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for args, variables, words in [
            (["--port", taken.getsockname()[1]], {}, "--port"),
            (["--port", 0, "--host", "192.0.2.1"], {}, "WAVEKIN_API_KEY"),
            (["--port", 0], {"WAVEKIN_DATA_DIR": "file"}, "WAVEKIN_DATA_DIR"),
            (["--port", 0], {"WAVEKIN_MEMORY_LIMIT": "lots"}, "WAVEKIN_MEMORY_LIMIT"),
            (["--port", 0], {"WAVEKIN_BLOB_URL": "folder"}, "WAVEKIN_BLOB_URL"),
            (["--port", 0], {"WAVEKIN_DATABASE_URL": f"postgresql:///none?host={tmp_path}"}, "No such file"),
        ]:
            ended = wavekin(tmp_path, "serve", *args, **variables)
            assert ended.returncode == 1
            assert words in ended.stderr
            assert "Traceback" not in ended.stderr
    assert "Check that it runs, and that WAVEKIN_DATABASE_URL" in ended.stderr.splitlines()[-1]


def test_a_wheel_serves_from_outside_the_checkout(tmp_path):
    python = [sys.executable, "-m"]
    subprocess.run([*python, "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    [wheel], site = tmp_path.glob("*.whl"), tmp_path / "site"
    subprocess.run(
        [*python, "pip", "install", "--quiet", "--no-index", "--no-deps", "--target", site, wheel], check=True
    )
    # An editable install of the checkout lies further along the path, and would hide a file that the wheel lacks.
    sources = {
        path.relative_to(ROOT)
        for package in ("app", "workers", "migrations")
        for path in (ROOT / package).rglob("*.py")
    }
    assert {path.relative_to(site) for path in site.rglob("*.py")} == sources
    assert all((site / path.relative_to(ROOT)).exists() for path in (ROOT / "app" / "console").rglob("*"))
    program = (site / "bin" / "wavekin").read_text()
    with serving(
        tmp_path, "--demo", program=program, PYTHONPATH=str(site), NUMBA_CACHE_DIR=str(tmp_path / "kernels")
    ) as (service, _, _):
        wait_until(lambda: service.get("demo")["classifier"]["tuned"])
        assert service.post("demo/classify", id="unknown-0")["label"] == "cylinder"
