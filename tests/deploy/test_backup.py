"""Backups are of one moment, and a restore is all or nothing."""

import gzip
import io
import json
import os
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import obstore
import pytest
import xxhash

from app.catalog import planner
from app.config import Config
from app.errors import WavekinError
from app.storage import garbage, jobs, restoring, rows, tables
from app.storage.database import Database
from tests.deploy.stack import ROOT
from tests.deploy.stored import RELEASES, answering_as, backup_of, restore, saved_by
from tests.service import npy, running, wait_until

SERIES = np.random.default_rng(0).normal(size=(50, 8))


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    monkeypatch.setattr(garbage, "RETIRED_SECONDS", -1)


@pytest.fixture(params=["embedded", "remote"])
def store(request, tmp_path):
    return request.getfixturevalue("remote_config") if request.param == "remote" else Config(data_dir=tmp_path / "a")


@pytest.fixture
def other(tmp_path):
    return Config(data_dir=tmp_path / "b")


@pytest.fixture
def blobs_in(request):
    def keys(config):
        if config.blob_url:
            return request.getfixturevalue("s3_server").keys(config.blob_url)
        return {path.name for path in (config.data_dir / "blobs").glob("*")}

    return keys


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A backup with two blobs."""
    config = Config(data_dir=tmp_path_factory.mktemp("small"), database_url=None, blob_url=None, api_key=None)
    with running(config) as service:
        for name in "cd":
            service.upload(name, "f.npy", npy(SERIES))
        service.fill("c", {"inline": SERIES[0] ** 2})
    return backup_of(config)


def rows_of(config):
    """Without the blobs' keys, which a restore changes."""
    found = {}
    with closing(Database(config)) as database, database.reading() as tx:
        for table in tables.metadata.tables.values():
            if table is not tables.garbage:
                some = tx.execute(table.select().order_by(*table.primary_key)).mappings()
                found[table.name] = [dict(row) for row in some]
                for blob in (blob for row in found[table.name] for blob in rows.blobs_in(table, row)):
                    del blob["key"]
    return found


def refusal(action, *args):
    with pytest.raises(WavekinError) as caught:
        action(*args)
    return f"{caught.value.code}: {caught.value.message}"


def members_of(backup):
    with tarfile.open(fileobj=io.BytesIO(backup)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def packed(members):
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode="w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return sink.getvalue()


def altered(backup, folder, script):
    """As another release would have written it."""
    members = members_of(backup)
    (path := folder / "altered.db").write_bytes(members["wavekin.db"])
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    content, manifest = path.read_bytes(), json.loads(members["backup.json"])
    manifest["rows"] |= {"size": len(content), "checksum": xxhash.xxh3_64_hexdigest(content)}
    return packed(members | {"backup.json": json.dumps(manifest).encode(), "wavekin.db": content})


def test_every_row_and_blob_makes_the_round_trip(store, other, blobs_in):
    restore(store, saved_by(RELEASES[-1]))
    restore(other, backup_of(store))
    assert all(rows_of(other).values())
    assert rows_of(other) == rows_of(store)
    with answering_as(RELEASES[-1], other) as service:
        service.sweep()
    assert len(blobs_in(other)) == len(blobs_in(store))


def test_a_backup_has_every_blob_that_clean_up_spares(embedded, blobs_in):
    embedded.upload("c", "f.npy", npy(SERIES))
    embedded.result("c/index", summary="pca")
    embedded.run_jobs()
    embedded.call("POST", "c/imports", params={"filename": "g.npy"}, content=npy(SERIES))
    embedded.sweep()
    saved = members_of(backup_of(embedded.config)).keys() - {"backup.json", "wavekin.db"}
    assert saved == {f"blobs/{key}" for key in blobs_in(embedded.config)}


def test_writes_compaction_and_clean_up_meanwhile_do_not_show(store, other, blobs_in, monkeypatch):
    monkeypatch.setattr(planner, "MOST_COMMITS", 2)
    with running(store) as service:
        for name in ("c", "dropped"):
            service.upload(name, "f.npy", npy(SERIES))
        service.fill("c", {"inline": SERIES[0] ** 2})
        service.sweep()
        before, blobs_before, each = service.get("c/series"), blobs_in(store), rows.each

        def each_and_upheaval(tx, table):
            yield from each(tx, table)
            if table is rows.KEPT[0] and rows.each is not each:
                monkeypatch.setattr(rows, "each", each)
                service.fill("c", {"f-1": SERIES[2]})
                service.post("c/delete", ids=["f-0"])
                service.run_jobs("compact")
                service.call("DELETE", "dropped")
                service.sweep()

        monkeypatch.setattr(rows, "each", each_and_upheaval)
        backup = backup_of(store)
        service.sweep()
        assert not blobs_before & blobs_in(store)
    restore(other, backup)
    with running(other) as service:
        assert service.get("c/series") == before
        assert service.get("dropped")["count"] == 50


def test_an_import_that_was_running_starts_again(embedded, other):
    job = embedded.call("POST", "c/imports", params={"filename": "f.npy"}, content=npy(SERIES))
    with embedded.worker() as (_, catalog), catalog.database.writing() as tx:
        assert jobs.claim(tx, ["import"])
    restore(other, backup_of(embedded.config))
    with running(other) as service:
        assert service.finish(job)["state"] == "succeeded"
        assert service.get("c")["count"] == 50


def test_a_copy_beside_its_original_cannot_harm_it(embedded, database_url):
    embedded.upload("c", "f.npy", npy(SERIES))
    restore(copy := Config(data_dir=embedded.config.data_dir, database_url=database_url), backup_of(embedded.config))
    with running(copy) as service:
        service.call("DELETE", "c")
        service.sweep()
    with running(embedded.config) as service:
        assert service.nearest("c", SERIES[3], k=1) == [("f-3", 0)]


def test_a_damaged_backup_leaves_nothing(store, small, blobs_in):
    with tarfile.open(fileobj=io.BytesIO(small)) as tar:
        places = [at for one in tar for at in (one.offset + 3, one.offset_data + one.size - 1)]
    *first, (last, content) = members_of(small).items()
    bad = [b"", b"id,value\n" * 999, gzip.compress(small)[:-2000], packed(dict(first))]
    bad += [packed(dict(first) | {"blobs/../../escaped": content}), packed(dict(first) | {last: content + b"!"})]
    bad += [small[:at] for at in places] + [small[:at] + bytes([small[at] ^ 1]) + small[at + 1 :] for at in places]
    for backup in bad:
        assert refusal(restore, store, backup).startswith(("backup_damaged", "not_a_backup"))
        assert refusal(restoring.verify, io.BytesIO(backup)).startswith(("backup_damaged", "not_a_backup"))
        assert not blobs_in(store)
    assert not any(rows_of(store).values())
    assert restore(store, gzip.compress(small)).collections == 2


def test_a_failure_in_the_last_transaction_leaves_nothing(store, small, blobs_in, monkeypatch):
    def copy_and_fail(*args, copy=rows.copy):
        copy(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(rows, "copy", copy_and_fail)
    with pytest.raises(KeyboardInterrupt):
        restore(store, small)
    assert not any(rows_of(store).values())
    assert not blobs_in(store)


def test_a_store_in_use_or_with_data_is_left_alone(config, small):
    with running(config) as service:
        assert refusal(restore, config, small).startswith("store_in_use")
        service.fill("mine", {"a": [1, 2]})
    before = rows_of(config)
    assert refusal(restore, config, small).startswith("store_not_empty: The store has data (collections, commits")
    assert rows_of(config) == before


def test_backups_of_other_releases(small, other, tmp_path):
    members = members_of(small)
    manifest = json.dumps(json.loads(members["backup.json"]) | {"format": 2}).encode()
    assert refusal(restore, other, packed(members | {"backup.json": manifest})).startswith("newer_format")
    newer = altered(small, tmp_path, "UPDATE alembic_version SET version_num = '9999'")
    assert refusal(restore, other, newer).startswith("newer_format")
    script = "DROP TABLE keys; ALTER TABLE jobs DROP request_id; ALTER TABLE replies DROP lasting"
    restore(other, altered(small, tmp_path, script + "; UPDATE alembic_version SET version_num = '0001'"))
    with running(other) as service:
        assert service.get("c")["count"] == 51


def test_only_a_store_of_this_release_is_backed_up(config, small):
    assert refusal(backup_of, config).startswith("no_store")
    restore(config, small)
    with closing(Database(config)) as database, database.writing() as tx:
        tx.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert refusal(backup_of, config).startswith("other_release")


def test_damage_in_the_store_is_not_saved(remote_config, s3_server, small):
    restore(remote_config, small)
    with running(remote_config) as service:  # so that the cache has sound copies
        assert service.get("c")["count"] + service.get("d")["count"] == 101
    obstore.put(s3_server.store(remote_config.blob_url), min(s3_server.keys(remote_config.blob_url)), b"rot")
    assert refusal(backup_of, remote_config).startswith("blob_damaged: No backup was made, because of collection")
    with closing(Database(remote_config)) as database, database.writing() as tx:
        tx.execute(tables.commits.update().where(tables.commits.c.payload.is_not(None)).values(payload=b"rot" * 9))
    assert refusal(backup_of, remote_config).startswith("commit_damaged: No backup was made, because of collection 'c'")


def command(config, *args):
    variables = {"WAVEKIN_DATA_DIR": config.data_dir, "TMPDIR": config.data_dir.parent, "PYTHONPATH": ROOT}
    return {"args": [sys.executable, "-c", "from app.cli.main import cli; cli()", *args], "env": os.environ | variables}


def wavekin(config, *args, stdin=b""):
    ended = subprocess.run(**command(config, *args), input=stdin, capture_output=True, timeout=120)
    assert b"Traceback" not in ended.stderr
    return ended.returncode, ended.stderr.decode()


def test_the_commands(small, other, tmp_path, blobs_in):
    (folder := tmp_path / "backups").mkdir()
    file = folder / "monday.tar"
    assert wavekin(other, "restore", "-", "--dry-run", stdin=small)[0] == 0
    assert not other.data_dir.exists()
    assert wavekin(other, "restore", "-", stdin=small)[0] == 0
    status, said = wavekin(other, "backup", file)
    assert (status, file.stat().st_mode & 0o777) == (0, 0o600)
    assert "collections: 2, blobs: 2" in said
    assert "--force" in wavekin(other, "backup", file)[1]
    whole = file.read_bytes()
    os.truncate(other.data_dir / "blobs" / max(blobs_in(other)), 9)
    assert wavekin(other, "backup", file, "--force")[0] == 1
    assert (list(folder.iterdir()), file.read_bytes()) == ([file], whole)
    assert wavekin(Config(data_dir=tmp_path / "new"), "restore", file)[0] == 0


def test_a_restore_that_was_killed_can_be_run_again(small, other, blobs_in, monkeypatch):
    *first, (last, _) = members_of(small).items()
    with subprocess.Popen(**command(other, "restore", "-"), stdin=subprocess.PIPE) as process:
        process.stdin.write(packed(dict(first) | {last: bytes(1 << 20)})[: -(1 << 19)])
        process.stdin.flush()
        wait_until(lambda: blobs_in(other))
        process.kill()
    assert not any(rows_of(other).values())
    restore(other, small)
    with running(other) as service:
        assert service.get("c")["count"] == 51
        later = time.time() + garbage.UNNAMED_SECONDS + 1
        monkeypatch.setattr(garbage, "time", SimpleNamespace(time=lambda: later))
        service.sweep()
    assert len(blobs_in(other)) == 2
