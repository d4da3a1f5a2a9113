"""Makes a process ready, and then keeps its views current between requests, so that requests seldom have to."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from app.catalog.catalog import Catalog
from app.catalog.warmup import warm_up
from app.errors import NotFound, Unavailable

_SECONDS = 0.5

logger = logging.getLogger("wavekin.api")


class Keeper:
    def __init__(self, catalog: Catalog, on_ready: Callable[[], None]) -> None:
        self.ready = threading.Event()
        self._catalog, self._on_ready = catalog, on_ready
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="keeper", daemon=True)
        self._warmed: dict[str, tuple[str, int]] = {}
        self._thread.start()

    def _refresh(self) -> None:
        revisions = self._catalog.revisions()
        self._catalog.forget_all(but=revisions)
        for name, revision in revisions.items():
            if self._warmed.get(name) != revision:
                try:
                    with suppress(NotFound):
                        self._catalog.current(name).warm()
                except Unavailable as error:  # one damaged collection must not keep the others out
                    logger.warning("%s: %s", name, error.message)
                except Exception:
                    logger.exception("Loading %s failed", name)
        self._warmed = revisions

    def _run(self) -> None:
        logger.info("Loading the kernels. The first start compiles them, which takes under a minute.")
        warm_up()
        while not self._stopping.is_set():
            try:
                self._refresh()
                if not self.ready.is_set():
                    self._on_ready()
                    self.ready.set()
            except Unavailable as error:
                logger.warning("%s", error.message)
            except Exception:
                logger.exception("Refreshing the collections failed")
            self._stopping.wait(_SECONDS)

    def stop(self) -> None:
        self._stopping.set()
        if self.ready.is_set():
            self._thread.join()
