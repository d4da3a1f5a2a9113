"""The service with its blobs on S3."""

import shutil

import numpy as np
import obstore
import pytest
from obstore.exceptions import GenericError

from app.storage import garbage
from tests.service import npy, running


def test_blobs_go_to_s3_come_back_without_the_cache_and_are_cleaned_up(remote_config, s3_server, monkeypatch):
    monkeypatch.setattr(garbage, "RETIRED_SECONDS", -1)
    series = np.random.default_rng(0).normal(size=(5000, 256))  # more than one part of a multipart upload
    with running(remote_config) as service:
        assert service.upload("c", "f.npy", npy(series))["state"] == "succeeded"
    assert s3_server.keys(remote_config.blob_url)
    shutil.rmtree(remote_config.data_dir)
    with running(remote_config) as service:
        assert service.get("c/series/f-4999")["values"] == series[-1].tolist()
        service.call("DELETE", "c")
        service.sweep()
    assert not s3_server.keys(remote_config.blob_url)


def test_the_store_of_the_tests_keeps_its_blobs_over_a_crash(s3_server):
    store = s3_server.store(url := s3_server.new_url(), retry_config={"max_retries": 0})
    obstore.put(store, "kept", b"bytes")
    s3_server.stop()
    with pytest.raises(GenericError):
        obstore.get(store, "kept")
    s3_server.start()
    assert s3_server.keys(url) == {"kept"}
    assert obstore.get(store, "kept").bytes() == b"bytes"
