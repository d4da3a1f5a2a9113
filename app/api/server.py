"""uvicorn, set up for the application."""

import socket

import uvicorn
from anyio.to_thread import current_default_thread_limiter

from app.api.application import Application
from app.api.board import Seat
from app.api.protocol import protocol_with
from app.api.traffic import THREADS
from app.catalog.catalog import Catalog
from app.config import Config

GRACE_SECONDS = 8  # for requests under way at a shutdown; or one stalled upload would keep the server from stopping
_UNWINDING_SECONDS = 2  # of those, for a search that is given up to reach the end of its slice


class Server(uvicorn.Server):
    def __init__(self, catalog: Catalog, config: Config, seat: Seat = Seat()) -> None:
        self.application = Application(catalog, config, seat)
        options = uvicorn.Config(
            self.application,
            http=protocol_with(self.application.shortcut),
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            date_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_lame_duck=0 if seat.number else config.drain_seconds,  # the first stops the others after it
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(options)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        current_default_thread_limiter().total_tokens = THREADS
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.application.stop_in(self.config.timeout_lame_duck + GRACE_SECONDS - _UNWINDING_SECONDS)
        await super().shutdown(sockets)
        self.application.close()
