import os
import shutil
from contextlib import closing

import pytest

from app.catalog.catalog import Catalog
from app.config import Config
from tests import postgres, s3
from tests.programs import needed
from tests.service import running


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=12, help="in the crash test, on each back end")
    parser.addoption("--crash-seed", type=int, default=0, help="for the crash test's writes and kills")


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WAVEKIN_", "AWS_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres_url():
    with postgres.server(needed(postgres.binaries(), "`apt install postgresql`")) as url_of:
        yield url_of


@pytest.fixture
def database_url(postgres_url):
    """An empty database on Postgres."""
    return postgres_url.new_database()


@pytest.fixture(scope="session")
def _s3_server():
    needed(shutil.which("weed"), "`weed` on PATH, from conda-forge's seaweedfs")
    with s3.server() as server:
        yield server


@pytest.fixture
def s3_server(_s3_server, monkeypatch):
    """Running, with its AWS_* variables set for this process and its children. A test may leave it stopped."""
    _s3_server.start()
    for name, value in _s3_server.variables.items():
        monkeypatch.setenv(name, value)
    return _s3_server


@pytest.fixture
def remote_config(tmp_path, database_url, s3_server):
    """An empty store on Postgres and S3."""
    return Config(data_dir=tmp_path / "cache", database_url=database_url, blob_url=s3_server.new_url())


@pytest.fixture(params=["sqlite", "postgres"])
def config(request, tmp_path):
    """An empty store, on each database in turn."""
    if request.param == "sqlite":
        return Config(data_dir=tmp_path / "data")
    return Config(data_dir=tmp_path / "data", database_url=request.getfixturevalue("database_url"))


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
