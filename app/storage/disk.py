"""Large local files, written and read once from end to end, and hashed on the way.

They go past the system's cache where it allows that. They have to reach the disk anyway, filling the cache costs
several times as much as writing them, and it would push out the series that queries have mapped.
"""

import fcntl
import hashlib
import io
import os
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from app.kernels.jit import Array

PIECE = 4 << 20  # bytes that move at a time
_SMALL = 1 << 20  # a smaller file goes through the cache
_AHEAD = 2  # pieces
_PAGE = 4096


def _buffer() -> Array:
    """Transfers past the cache need whole pages."""
    raw = np.empty(PIECE + _PAGE, np.uint8)
    return raw[-raw.ctypes.data % _PAGE :][:PIECE]


def _bypass_cache(file: io.FileIO, *, wanted: bool) -> None:
    with suppress(AttributeError, OSError):  # not every system can
        flags = fcntl.fcntl(file, fcntl.F_GETFL)
        fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_DIRECT if wanted else flags & ~os.O_DIRECT)


def checksum(file: io.BufferedReader) -> str:
    return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Draft(io.RawIOBase):
    """A file that has no name until it is whole, so that a crash leaves nothing behind. Only Linux has them."""

    def __init__(self, folder: Path) -> None:
        self._writer = ThreadPoolExecutor(1, "draft")
        self._file: io.FileIO | None = None  # for `close`, which runs even if the next line raises
        self._file = io.FileIO(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "w")
        self._entry = f"/proc/self/fd/{self._file.fileno()}"
        Path(self._entry).stat()  # without it, the file could not be named
        self._folder, self._buffer, self._size, self._digest = folder, _buffer(), 0, xxhash.xxh3_64()
        self._spare: Array | None = None
        self._piece: Future[None] | None = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        rest = whole = np.frombuffer(data, np.uint8)
        while len(rest):
            held = self._size % PIECE
            count = min(PIECE - held, len(rest))
            self._buffer[held : held + count], rest = rest[:count], rest[count:]
            self._size += count
            if held + count == PIECE:
                self._digest.update(full := self._buffer.data)
                self._await_piece()
                self._piece = self._writer.submit(self._drain, full)
                self._buffer, self._spare = _buffer() if self._spare is None else self._spare, self._buffer
        return len(whole)

    def _await_piece(self) -> None:
        """One piece is written while the next is filled. Its failure is raised here."""
        if self._piece:
            self._piece.result()

    def _drain(self, rest: memoryview) -> None:
        assert self._file
        if self._size >= _SMALL:
            _bypass_cache(self._file, wanted=True)
            rest = rest[self._file.write(rest[: len(rest) - len(rest) % _PAGE]) :]
        _bypass_cache(self._file, wanted=False)
        while rest:  # the last part of a page, or what a full disk has left over, which raises here
            rest = rest[self._file.write(rest) :]

    def publish(self, name: str) -> str:
        """Returns the checksum. The caller syncs the file and its folder."""
        assert self._file
        self._digest.update(last := self._buffer[: self._size % PIECE].data)
        self._await_piece()
        self._drain(last)
        # Only when it is given a descriptor does Python ask for the entry to be followed.
        os.link(self._entry, self._folder / name, src_dir_fd=self._file.fileno())
        return self._digest.hexdigest()

    def close(self) -> None:
        self._writer.shutdown()
        if self._file:
            self._file.close()
        super().close()


def scan(path: Path, at_end: Callable[[str], None]) -> Generator[memoryview, None, None]:
    """The file's pieces, read a little ahead. After the last, `at_end` gets the checksum."""
    digest, size = xxhash.xxh3_64(), path.stat().st_size

    def fetch(position: int) -> memoryview:
        piece = _buffer().data
        return piece[: os.preadv(file.fileno(), [piece], position)]

    with io.FileIO(path) as file, ThreadPoolExecutor(_AHEAD, "scan") as threads:
        _bypass_cache(file, wanted=size >= _SMALL)
        coming = (threads.submit(fetch, position) for position in range(0, size, PIECE))
        pending = deque(islice(coming, 1))
        while pending:
            digest.update(piece := pending.popleft().result())
            pending.extend(islice(coming, _AHEAD - len(pending)))
            yield piece
    at_end(digest.hexdigest())
