"""Passes an upload to an idle worker on the same machine while it arrives. Either side may hang up at any time."""

import os
import socket
import struct
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from app.storage.disk import PIECE, fetched

WORTHWHILE = 2 * PIECE  # bytes of an upload

_PATIENCE = 1.0  # seconds for which a worker may hold an upload up, beyond what `_SLOWEST` allows
_SLOWEST = 100e6  # bytes a second
_GLANCE, _STALLED = 0.1, 10.0  # seconds
_AHEAD = 8  # pieces, so that the upload goes on while the file's layout is guessed
_LENGTH = struct.Struct("I")


def _check_peer(line: socket.socket) -> None:
    """Anyone can take an abstract address. A process in another container has the id 0 here."""
    pid, user, _ = struct.unpack("iII", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if not pid or user != os.geteuid():
        raise PermissionError


def _limit_waits(line: socket.socket, option: int, seconds: float) -> None:
    """Unlike Python's own timeout, this lets one call move megabytes without taking the interpreter's lock."""
    line.setblocking(True)
    line.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", int(seconds), int(seconds % 1 * 1e6)))


class Sender:
    """It does nothing until it is `open`, or once the worker has hung up or proved slow."""

    def __init__(self) -> None:
        self._line: socket.socket | None = None
        self._patience = _PATIENCE

    def open(self, address: str, header: bytes) -> None:
        try:
            self._line = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
            self._line.setblocking(False)
            self._line.connect(address)
            _check_peer(self._line)
            self._line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, PIECE)
            self._line.sendall(_LENGTH.pack(len(header)) + header)
            _limit_waits(self._line, socket.SO_SNDTIMEO, _PATIENCE)
        except OSError:
            self.close()

    def send(self, content: bytes) -> None:
        if self._line:
            started = time.monotonic()
            with suppress(OSError):
                self._line.sendall(content)
                self._patience += len(content) / _SLOWEST - (time.monotonic() - started)
                if self._patience > 0:
                    return
            self.close()

    def close(self) -> None:
        if self._line:
            self._line.close()
            self._line = None


class Receiver:
    """Its methods raise `OSError` if the upload breaks off or stalls, or once it `is_unwanted`."""

    def __init__(self, line: socket.socket) -> None:
        _limit_waits(line, socket.SO_RCVTIMEO, _GLANCE)
        self._line, self._asked, self._thread = line, time.monotonic(), ThreadPoolExecutor(1, "relay")
        self.is_unwanted: Callable[[], bool] = lambda: False

    def _some(self, into: memoryview) -> int | None:
        """0 once the sender has hung up. None if nothing has come for a moment."""
        if time.monotonic() >= self._asked + _GLANCE:
            if self.is_unwanted():
                raise ConnectionAbortedError
            self._asked = time.monotonic()
        with suppress(BlockingIOError):
            return self._line.recv_into(into, 0, socket.MSG_WAITALL)
        return None

    def _exactly(self, size: int) -> memoryview:
        rest = whole = np.empty(size, np.uint8).data
        deadline = time.monotonic() + _STALLED
        while rest:
            if (count := self._some(rest)) == 0 or time.monotonic() > deadline:
                raise ConnectionResetError
            rest = rest[count:]
        return whole

    def header(self) -> bytes:
        _check_peer(self._line)
        return bytes(self._exactly(*_LENGTH.unpack(self._exactly(_LENGTH.size))))

    def pieces(self, size: int) -> Iterator[memoryview]:
        """Cut as a scan of the stored file would be."""
        return fetched(self._thread, lambda start: self._exactly(min(PIECE, size - start)), size, _AHEAD)

    def await_end(self) -> None:
        while self._some(memoryview(bytearray(1))) != 0:
            pass

    def close(self) -> None:
        with self._line, self._thread, suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)  # which ends the thread's wait


def answer(address: str, sleep: Callable[..., None]) -> Receiver | None:
    """For a sender that calls during `sleep`, which is given the socket to wake for, if there is one.

    At other times nothing listens, so no sender waits for a busy worker.
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as listener:
        try:
            listener.bind(address)
            listener.listen()
        except OSError:  # another worker has the address, or the system has no such addresses
            sleep()
            return None
        sleep(listener)
        listener.setblocking(False)
        with suppress(BlockingIOError):
            return Receiver(listener.accept()[0])
    return None
