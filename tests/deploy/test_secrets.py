"""Secrets in files."""

import os

import pytest

from app import secret_files
from app.errors import Invalid


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEKIN_API_KEY", "")
    monkeypatch.setenv("WAVEKIN_API_KEY_FILE", str(tmp_path / "key"))
    return tmp_path / "key"


def test_a_file_sets_a_variable_that_is_unset(file):
    file.write_bytes(b"\xef\xbb\xbffirst\r\n")
    secret_files.load()
    file.write_text("second")
    secret_files.load()
    assert os.environ["WAVEKIN_API_KEY"] == "first"


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"\n", "empty"), (b"\xff\xfe", "UTF-8")])
def test_a_bad_file_never_passes_for_no_key(file, content, cause):
    if content:
        file.write_bytes(content)
    with pytest.raises(Invalid, match=cause):
        secret_files.load()
