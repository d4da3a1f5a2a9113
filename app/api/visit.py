"""One request on its way through the process: its id, what it has sent, and its line in the log."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Callable

from starlette.types import Message, Scope, Send

_ID = re.compile(rb"[A-Za-z0-9_.:=-]{1,64}")
_SLOW_SECONDS = 1.0

# A request's id is its number in this process, after a mark that tells processes and restarts apart.
ID_FORM = secrets.token_hex(6).encode() + b"-%d"
numbers = itertools.count(1)

logger = logging.getLogger("wavekin.requests")


def given_id(scope: Scope) -> bytes | None:
    """The client's own id for the request, if it is fit for a header and a log."""
    given: bytes = dict(scope["headers"]).get(b"x-request-id", b"")
    return given if _ID.fullmatch(given) else None


class Visit:
    def __init__(self, scope: Scope, send: Send, count: Callable[[Scope, int, float], None]) -> None:
        self._scope, self._send, self._count, self._started = scope, send, count, time.perf_counter()
        self.id = given_id(scope) or ID_FORM % next(numbers)
        self.status, self.answered = 0, False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self._count(self._scope, self.status, self.seconds())  # now, so that a client sees no reply uncounted
            message = {**message, "headers": [*message.get("headers", ()), (b"x-request-id", self.id)]}
        else:
            self.answered = not message.get("more_body")
        await self._send(message)

    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def log(self) -> None:
        """Quick replies of 200 come by the thousand, so only the others are logged by default."""
        method, path, seconds = self._scope["method"], self._scope["path"][:300], self.seconds()
        routine = self.status == 200 and seconds < _SLOW_SECONDS and not path.endswith("/cancel")
        if routine or self.status in (304, 307) or path == "/readyz":
            level = logging.DEBUG
        else:
            level = logging.WARNING if self.status >= 500 else logging.INFO
        if logger.isEnabledFor(level):
            fields = {"method": method, "path": path, "status": self.status, "ms": round(seconds * 1e3, 2)}
            fields["client"] = (self._scope.get("client") or [None])[0]
            logger.log(level, "%s %a %d in %.1f ms", method, path, self.status, seconds * 1e3, extra=fields)
