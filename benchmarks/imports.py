"""Imports: real files against a plain reading of them, CSV against Arrow's own reader, growth, and memory."""

import os
import re
import shutil
import threading
import time
from contextlib import closing, contextmanager
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import table

LENGTH = 256
SERIES = 40_000  # about 100 MB as a wide CSV
BIG_BYTES = 5e9


def _floats(text, between=","):
    return [None if cell.strip() in ("?", "NaN") else float(cell) for cell in text.split(between)]


def _plainly(path):
    """Each series' channels, its label and any other fields, by the simplest reading of these well-formed files."""
    lines = [line.strip() for line in path.read_text().splitlines() if line.strip() and line[0] not in "#%"]
    header, data = " ".join(lines[:200]).lower(), [line for line in lines if line[0] != "@"]
    if path.suffix == ".csv":
        series = {}
        for name, stamp, value in (line.split(",") for line in data[1:]):
            series.setdefault(name, []).append((stamp.replace(" ", "T"), float(value)))
        for name, points in series.items():
            yield [[value for _, value in points]], None, {"id": name, "timestamps": [stamp for stamp, _ in points]}
        return
    for line in data:
        if path.suffix == ".tsf":
            name, start, values = line.split(":")
            yield (
                [_floats(values)],
                None,
                {"id": name, "start": datetime.strptime(start, "%Y-%m-%d %H-%M-%S").isoformat()},
            )
        elif path.suffix == ".arff":
            values, label = line.rsplit(",", 1)
            yield [_floats(channel) for channel in values.strip("'").split("\\n")], label, {}
        elif path.suffix == ".ts" and (pairs := re.findall(r"\((.*?),(.*?)\)", line)):
            stamps = [stamp.replace(" ", "T") for stamp, _ in pairs]
            yield [[float(value) for _, value in pairs]], line.rsplit(":")[-1], {"timestamps": stamps}
        elif path.suffix == ".ts":
            *channels, last = line.split(":")
            label, fields = (
                (None, {"metadata": {"target": float(last)}}) if "@targetlabel true" in header else (last, {})
            )
            yield [*map(_floats, channels)], label, fields
        else:
            label, *values = _floats(re.sub(r"(\tNaN)+$", "", line).replace(",", " "), None)
            yield [values], str(int(label)), {}


def real_files(bench, server):
    rows = []
    for number, path in enumerate(sorted((bench.data / "formats").iterdir())):
        result, expected = server.import_file(name := f"real{number}", path), [*_plainly(path)]
        stored = server.get(f"{name}/series", limit=10_000)["series"]
        agree = len(stored) == len(expected) and all(
            one | {"values": channels if len(channels) > 1 else channels[0], "label": label} | fields == one
            for one, (channels, label, fields) in zip(stored, expected, strict=True)
        )
        settings = {field: result[field] for field in ("length", "channels", "lengths", "missing")}
        rows.append({"file": path.name, "series": len(stored), **settings, "same as the file": agree})
        server.call("DELETE", name)
    table("Real files, with no options", rows)
    assert all(row["same as the file"] for row in rows)


def _walks(count):
    return np.random.default_rng(0).normal(size=(count, LENGTH)).cumsum(axis=1).round(6)


def _ids(count):
    return pa.array([f"s{at}" for at in range(count)])


def _wide(count):
    return pa.table({"id": _ids(count)} | {f"t{at}": column for at, column in enumerate(_walks(count).T)})


def _long(count):
    hours = np.datetime64("2024-01-01", "s") + np.tile(np.arange(LENGTH) * 3600, count)
    return pa.table(
        {
            "id": _ids(count).take(np.arange(count).repeat(LENGTH)),
            "time": hours,
            "value": _walks(count).ravel(),
        }
    )


def _shuffled(count):
    return _long(count).take(np.random.default_rng(0).permutation(count * LENGTH))


def write_csv(path, make, count, step=10_000):
    """The first `step` series again and again, under new ids."""
    pyarrow.csv.write_csv(make(min(step, count)), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    body = b"\n" + path.read_bytes().split(b"\n", 1)[1] if count > step else b""
    with path.open("ab") as file:
        for copy in range(1, -(-count // step)):
            file.write(body.replace(b"\ns", b"\n%dx" % copy)[1:])
    return path


def timed_import(server, path, then=lambda: None):
    """Seconds from the first byte sent to the end of the job, and how many of them the upload took."""
    started = time.time()
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection, path.open("rb") as file:
        connection.request(
            "POST", f"/v1/collections/c/imports?filename={path.name}", headers={"Content-Length": path.stat().st_size}
        )
        connection.sock.sendfile(file)
        job = orjson.loads(connection.getresponse().read())
    sent, job = time.time(), server.finish(job)
    assert job["state"] == "succeeded", job
    then()
    server.call("DELETE", "c")  # which cancels the training that would follow
    return job["finished_at"] - started, sent - started


def _arrow_seconds(path):
    started = time.perf_counter()
    pyarrow.csv.read_csv(path)
    return time.perf_counter() - started


def _first_read(server, path):
    """Seconds that a request right after an import waits for the API to load the collection."""
    waits = []

    def read():
        started = time.perf_counter()
        server.get("c/series", limit=1)
        waits.append(time.perf_counter() - started)

    timed_import(server, path, read)
    return waits[0]


@contextmanager
def _fresh_server(bench, folder):
    """Its store is removed at once, since a server keeps deleted blobs for minutes."""
    with bench.server(folder / "store") as server:
        # A worker's first job waits for the worker to start.
        assert server.upload("warm", "f.csv", b"t0,t1\n1,2\n")["state"] == "succeeded"
        server.call("DELETE", "warm")
        yield server
    shutil.rmtree(folder / "store")


def _race(server, path):
    runs = [(_arrow_seconds(path), *timed_import(server, path)) for _ in range(11)]
    arrow, whole, upload = map(median, zip(*runs, strict=True))
    return {
        "MB": path.stat().st_size / 1e6,
        "read_csv, s": arrow,
        "import, s": whole,
        "slowest": max(run[1] for run in runs),
        "upload": upload,
        "first read, s": _first_read(server, path),
        "share of its speed": arrow / whole,
    }


def speed(bench, folder):
    rows, layouts = [], {"wide": (_wide, SERIES), "long": (_long, SERIES // 4), "shuffled": (_shuffled, SERIES // 4)}
    for name in bench.chosen(layouts):
        (make, count), races = layouts[name], []
        with _fresh_server(bench, folder) as server:
            for size in (count, 10 * count):
                path = write_csv(folder / f"{name}.csv", make, size, size if make is _shuffled else count)
                os.sync()  # or the import's first sync would wait for this file too
                races.append(_race(server, path))
                path.unlink()
        rows += [{"layout": name, **race, "growth": race["import, s"] / races[0]["import, s"]} for race in races]
    table("CSV against pyarrow.csv.read_csv: medians of eleven", rows)


@contextmanager
def watching(server):
    """The most memory that the server and its workers have had together, other than pages of mapped files."""
    peak, done = [0], threading.Event()
    tasks = Path(f"/proc/{server.process.pid}/task")
    pids = [server.process.pid, *(int(pid) for file in tasks.glob("*/children") for pid in file.read_text().split())]

    def watch():
        while not done.wait(0.02):
            peak[0] = max(peak[0], sum(map(server.memory, pids)))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()


def _big_npy(path, count, step=100_000):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (count, LENGTH)})
        block = _walks(step).astype("<f4")
        for first in range(0, count, step):
            file.write(block[: count - first].data)
    return path


def memory(bench, folder):
    makers = {
        "million": lambda: _big_npy(folder / "million.npy", 1_000_000),
        "big-npy": lambda: _big_npy(folder / "big.npy", int(BIG_BYTES / LENGTH / 4) + 1),
        "big-csv": lambda: write_csv(folder / "big.csv", _wide, int(BIG_BYTES / LENGTH / 9.6)),
    }
    rows = []
    for name in bench.chosen(makers):
        path = makers[name]()
        with _fresh_server(bench, folder) as server, watching(server) as peak:
            time.sleep(0.1)
            idle, (seconds, _) = peak[0], timed_import(server, path)
        rows.append(
            {
                "file": path.name,
                "GB": path.stat().st_size / 1e9,
                "s": seconds,
                "idle, MB": idle / 1e6,
                "peak, MB": peak[0] / 1e6,
            }
        )
        path.unlink()
    table("Working memory of the server and its workers together", rows)


def run(bench):
    with bench.scratch() as scratch:
        if bench.chosen(["files"]):
            with _fresh_server(bench, Path(scratch)) as server:
                real_files(bench, server)
        speed(bench, Path(scratch))
        memory(bench, Path(scratch))
