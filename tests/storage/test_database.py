import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.config import Config
from app.errors import Invalid, Unavailable
from app.storage import tables
from app.storage.database import Database

only_postgres = pytest.mark.parametrize("config", ["postgres"], indirect=True)
OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def test_the_migrations_make_the_tables(catalog):
    with catalog.database.reading() as tx:
        assert compare_metadata(MigrationContext.configure(tx), tables.metadata) == []


def test_processes_may_start_together(config):
    def start(_):
        with closing(Database(config)) as database:
            database.migrate()
            return database.revision_of("c")

    # Alembic keeps its context in a module, so threads show too whether migrations run one at a time.
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(start, range(4))) == [None] * 4


def test_a_newer_schema_is_refused(catalog):
    with catalog.database.writing() as tx:
        tx.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Unavailable, match="newer Wavekin"):
        catalog.database.migrate()


@pytest.mark.parametrize("url", ["nonsense", "mysql://user:secret@localhost/db", "sqlite://", "postgresql://h:port/db"])
def test_a_bad_url_is_named_but_not_shown(tmp_path, url):
    with pytest.raises(Invalid, match="WAVEKIN_DATABASE_URL") as refusal:
        Database(Config(data_dir=tmp_path, database_url=url))
    assert url not in refusal.value.message


@only_postgres
def test_threads_that_come_and_go_leave_no_connections(catalog, config):
    for _ in range(30):
        thread = threading.Thread(target=catalog.database.revision_of, args=("c",))
        thread.start()
        thread.join()
    with psycopg.connect(config.database_url) as connection:
        assert connection.execute(f"SELECT count(*) {OTHERS}").fetchone()[0] <= 2
