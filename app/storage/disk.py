"""Large local files, written and read once from end to end, and hashed on the way.

They go past the system's cache where it allows that. They have to reach the disk anyway, filling the cache costs
several times as much as writing them, and it would push out the series that queries have mapped.
"""

import fcntl
import hashlib
import io
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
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
_SYNCED = 4  # pieces at a time. Some disks take no write during a sync, so as many may wait
UNWRITTEN = (_SYNCED + 2) * PIECE  # the most that a draft has yet to write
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

    def __init__(self, folder: Path, *, paced: bool = False) -> None:
        """One that is `paced` by the network is synced as it grows, so that little is left to wait for at its end."""
        self._writer, self._syncer = ThreadPoolExecutor(1, "draft"), ThreadPoolExecutor(1, "sync")
        self._file: io.FileIO | None = None  # for `close`, which runs even if the next line raises
        self._file = io.FileIO(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "w")
        self._entry = f"/proc/self/fd/{self._file.fileno()}"
        Path(self._entry).stat()  # without it, the file could not be named
        self._folder, self._buffer, self._size, self._digest = folder, _buffer(), 0, xxhash.xxh3_64()
        self._paced, self._pieces = paced, deque[tuple[Future[None], Array]]()
        self._sync: Future[None] | None = None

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
                self._hand_on()
        return len(whole)

    def _hand_on(self) -> None:
        """Pieces are written while the next is filled. A failure is raised by a later call."""
        assert self._file
        self._digest.update(full := self._buffer.data)
        if self._paced and not self._size % (_SYNCED * PIECE) and (not self._sync or self._sync.done()):
            self._await_sync()
            self._sync = self._syncer.submit(os.fsync, self._file)
        self._pieces.append((self._writer.submit(self._drain, full), self._buffer))
        if self._pieces[0][0].done() or len(self._pieces) > (_SYNCED + 1 if self._paced else 1):
            written, self._buffer = self._pieces.popleft()
            written.result()
        else:
            self._buffer = _buffer()

    def _await_sync(self) -> None:
        """The system reports a lost write to one sync only."""
        if self._sync:
            self._sync.result()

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
        for written, _ in self._pieces:
            written.result()
        self._drain(last)
        self._await_sync()
        # Only when it is given a descriptor does Python ask for the entry to be followed.
        os.link(self._entry, self._folder / name, src_dir_fd=self._file.fileno())
        return self._digest.hexdigest()

    def close(self) -> None:
        self._writer.shutdown()
        self._syncer.shutdown()
        if self._file:
            self._file.close()
        super().close()


def fetched(threads: Executor, fetch: Callable[[int], memoryview], size: int, ahead: int) -> Iterator[memoryview]:
    """The pieces of so many bytes, each from its position. Once the first is there, some are fetched `ahead`."""
    coming = (threads.submit(fetch, position) for position in range(0, size, PIECE))
    pending = deque(islice(coming, 1))
    while pending:
        piece = pending.popleft().result()
        pending.extend(islice(coming, ahead - len(pending)))
        yield piece


def scan(path: Path, at_end: Callable[[str], None]) -> Generator[memoryview, None, None]:
    """The file's pieces, read a little ahead. After the last, `at_end` gets the checksum."""
    digest, size = xxhash.xxh3_64(), path.stat().st_size

    def fetch(position: int) -> memoryview:
        piece = _buffer().data
        return piece[: os.preadv(file.fileno(), [piece], position)]

    with io.FileIO(path) as file, ThreadPoolExecutor(_AHEAD, "scan") as threads:
        _bypass_cache(file, wanted=size >= _SMALL)
        for piece in fetched(threads, fetch, size, _AHEAD):
            digest.update(piece)
            yield piece
    at_end(digest.hexdigest())
