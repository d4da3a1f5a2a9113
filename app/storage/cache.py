"""This machine's copies of the blobs on S3. It keeps only what the store still knows, and is disposable."""

import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from app.storage import rows
from app.storage.database import Database

PRUNE_SECONDS = 30.0
_PARTIAL = "partial-"
_ABANDONED_SECONDS = 600.0  # without a write, after which a download's process must have died


class Cache:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database, self._prune_at = folder, database, 0.0

    def add(self, key: str, chunks: Iterable[Any]) -> None:
        """Nothing is synced, since each use begins with the checksum."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix=_PARTIAL) as partial, suppress(FileExistsError):
            partial.writelines(chunks)
            partial.flush()
            os.link(partial.name, self._folder / key)

    def prune(self) -> None:
        """Unless that was done lately. A process that has a file mapped keeps its bytes."""
        if time.monotonic() < self._prune_at:
            return
        self._prune_at = time.monotonic() + PRUNE_SECONDS
        if not (paths := list(self._folder.glob("*"))):  # first, so that none is newer than what the database says
            return
        with self._database.reading() as tx:
            known = rows.known_blobs(tx)
        for path in paths:
            with suppress(FileNotFoundError):
                growing = path.name.startswith(_PARTIAL) and path.stat().st_mtime > time.time() - _ABANDONED_SECONDS
                if not growing and path.name not in known:
                    path.unlink()
