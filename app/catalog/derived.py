"""Data that workers derive from a collection: how each kind is stored, and how it is attached to a view.

Each covers the log up to some version, and refers to series by their serial numbers. Later rows are searched beside it.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from app import capacity
from app.catalog.sharing import WHOLE, Share
from app.catalog.table import Columns
from app.errors import Unavailable
from app.index.index import Index
from app.index.stored import arrays_of, index_of
from app.kernels.jit import Array
from app.kernels.memory import aligned_copy
from app.measures import dcs_search, space
from app.measures.corpus import Corpus
from app.measures.dcs_match import Rule
from app.measures.learned import Learned
from app.storage import arrow, jobs, log
from app.storage.blobs import Blobs, Damaged
from app.storage.database import Database
from app.storage.log import Artifact

INDEX, DICTIONARIES, CLASSIFIER = "index", "dictionaries", "classifier"

_OUTAGE_SECONDS, _DAMAGE_SECONDS = 5.0, 300.0  # until a blob that could not be read is tried again

Arrays = dict[str, Array]

logger = logging.getLogger("wavekin.storage")


def own_artifacts(artifacts: dict[str, Artifact], share: Share) -> dict[str, Artifact]:
    """A shard's are of kinds such as "index/3". The plain kinds then stand for the collection as a whole.

    Of those only the classifier has arrays, and it does for any shard, as the points that it lacks are worked out.
    """
    if share == WHOLE:
        return artifacts
    own = {kind: artifacts.get(f"{kind}/{share.shard}") for kind in (INDEX, DICTIONARIES, CLASSIFIER)}
    own[CLASSIFIER] = own[CLASSIFIER] or artifacts.get(CLASSIFIER)
    return {kind: artifact for kind, artifact in own.items() if artifact}


def index_arrays(columns: Columns, index: Index, summaries: Array) -> Arrays:
    """`summaries` are in the order of the index's positions. They spare a later build from embedding again."""
    return arrays_of(index) | {"serials": columns.serials[index.layout.codes.rows], "summaries": summaries}


def _attach_index(artifact: Artifact, stored: Arrays, columns: Columns, corpus: Corpus) -> Index:
    covered = int(np.searchsorted(columns.serials, artifact.tally.written))
    return index_of(stored, columns.rows_of(stored["serials"]), covered)


def dictionary_arrays(columns: Columns, corpus: Corpus, rule: Rule) -> Arrays:
    return {"serials": columns.serials, "bits": dcs_search.stored_dictionaries(corpus, rule)[: len(corpus)]}


def _attach_dictionaries(artifact: Artifact, stored: Arrays, columns: Columns, corpus: Corpus) -> Rule:
    rule = Rule(**artifact.info["rule"])
    derive = dcs_search.dictionary_builder(corpus.shape, rule)
    corpus.pin(DICTIONARIES, rule, derive, columns.rows_of(stored["serials"]), stored["bits"])
    return rule


def classifier_arrays(columns: Columns, corpus: Corpus, learned: Learned | None) -> Arrays:
    if learned is None:
        return {"serials": columns.serials[:0]}
    return learned.fitted.arrays() | {"serials": columns.serials, "points": learned.points(corpus)[: len(corpus)]}


def _attach_classifier(artifact: Artifact, stored: Arrays, columns: Columns, corpus: Corpus) -> Learned | None:
    if "points" not in stored:
        return None
    learned = Learned.of(space.space_of(lambda name: aligned_copy(stored[name])))
    learned.pin(corpus, columns.rows_of(stored["serials"]), stored["points"])
    return learned


_ATTACH: dict[str, Callable[[Artifact, Arrays, Columns, Corpus], Any]] = {
    INDEX: _attach_index,
    DICTIONARIES: _attach_dictionaries,
    CLASSIFIER: _attach_classifier,
}


def stored_arrays(blobs: Blobs, artifact: Artifact) -> Arrays:
    return arrow.arrays_of_table(arrow.read(blobs.read(artifact.blob)))


def _queue_rebuild(database: Database, kind: str, artifact: Artifact) -> None:
    """The artifact stays until it is replaced, since its record has the options and the tuning."""
    with database.writing() as tx:
        if record := log.holder_of(tx, artifact.blob):
            job = "tune" if kind == CLASSIFIER else kind
            if not any(active.kind == job for active in jobs.active(tx, record.name)):
                jobs.enqueue(tx, job, record.name, record.id, {"version": record.version}, 0)


class Derived:
    """An artifact, which is loaded when it is first needed. While it cannot be, it is None, and searches do without."""

    def __init__(self, blobs: Blobs, kind: str, artifact: Artifact, replaces: "Derived | None") -> None:
        self.artifact = artifact
        self.loaded = False
        self._blobs, self._kind, self._lock = blobs, kind, threading.Lock()
        self._value: Any = None
        self._absent_until = 0.0
        # What a job merely brought up to date is loaded in the background, while the older one goes on serving.
        self._stand_in: Derived | None = None
        if replaces and artifact.info.get("folded"):
            self._stand_in = replaces if replaces.loaded else replaces._stand_in

    @property
    def at_hand(self) -> bool:
        return self.loaded or self._stand_in is not None

    def _stored(self) -> Arrays | None:
        if time.monotonic() < self._absent_until:
            return None
        try:
            return stored_arrays(self._blobs, self.artifact)
        except Unavailable as error:
            logger.warning("Searches do without the %s for now (%s)", self._kind, error.code)
            self._absent_until = time.monotonic() + _OUTAGE_SECONDS
            if isinstance(error, Damaged):
                with suppress(Unavailable):
                    _queue_rebuild(self._blobs.database, self._kind, self.artifact)
                    self._absent_until = time.monotonic() + _DAMAGE_SECONDS
            return None

    def load(self, columns: Columns, corpus: Corpus) -> Any:
        with self._lock:
            if not self.loaded and (stored := self._stored()) is not None:
                self._value = _ATTACH[self._kind](self.artifact, stored, columns, corpus)
                self.loaded, self._stand_in = True, None
                capacity.hand_back()
        return self._value

    def get(self, columns: Columns, corpus: Corpus) -> Any:
        if self.loaded:
            return self._value
        stand_in = self._stand_in
        return stand_in._value if stand_in else self.load(columns, corpus)
