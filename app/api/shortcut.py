"""Whole replies to quick queries. What is the same for every request with one head is worked out once."""

import logging
from dataclasses import dataclass
from time import perf_counter

from starlette.types import Scope

from app.api import visit
from app.api.guard import Guard, Ring
from app.api.metrics import Metrics
from app.api.search import SearchRoutes

_OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nx-request-id: %b\r\ncontent-length: %d\r\n\r\n%b"


@dataclass(slots=True)
class Head:
    """A request's line and headers, parsed. All requests that start with the same bytes share one."""

    scope: Scope
    content_length: int
    ring: Ring | None = None  # under which it was let in; the fields below are set with it
    route: int = 0
    request_id: bytes | None = None


class Shortcut:
    def __init__(self, guard: Guard, searches: SearchRoutes, metrics: Metrics) -> None:
        self._guard, self._searches, self._metrics = guard, searches, metrics
        self._count = metrics.board.count
        self._logs_all = visit.logger.isEnabledFor(logging.DEBUG)

    def reply(self, head: Head, body: bytes, client: object) -> bytes | None:
        """None if the request must go the long way, which meets any error again, and reports it."""
        started, ring = perf_counter(), self._guard.ring
        try:
            if head.ring is not ring:
                if self._logs_all:
                    return None
                self._guard.judge(head.scope, ring)
                head.route, head.request_id = self._metrics.route_of(head.scope), visit.given_id(head.scope)
                head.ring = ring
            found = self._searches.shortcut(head.scope["path"], body, client, ring.revision)
        except Exception:
            return None
        if found is None:
            return None
        self._count(head.route, 200, perf_counter() - started)
        return _OK % (head.request_id or visit.ID_FORM % next(visit.numbers), len(found), found)
