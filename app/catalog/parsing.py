"""A small file's series as JSON, for clients that cannot read files themselves. Nothing is stored."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from app import limits
from app.catalog.settings import Settings
from app.catalog.validation import check_values
from app.errors import Invalid
from app.formats import registry
from app.formats.options import Reading
from app.formats.source import Source, Target, split_name


class Parsing(Reading):
    filename: str = Field(min_length=1, max_length=limits.TEXT, description="Its ending gives the format.")


def parse(settings: Settings, file: Path, options: Parsing) -> dict[str, Any]:
    """As many series as a batch of queries can hold, with their channels in the collection's order."""
    target = Target.of(settings.model_dump())
    source = Source(file, split_name(options.filename), options, target, most_bytes=limits.PARSED_UNPACKED)
    series: list[dict[str, Any]] = []
    room = limits.PARSED_VALUES
    for batch in registry.read(source):
        points, offsets, channels, name = batch.values
        check_values(Settings(lengths="any"), batch.values)  # JSON would turn an infinite value into a missing one
        for at in range(batch.values.size):
            values = points[offsets[at] : offsets[at + 1]]
            if values.size > room and not series:
                raise Invalid("series_too_long", f"{name(at)} has over {room} values. Import the file instead.")
            if (room := room - values.size) < 0 or len(series) == limits.BATCH:
                return {"series": series, "truncated": True}
            own, label = (None if texts is None else texts[at].as_py() for texts in (batch.ids, batch.labels))
            values = values.astype(np.float64).reshape(channels, -1)
            series.append(
                {"id": own, "label": label, "place": name(at), "values": values[0] if channels == 1 else values}
            )
    if not series:
        raise Invalid("empty_file", "The file holds no series.")
    return {"series": series, "truncated": False}
