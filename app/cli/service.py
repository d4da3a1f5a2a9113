"""The processes that make up the service."""

import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn
from threadpoolctl import threadpool_limits

from app.api.application import Application
from app.api.guard import is_loopback
from app.catalog import demo
from app.catalog.catalog import Catalog
from app.catalog.warmup import warm_up
from app.config import LOG_FORMAT, Config
from app.errors import Forbidden, Invalid, WavekinError
from workers.supervisor import WORKER, Child, follow_supervisor, supervise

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


def _server(catalog: Catalog, config: Config, on_ready: Callable[[], None]) -> uvicorn.Server:
    def settle() -> None:
        gc.freeze()  # numba leaves a million objects, which each full collection would walk
        on_ready()

    threadpool_limits(1, "blas")  # requests already have a thread each
    application = Application(catalog, config.api_key, settle)
    options = uvicorn.Config(
        application,
        http=application.protocol,
        ws="none",
        log_level="warning",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=8,  # or one stalled upload would keep the server from stopping
    )
    server = uvicorn.Server(options)
    signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises the signal again once it has shut down
    return server


def serve(host: str, port: int, processes: int, *, worker: bool, with_demo: bool) -> None:
    config = Config()
    if not config.api_key and not is_loopback(host):
        raise Forbidden("key_needed", f"Serving on {host} would let anyone in. Set WAVEKIN_API_KEY first.")
    listener, catalog, stopping = _listen(host, port), _open(config), threading.Event()
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    shared = listener.fileno()
    replicas = [
        Child(f"API process {number + 2}", (__name__, str(shared)), (shared,)) for number in range(processes - 1)
    ]
    supervisor = threading.Thread(target=supervise, args=(replicas + WORKER * worker, stopping), daemon=True)

    def on_ready() -> None:
        if with_demo:
            demo.create(catalog)
        supervisor.start()  # only now, so that the children find the kernels compiled
        logger.info("Ready at %s, with data in %s", address, config.data_dir)

    with closing(catalog.database):
        try:
            _server(catalog, config, on_ready).run([listener])
        finally:
            stopping.set()
            if supervisor.is_alive():
                supervisor.join()


def _replicate(descriptor: int) -> None:
    """One more API process on the same socket. It takes no connection until it has loaded everything."""
    catalog = _open(config := Config())
    server = _server(catalog, config, lambda: logger.info("Another API process is ready"))
    follow_supervisor(lambda: server.handle_exit(signal.SIGTERM, None))
    warm_up()
    for name in catalog.revisions():
        with suppress(WavekinError):
            catalog.current(name).warm()
    with closing(catalog.database), suppress(KeyboardInterrupt):
        server.run([socket.socket(fileno=descriptor)])


def work() -> None:
    _open(Config()).database.close()
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    supervise(WORKER, stopping)


if __name__ == "__main__":
    _replicate(int(sys.argv[1]))
