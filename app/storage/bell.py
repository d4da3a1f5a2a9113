"""Wakes a worker on the same machine when a job is queued. Workers poll as well, so a ring may be lost."""

import hashlib
import select
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from app.config import Config


class Bell:
    def __init__(self, config: Config) -> None:
        # Abstract addresses, which only Linux has. They leave no file behind.
        self._prefix = f"\0wavekin-{hashlib.sha256(bytes(config.data_dir.resolve())).hexdigest()}-"
        self.relay_address = self._prefix + "relay"

    def ring(self, kind: str) -> None:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(b"!", socket.MSG_DONTWAIT, self._prefix + kind)

    @contextmanager
    def listening(self, kinds: Iterable[str]) -> Iterator[Callable[..., None]]:
        """A `sleep` that ends early at a ring for one of these kinds of job. Only a kind's first listener hears it."""
        lines: list[socket.socket] = []

        def sleep(seconds: float, *others: socket.socket) -> None:
            for line in select.select([*lines, *others], [], [], seconds)[0]:
                if line in lines:
                    line.recv(1)

        with ExitStack() as opened:
            for kind in kinds:
                lines.append(opened.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)))
                with suppress(OSError):
                    lines[-1].bind(self._prefix + kind)
            yield sleep
