"""The stores that releases have written, and what they answered then."""

import io
import json
from contextlib import closing, contextmanager

import pytest

from app.storage import restoring
from app.storage.backup import back_up
from app.storage.blobs import Blobs
from app.storage.database import Database
from tests.deploy.make_store import STORES, ask
from tests.shards import sharding

RELEASES = sorted(path.stem for path in STORES.glob("*.json"))


def backup_of(config, sink=None):
    back_up(config, sink := sink or io.BytesIO())
    return sink.getvalue()


def restore(config, backup):
    with closing(Database(config)) as database:
        return restoring.restore(database, Blobs(config, database), io.BytesIO(backup))


def saved_by(release):
    return (STORES / f"{release}.tar.xz").read_bytes()


def _assert_still_has(found, expected, where):
    """Replies may gain fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            _assert_still_has(found[name], value, (*where, name))
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for place, pair in enumerate(zip(found, expected, strict=True)):
            _assert_still_has(*pair, (*where, place))
    else:
        assert found == (pytest.approx(expected, rel=1e-4) if where[-1] == "distance" else expected), where


@contextmanager
def answering_as(release, config):
    """A service on the store, once it has given every answer that the release gave."""
    recorded = json.loads((STORES / f"{release}.json").read_text())
    with sharding(config) as service:
        assert service.request("GET", "walks").status_code == 401
        service.http.headers["Authorization"] = f"Bearer {recorded['key']}"
        for call in recorded["calls"]:
            _assert_still_has(ask(service, *call["request"]), call["answer"], tuple(call["request"]))
        yield service
