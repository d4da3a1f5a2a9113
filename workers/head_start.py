"""Reading a CSV while it is uploaded, before its job exists. Nothing is stored, so the work can be dropped at will.

It serves tables with a point a row, which are held in memory to their end anyway.
"""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from app.catalog.catalog import Catalog
from app.catalog.fitting import asked_settings
from app.catalog.requests import Announcement
from app.formats import registry
from app.formats.batch import Batch
from app.formats.source import Arriving, Source, Target, split_name
from app.storage import log
from app.storage.jobs import Job
from app.storage.relay import Receiver

logger = logging.getLogger("wavekin.worker")


class HeadStart(NamedTuple):
    source: Source
    batches: Iterator[Batch]


def _read(catalog: Catalog, line: Receiver, next_due: Callable[[], Job | None]) -> dict[str, HeadStart]:
    announced = Announcement.model_validate_json(line.header())
    line.is_unwanted = lambda: (job := next_due()) is not None and job.params.get("token") != announced.token
    with catalog.database.reading() as tx:
        record, request = log.find(tx, announced.collection), announced.request
    source = Arriving(
        Path(os.devnull),
        split_name(request.filename),
        request,
        Target.of(record.settings if record else asked_settings(request)),
        single=bool(request.id),
        expected=announced.size,
        pieces=line.pieces(announced.size),
    )
    batches = registry.read(source)
    if not source.is_read:
        return {}
    line.await_end()  # by when the job is queued, if it ever is
    return {announced.token: HeadStart(source, batches)}


def take(catalog: Catalog, line: Receiver, next_due: Callable[[], Job | None]) -> dict[str, HeadStart]:
    """By its job's token. Empty if another job falls due or anything goes wrong: its own then reads the stored file."""
    try:
        return _read(catalog, line, next_due)
    except Exception as error:
        logger.debug("An upload was not read to its end as it came: %s", type(error).__name__)
        return {}
