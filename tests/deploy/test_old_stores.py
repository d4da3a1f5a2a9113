"""What any release has written, this one opens. A failure here needs a migration or a reader, never a new fixture."""

import io
import tarfile

import pytest

from app.config import Config
from app.storage import garbage
from tests.deploy.stored import RELEASES, answering_as, restore, saved_by


def goes_on(service):
    service.sweep()
    service.run_jobs("import")
    assert service.get("waiting")["count"] == 2
    assert service.get("walks")["index"]["summary"] == "seanet"
    assert service.get("shapes")["classifier"]["tuned"]
    service.fill("walks", {"new": (values := [*range(31), -5])})
    assert service.nearest("walks", values, k=1) == [("new", 0)]
    assert service.post("pumps/append", id="steady", at=31, values=[[3], [4]])["length"] == 32


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    monkeypatch.setattr(garbage, "UNNAMED_SECONDS", -1)


@pytest.mark.parametrize("release", RELEASES)
def test_its_data_folder_opens(release, tmp_path):
    with tarfile.open(fileobj=io.BytesIO(saved_by(release))) as tar:
        tar.extractall(tmp_path, filter="data")
    with answering_as(release, Config(data_dir=tmp_path)) as service:
        goes_on(service)


@pytest.mark.parametrize("release", RELEASES)
def test_its_backup_moves_to_postgres_and_s3(release, remote_config):
    restore(remote_config, saved_by(release))
    with answering_as(release, remote_config) as service:
        goes_on(service)
