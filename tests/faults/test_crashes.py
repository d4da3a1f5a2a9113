"""Two API processes and two workers are killed at random, under writes. `--kills` and `--crash-seed` set the run."""

import multiprocessing
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx
import numpy as np
import pytest
import sqlalchemy as sql

from app.config import Config
from app.storage import log, tables
from app.storage.database import Database
from app.storage.rows import known_blobs
from tests import s3
from tests.faults import processes
from tests.faults.writers import LENGTH, Client, Indexer, Watcher, Writer
from tests.service import npy, wait_until

ROLES = ("api", "api", "data", "data", "compute", "compute")
STILL = 8000
ODDS = (3, 3, 2, 2, 1, 1)


class Fleet:
    def __init__(self, config, variables, folder, ports):
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([processes.__name__])
        self._config, self._variables, self._folder = config, variables, folder
        self.ports, self.log = ports, folder / "log"
        self._processes = {}

    def start(self, number, machine=None):
        """On S3, each API process has a machine's cache to itself, and the workers share one."""
        config, role = self._config, ROLES[number]
        folder = self._folder / f"machine-{machine or min(number, 2)}" if config.blob_url else config.data_dir
        settings = {"DATA_DIR": folder, "DATABASE_URL": config.database_url, "BLOB_URL": config.blob_url}
        variables = {f"WAVEKIN_{name}": str(value or "") for name, value in settings.items()}
        variables |= self._variables | {"WAVEKIN_LOG_LEVEL": "warning"}
        arguments = role, self.ports[number % 2], variables, self.log
        self._processes[number] = self._context.Process(target=processes.run, args=arguments)
        self._processes[number].start()

    def kill(self, number):
        process = self._processes.pop(number)
        ended = process.exitcode
        process.kill()
        process.join()
        return ended

    def is_serving(self):
        with suppress(httpx.TransportError):
            return all(httpx.get(f"http://127.0.0.1:{port}/healthz").is_success for port in self.ports)

    def close(self):
        for number in list(self._processes):
            self.kill(number)


def clients_of(ports, seed):
    mixed = {"single": 30, "batch": 6, "delete": 6, "search": 4, "check": 1}
    whole = Writer(ports, seed, "whole", 150, {"everything": 6, "file_of_everything": 1})
    writers = [
        Writer(ports, seed, "a", 400, mixed),
        Writer(ports, seed, "b", 400, mixed),
        Writer(ports, seed, "quick", 400, {"single": 200, "delete": 4, "check": 1}),
        Writer(ports, seed, "files", 400, {"file": 2, "delete": 2, "single": 2, "search": 2}),
        whole,
    ]
    return writers, [Watcher(ports, seed, whole, 150), Indexer(ports, seed)]


def keep_going(client, stopping):
    while not stopping.is_set():
        client.step()


def jobs_done(database):
    with database.reading() as tx:
        rows, rewrites = tx.execute(sql.select(tables.jobs)).all(), log.find(tx, "c").epoch
    assert {row.error["code"] for row in rows if row.state == "failed"} <= {"worker_lost"}
    done = Counter(f"{row.kind} jobs" for row in rows if row.state == "succeeded")
    done["compact jobs that rewrote the whole log"] = rewrites
    return done + Counter("jobs that were run again" for row in rows if row.attempt > 1)


@pytest.mark.parametrize("back_end", ["embedded", "remote"])
def test_no_kill_loses_halves_or_revives_a_write(request, tmp_path, back_end):
    kills, seed = request.config.getoption("kills"), request.config.getoption("crash_seed")
    config, servers, variables = Config(data_dir=tmp_path / "data"), [], {}
    if back_end == "remote":
        config, *servers = map(request.getfixturevalue, ("remote_config", "postgres_url", "s3_server"))
        variables = servers[1].variables
    rng, seen, stopping = random.Random(seed), Counter(), threading.Event()
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(config)))
        database.migrate()
        ports = stack.enter_context(s3.reserved_ports(2))
        fleet = stack.enter_context(closing(Fleet(config, variables, tmp_path, ports)))
        for number in range(len(ROLES)):
            fleet.start(number)
        writers, others = clients_of(fleet.ports, seed)
        for client in [*writers, *others, first := Client(fleet.ports, seed)]:
            stack.callback(client.close)
        first.insist("PUT", "", json={})
        # Series that nobody touches, so that most compactions fold the newest commits and leave older ones be.
        content = npy(np.random.default_rng(seed).normal(size=(STILL, LENGTH)))
        writers[0].everything()
        assert first.finish(first.once("POST", "imports", params={"filename": "still.npy"}, content=content))
        assert first.finish(first.once("POST", "index", json={"summary": "pca"}))  # later builds keep the choice

        with ThreadPoolExecutor(len(writers + others)) as threads:
            running = [threads.submit(keep_going, client, stopping) for client in writers + others]

            def written():
                for client in running:
                    assert not client.done(), client.result()
                return sum(writer.seen["acknowledged writes"] for writer in writers)

            try:
                for kill in range(kills):
                    before = written()
                    wait_until(lambda before=before: written() > before + 10)
                    time.sleep(rng.uniform(0, 0.8))
                    [number] = rng.choices(range(len(ROLES)), ODDS)
                    assert fleet.kill(number) is None, "it had died by itself"
                    fleet.start(number)
                    seen[f"kills of {'an API process' if ROLES[number] == 'api' else 'a worker'}"] += 1
                    if servers and kill % 10 == 5:
                        wait_until(fleet.is_serving)  # one that starts without its database says so and ends
                        server = servers[kill // 10 % 2]
                        server.stop()
                        server.start()
                        seen["crashes of Postgres or S3"] += 1
            finally:
                stopping.set()
        for client in running:
            client.result()

        wait_until(lambda: not first.insist("GET", "")["active_jobs"] or time.sleep(0.1))
        fleet.close()
        for number in (0, 1):
            fleet.start(number, machine="new")
        for writer in writers:
            writer.check()
            writer.search()
        others_held = first.insist("GET", "")["count"] - sum(len(writer.model) for writer in writers)
        assert others_held in (STILL, STILL + 1)  # with the writers' fence
        fleet.close()
        with database.reading() as tx:
            known = known_blobs(tx)
        stored = (
            servers[1].keys(config.blob_url) if servers else {one.name for one in (config.data_dir / "blobs").iterdir()}
        )
        assert stored <= known, "a blob would never be removed"
        seen += sum((client.seen for client in writers + others), jobs_done(database))
    assert '"ERROR"' not in (logged := fleet.log.read_text()) and "blob_" not in logged, logged
    assert seen["compact jobs"] and seen["index jobs"] > 1 and seen["import jobs"]
    print(f"\n{back_end}, seed {seed}:", *(f"{count:8,} {what}" for what, count in sorted(seen.items())), sep="\n")
