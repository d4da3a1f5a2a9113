"""Makes a process ready, and then keeps its views current between requests, so that requests seldom have to.

While memory is short it loads nothing, and idle collections leave. Only a request brings one back.
"""

import gc
import logging
import threading
from collections.abc import Callable, Sequence
from itertools import islice

from app import capacity
from app.catalog.catalog import Catalog
from app.errors import WavekinError

_SECONDS = 0.5
_IDLE_SECONDS = 2.0
LOAD_ABOVE, _EVICT_BELOW = 0.25, 0.1  # shares of memory that are spare

logger = logging.getLogger("wavekin.api")


class Keeper:
    def __init__(self, catalog: Catalog, chores: Sequence[Callable[[], object]]) -> None:
        self.ready = threading.Event()
        self.evictions = 0
        self._catalog, self._chores = catalog, chores
        self._stopping = threading.Event()
        self._warmed: dict[str, tuple[str, int]] = {}  # by name: the id and revision that were last seen
        self._left_out: set[str] = set()  # of memory, until a request brings them back

    def _make_room(self) -> None:
        """To hand memory back takes longer than to fill it, so more and more collections leave at a time."""
        at_once, idle = 1, iter(lambda: self._catalog.evict_one(_IDLE_SECONDS), None)
        while capacity.is_short(_EVICT_BELOW) and (names := list(islice(idle, at_once))):
            self._left_out.update(names)
            self.evictions, at_once = self.evictions + len(names), 2 * at_once
            logger.info("Memory is short, so idle collections have left it: %s", ", ".join(names))
            gc.collect()
            capacity.hand_back()

    def _refresh(self) -> None:
        """Load the collections that have changed since the last round, as far as memory allows."""
        revisions = self._catalog.revisions()
        self._catalog.forget_all(but=revisions)
        for name, revision in revisions.items():
            if self._stopping.is_set():
                return
            if self._warmed.get(name) == revision and name not in self._left_out:
                continue
            if name not in self._catalog.held() and (name in self._left_out or capacity.is_short(LOAD_ABOVE)):
                self._left_out.add(name)
                continue
            self._left_out.discard(name)
            try:
                self._catalog.warm(name)
            except WavekinError as error:  # one damaged collection must not keep the others out
                logger.warning("%s: %s", name, error.message)
            except Exception:
                logger.exception("Loading %s failed", name)
        self._warmed = revisions
        self._left_out.intersection_update(revisions)

    def _repeat(self, chore: Callable[[], object]) -> None:
        while not self._stopping.is_set():
            try:
                chore()
            except WavekinError as error:
                logger.warning("%s", error.message)
            except Exception:
                logger.exception("Keeping the process current failed")
            self._stopping.wait(_SECONDS)

    def start(self, prepare: Callable[[], None], watch: Callable[[], None], on_ready: Callable[[], None]) -> None:
        """One thread runs `prepare`, and then the chores and the loading, again and again.

        Another makes room and calls `watch`, neither of which may wait for the database or for a load.
        """

        def keep() -> None:
            for chore in self._chores:
                chore()
            self._refresh()
            if not self.ready.is_set() and not self._stopping.is_set():
                on_ready()
                self.ready.set()

        def prepare_and_keep() -> None:
            prepare()
            self._repeat(keep)

        def tidy() -> None:
            self._make_room()
            watch()

        self._threads = [
            threading.Thread(target=prepare_and_keep, name="keeper", daemon=True),
            threading.Thread(target=self._repeat, args=(tidy,), name="memory", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self.ready.is_set():
            for thread in self._threads:
                thread.join(5)
