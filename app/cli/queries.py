"""The series of a file, to search for. The file is read as an import would read it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from app.cli.arguments import name_of
from app.cli.client import Client
from app.errors import Invalid, WavekinError
from app.formats.options import Reading

_SENT_BYTES = 4 << 20  # of a file that the server is asked to read
_KEPT_BYTES = 128 << 20  # of series that stay in memory between the check and the search
_QUERY_BYTES = 400  # that one takes beside its values
_TOO_LARGE = ("file_too_large", "series_too_long", "body_too_large")


class Query(NamedTuple):
    name: str | int  # its id in the file, or else its number from 0
    label: str | None
    values: np.ndarray[Any, Any]  # (channels, length)
    place: str  # how a message refers to it


class Queries(NamedTuple):
    series: Iterable[Query]
    total: int
    labelled: bool


def _read_by_server(client: Client, collection: str, file: Path, options: dict[str, Any]) -> list[Query]:
    """Empty if the file holds more than the server reads for a client."""
    params = {"filename": name_of(file), **options}
    try:
        reply = client.call("POST", "collections", collection, "parse", params=params, content=file.read_bytes())
    except WavekinError as error:
        if error.code in _TOO_LARGE:
            return []
        raise
    return [
        Query(one["id"] or number, one["label"], np.array(one["values"], float, ndmin=2), one["place"])
        for number, one in enumerate([] if reply["truncated"] else reply["series"])
    ]


def _read_here(collection: dict[str, Any], file: Path, options: dict[str, Any]) -> Iterator[Query]:
    from app.formats import registry
    from app.formats.source import Source, Target, split_name

    first = 0
    for batch in registry.read(Source(file, split_name(file.name), Reading(**options), Target.of(collection))):
        (points, offsets, channels, place), size = batch.values, batch.values.size
        if len(infinite := np.flatnonzero(np.isinf(points))):  # which JSON would turn into a missing value
            where = place(int(np.searchsorted(offsets, infinite[0], "right")) - 1)
            raise Invalid("value_too_large", f"{where} has a value that is infinite.")
        ids, labels = ([None] * size if texts is None else texts.to_pylist() for texts in (batch.ids, batch.labels))
        for at in range(size):
            values = points[offsets[at] : offsets[at + 1]].reshape(channels, -1)
            yield Query(ids[at] or first + at, labels[at], values, place(at))
        first += size


def read(client: Client, collection: dict[str, Any], file: Path, options: dict[str, Any]) -> Queries:
    """All of the file is read first, so that a fault shows before any search. A very large one is then read again.

    The server reads a small one, which takes less time than importing the readers does.
    """
    sent = _read_by_server(client, collection["name"], file, options) if file.stat().st_size <= _SENT_BYTES else []
    kept, total, labelled, size = list[Query](), 0, False, 0
    for query in sent or _read_here(collection, file, options):
        total, labelled, size = (
            total + 1,
            labelled or query.label is not None,
            size + query.values.nbytes + _QUERY_BYTES,
        )
        if size <= _KEPT_BYTES:
            kept.append(query)
        else:
            kept.clear()
    if not total:
        raise Invalid("empty_file", "The file holds no series.")
    return Queries(kept or _read_here(collection, file, options), total, labelled)
