"""The processes that make up the service."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from threadpoolctl import threadpool_limits

from app import capacity, logs
from app.api.board import Seat
from app.api.guard import is_loopback
from app.api.server import Server
from app.catalog import demo
from app.catalog.catalog import Catalog
from app.catalog.warmup import warm_up
from app.cli import exits
from app.cluster import open_catalog
from app.config import Config
from app.errors import Forbidden, Invalid
from app.storage import keys
from workers.supervisor import WORKER, Child, follow_supervisor, supervise

logger = logging.getLogger("wavekin")


def _open(config: Config, opener: Callable[[Config], Catalog] = open_catalog) -> Catalog:
    """Start the log, open the store and migrate it."""
    logs.start(config)
    try:
        catalog = opener(config)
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


def _check_exposure(host: str, config: Config) -> None:
    if not config.api_key and not is_loopback(host):
        with closing(_open(config).database) as database, database.reading() as tx:
            if not keys.revision(tx):
                raise Forbidden("key_needed", f"Serving on {host} would let anyone in. Set WAVEKIN_API_KEY first.")


def _prepare() -> None:
    logger.info("Loading the kernels. The first start compiles them, which takes about a minute.")
    try:
        warm_up()
    except Exception:
        logger.exception("The kernels cannot be loaded, so the server stops")
        os._exit(1)  # from this thread; or it would be "starting" for ever
    gc.freeze()  # numba leaves a million objects, which each full collection would walk


def _end_if_loading(server: Server, status: int) -> None:
    """An ordinary exit frees LLVM's state under the thread that is compiling, which then crashes the process."""
    if not server.application.keeper.ready.is_set():
        os._exit(status)


@contextmanager
def _server(catalog: Catalog, config: Config, seat: Seat, on_ready: Callable[[], None]) -> Iterator[Server]:
    capacity.use_one_heap()
    threadpool_limits(1, "blas")  # requests already have a thread each
    server = Server(catalog, config, seat)
    exits.stop_ticking()  # a signal wakes the event loop by itself
    signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises the signal again once it has shut down
    try:
        server.application.start(_prepare, on_ready)
        yield server
    except KeyboardInterrupt:
        _end_if_loading(server, 128 + signal.SIGINT)
        raise
    _end_if_loading(server, 0)


def serve(host: str, port: int, processes: int, *, worker: bool, with_demo: bool) -> None:
    """Run the first API process, which supervises the other ones and the worker."""
    _check_exposure(host, config := Config())
    listener, catalog, stopping = _listen(host, port), _open(config), threading.Event()
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    with closing(catalog.database), tempfile.TemporaryFile(dir=config.data_dir) as board:
        shared = listener.fileno(), board.fileno()
        replicas = [
            Child(f"API process {number + 1}", (__name__, *map(str, (*shared, processes, number))), shared)
            for number in range(1, processes)
        ]
        supervisor = threading.Thread(target=supervise, args=(replicas + WORKER * worker, stopping), daemon=True)

        def on_ready() -> None:
            if with_demo:
                demo.create(catalog)
            supervisor.start()  # only now, so that the children find the kernels compiled
            logger.info("Ready at %s, with data in %s", address, config.data_dir)

        try:
            with _server(catalog, config, Seat(0, processes, board.fileno() if replicas else -1), on_ready) as server:
                server.run([listener])
        finally:
            stopping.set()
            if supervisor.is_alive():
                supervisor.join()


def _replicate(listener: int, board: int, processes: int, number: int) -> None:
    """One more API process on the same socket. It takes no connection until it is ready."""
    catalog, seat = _open(config := Config()), Seat(number, processes, board)
    with _server(catalog, config, seat, lambda: logger.info("Another API process is ready")) as server:
        follow_supervisor(lambda: server.handle_exit(signal.SIGTERM, None))
        while not server.application.keeper.ready.wait(0.1):
            if server.should_exit:
                return
        with closing(catalog.database), suppress(KeyboardInterrupt):
            server.run([socket.socket(fileno=listener)])


def work() -> None:
    """Run a worker's processes alone."""
    _open(Config(), Catalog).database.close()  # only to migrate, which needs no cluster
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # setting the event could deadlock on its own lock
    supervise(WORKER, threading.Event())


if __name__ == "__main__":
    _replicate(*map(int, sys.argv[1:]))
