"""A file's series as the bodies of batch searches."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from app import limits
from app.errors import Invalid
from app.formats import registry
from app.formats.batch import offsets_of, spans
from app.formats.options import Reading
from app.formats.source import Source, Target, split_name

_POINTS = 1 << 20  # in a request
_QUERIES = 1000


def queries_of(
    file: Path, options: dict[str, Any], collection: dict[str, Any], k: int
) -> Iterator[tuple[list[Any], list[Any]]]:
    """The ids of some series, or else their numbers from 0, and their values."""
    try:
        source = Source(file, split_name(file.name), Reading(**options), Target.of(collection))
    except ValidationError as error:
        fault = error.errors()[0]
        raise Invalid("invalid_request", f"--{str(fault['loc'][0]).replace('_', '-')}: {fault['msg']}.") from None
    count, least = 0, _POINTS // max(1, min(_QUERIES, limits.RESULTS // k))
    for batch in registry.read(source):
        points, offsets, channels, name = batch.values
        if len(infinite := np.flatnonzero(np.isinf(points))):  # which JSON would turn into a missing value
            where = name(int(np.searchsorted(offsets, infinite[0], "right")) - 1)
            raise Invalid("value_too_large", f"{where} has a value that is infinite.")
        ids = [None] * batch.values.size if batch.ids is None else batch.ids.to_pylist()
        names = [count + at if own is None else own for at, own in enumerate(ids)]
        count += batch.values.size
        for span in spans(offsets_of(np.maximum(np.diff(offsets), least)), _POINTS):
            series = (points[offsets[at] : offsets[at + 1]] for at in range(span.start, span.stop))
            yield names[span], [one.astype(np.float64).reshape(channels, -1) for one in series]
    if not count:
        raise Invalid("empty_file", "The file holds no series.")
