"""Files that go past the system's cache."""

import errno
import os
import resource
from unittest.mock import Mock

import numpy as np
import pytest
import xxhash

from app.storage import disk


@pytest.mark.parametrize(
    "size", [0, 1, 4097, disk.PIECE - 1, disk.PIECE, 2 * disk.PIECE + 5, 4 * disk.PIECE, 9 * disk.PIECE]
)
@pytest.mark.parametrize("paced", [False, True])
def test_a_draft_is_unseen_until_it_is_whole_and_a_scan_gives_it_back(tmp_path, size, paced):
    random = np.random.default_rng(size)
    content, checksums = random.bytes(size), []
    with disk.Draft(tmp_path, paced=paced) as draft:
        for piece in np.split(np.frombuffer(content, np.uint8), np.sort(random.integers(0, size + 1, 3))):
            draft.write(piece.tobytes())
        assert draft.tell() == size
        assert not [*tmp_path.iterdir()]
        checksums.append(draft.publish("f"))
    assert (tmp_path / "f").read_bytes() == content
    assert b"".join(disk.scan(tmp_path / "f", checksums.append)) == content
    assert checksums == [xxhash.xxh3_64_hexdigest(content)] * 2


def store(folder, pieces, *, paced):
    with disk.Draft(folder, paced=paced) as draft:
        draft.write(bytes(pieces * disk.PIECE))
        draft.publish("f")


@pytest.mark.parametrize("pieces", [4, 12])
def test_a_draft_whose_first_sync_alone_failed_is_never_published(tmp_path, monkeypatch, pieces):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=[OSError(errno.EIO, "lost"), None, None]))
    with pytest.raises(OSError, match="lost"):
        store(tmp_path, pieces, paced=True)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("pieces", [1, 3])
@pytest.mark.parametrize("paced", [False, True])
def test_a_draft_that_lost_a_piece_is_never_published(tmp_path, pieces, paced):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (disk.PIECE // 2, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            store(tmp_path, pieces, paced=paced)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not [*tmp_path.iterdir()]
