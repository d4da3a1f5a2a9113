"""Wakes a worker on the same machine when an import is queued. Workers poll as well, so a ring may be lost."""

import hashlib
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from app.config import Config


class Bell:
    def __init__(self, config: Config) -> None:
        # An abstract address, which only Linux has. It leaves no file behind.
        self._address = "\0wavekin-" + hashlib.sha256(bytes(config.data_dir.resolve())).hexdigest()

    def ring(self) -> None:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(b"!", socket.MSG_DONTWAIT, self._address)

    @contextmanager
    def listening(self) -> Iterator[Callable[[float], None]]:
        """A `sleep` that a ring cuts short, for the first to listen."""

        def sleep(seconds: float) -> None:
            line.settimeout(seconds)
            with suppress(TimeoutError):
                line.recv(1)

        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            with suppress(OSError):
                line.bind(self._address)
            yield sleep
