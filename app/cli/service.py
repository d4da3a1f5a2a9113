"""The processes that make up the service."""

import gc
import logging
import signal
import socket
import threading
from contextlib import closing
from typing import Any

import uvicorn
from threadpoolctl import threadpool_limits

from app.api.application import create_app
from app.api.guard import is_loopback
from app.catalog import demo
from app.catalog.catalog import Catalog
from app.config import LOG_FORMAT, Config
from app.errors import Forbidden, Invalid
from workers.supervisor import supervise

logger = logging.getLogger("wavekin")


def _open(config: Config) -> Catalog:
    logging.basicConfig(format=LOG_FORMAT)
    logger.setLevel(logging.INFO)
    try:
        catalog = Catalog(config)
        catalog.database.migrate()
    except OSError as error:
        message = (
            f"Cannot use {error.filename} ({error.strerror}). Set WAVEKIN_DATA_DIR to a folder that you can write."
        )
        raise Invalid("bad_setting", message) from error
    return catalog


def _listen(host: str, port: int) -> socket.socket:
    """Before anything else, so that a second server on the port touches no data."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise Invalid("bad_setting", f"Cannot serve on {host}, port {port}: {error}. Try another --port.") from error


def serve(host: str, port: int, *, worker: bool, with_demo: bool) -> None:
    config = Config()
    if not config.api_key and not is_loopback(host):
        raise Forbidden("key_needed", f"Serving on {host} would let anyone in. Set WAVEKIN_API_KEY first.")
    listener, catalog, stopping = _listen(host, port), _open(config), threading.Event()
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    supervisor = threading.Thread(target=supervise, args=(stopping,), name="supervisor", daemon=True)
    threadpool_limits(1, "blas")  # requests already have a thread each

    def on_ready() -> None:
        if with_demo:
            demo.create(catalog)
        if worker:  # only now, so that it finds the kernels compiled
            supervisor.start()
        gc.freeze()  # numba leaves a million objects, which each full collection would walk
        logger.info("Ready at %s, with data in %s", address, config.data_dir)

    application = create_app(catalog, config.api_key, on_ready)
    options: dict[str, Any] = {
        "access_log": False,
        "server_header": False,
        "date_header": False,
        "proxy_headers": False,
        "timeout_graceful_shutdown": 10,  # or one stalled upload would keep the server from stopping
    }
    server = uvicorn.Server(
        uvicorn.Config(application, host, port, ws="none", log_level="warning", timeout_keep_alive=75, **options)
    )
    signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises the signal again once it has shut down
    with closing(catalog.database):
        try:
            server.run([listener])
        finally:
            stopping.set()
            if supervisor.is_alive():
                supervisor.join()


def work() -> None:
    _open(Config()).database.close()
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    supervise(stopping)
