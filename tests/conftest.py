import os
import uuid
from contextlib import closing

import psycopg
import pytest

from app.catalog.catalog import Catalog
from app.config import Config
from tests import postgres
from tests.service import running


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("WAVEKIN_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres_url():
    if not (binaries := postgres.binaries()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "the Postgres half of the tests needs `apt install postgresql`"
        )
    with postgres.server(binaries) as url_of:
        yield url_of


@pytest.fixture(params=["sqlite", "postgres"])
def config(request, tmp_path):
    """An empty store, on each database in turn."""
    if request.param == "sqlite":
        return Config(data_dir=tmp_path / "data")
    url_of, name = request.getfixturevalue("postgres_url"), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url_of("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return Config(data_dir=tmp_path / "data", database_url=url_of(name))


@pytest.fixture
def service(config):
    with running(config) as service:
        yield service


@pytest.fixture
def embedded(tmp_path):
    """A service on SQLite alone, for tests in which the database plays no part."""
    with running(Config(data_dir=tmp_path / "data")) as service:
        yield service


@pytest.fixture(scope="module")
def _module_service(tmp_path_factory):
    with running(
        Config(data_dir=tmp_path_factory.mktemp("data"), database_url=None, blob_url=None, api_key=None)
    ) as one:
        yield one


@pytest.fixture
def shared(_module_service):
    """Like `embedded`, but one server does for a whole module of short tests. Each finds it without collections."""
    yield _module_service
    for collection in _module_service.get("/v1/collections")["collections"]:
        _module_service.call("DELETE", collection["name"])


@pytest.fixture
def catalog(config):
    """A store without a server."""
    catalog = Catalog(config)
    with closing(catalog.database):
        catalog.database.migrate()
        yield catalog


@pytest.fixture
def meanwhile(monkeypatch):
    """Act once, just after a job has stored a blob and before it commits."""

    def arrange(action):
        store, actions = Catalog.store, [action]

        def store_and_act(*args):
            blob = store(*args)
            while actions:
                actions.pop()()
            return blob

        monkeypatch.setattr(Catalog, "store", store_and_act)

    return arrange
