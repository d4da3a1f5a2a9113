"""Series reduced to what a plot can show, so that drawing a long one does not mean fetching it."""

from typing import Annotated, Any, Self

import numpy as np
import orjson
from pydantic import Field, model_validator

from app import limits
from app.catalog import gathering
from app.catalog.collection import Collection
from app.catalog.filters import Filter
from app.catalog.recording import Recording
from app.catalog.settings import Strict, Text
from app.catalog.snapshot import Snapshot
from app.catalog.subsequences import Points
from app.errors import Invalid
from app.kernels import pool

_CHUNK = 1 << 20  # values at a time: a stretch that spans appends has to be copied
_PAGE_VALUES = 1 << 28  # that are read for a page, beyond its first series


class Outlining(Strict):
    ids: list[Text] | None = Field(None, max_length=limits.OUTLINES, description="Without ids, the reply is a page.")
    cursor: Annotated[str, Field(pattern=r"^[0-9]{0,18}$")] | None = Field(None, description="The last next_cursor.")
    limit: int = Field(100, ge=1, le=limits.OUTLINES, description="Of a page.")
    filter: Filter | None = None
    start: Points = 0
    stop: Points | None = None
    buckets: int = Field(200, ge=1, le=limits.BUCKETS, description="The most for a channel.")
    channels: int | None = Field(None, ge=1, description="How many, from the first. By default, all.")
    times: bool = Field(False, description="Whether to give the time at which each bucket starts.")

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if self.ids is not None and (self.cursor or self.filter):
            raise ValueError("give either ids, or a page's cursor and filter")
        if self.stop is not None and self.start > self.stop:
            raise ValueError("start is past stop")
        return self


def outline(recording: Recording, asked: Outlining) -> dict[str, Any]:
    """The least and the greatest value of each `step` points. They are NaN where all are missing."""
    start, stop = (
        min(at, recording.length) for at in (asked.start, recording.length if asked.stop is None else asked.stop)
    )
    step, channels = max(1, -(-(stop - start) // asked.buckets)), len(recording.pieces[0].values)
    firsts, chunk = np.arange(start, stop, step), _CHUNK // channels
    low, high = np.full((2, min(channels, asked.channels or channels), len(firsts)), np.nan)
    for at in range(start, stop, chunk):
        pool.check()
        values = recording.cut(at, min(at + chunk, stop)).values[: asked.channels]
        touched = slice((at - start) // step, -(-(at - start + values.shape[1]) // step))
        for extreme, out in ((np.fmin, low), (np.fmax, high)):
            found = extreme.reduceat(values, np.maximum(firsts[touched] - at, 0), axis=1)
            extreme(out[:, touched], found, out=out[:, touched])
    times = [recording.time_at(at) for at in firsts.tolist()] if asked.times and recording.pieces[0].clock else None
    return {"length": recording.length, "start": start, "step": step, "low": low, "high": high, "times": times}


def _check_cost(asked: Outlining, spans: list[int], channels: int) -> None:
    buckets = sum(min(span, asked.buckets) for span in spans)
    if sum(spans) * channels > limits.OUTLINED_VALUES:
        message = f"This would read {sum(spans) * channels} values, of at most {limits.OUTLINED_VALUES}."
        raise Invalid("too_much_work", f"{message} Ask for fewer series or channels, or set start and stop.")
    if buckets * channels > limits.OUTLINED_BUCKETS or (asked.times and buckets > limits.BUCKETS):
        message = f"A reply holds {limits.OUTLINED_BUCKETS} buckets over all channels, and {limits.BUCKETS} times."
        raise Invalid("too_much_work", f"{message} Ask for fewer series, channels or buckets.")


def _outlined(snapshot: Snapshot, row: int, asked: Outlining) -> dict[str, Any]:
    columns = snapshot.columns
    return {
        "id": columns.id_of(row),
        "label": columns.label_of(row),
        "metadata": orjson.Fragment(columns.metadata_of(row)),
        **outline(columns.recording(row, snapshot.channels), asked),
    }


def outlines(collection: Collection, asked: Outlining) -> dict[str, Any]:
    channels = min(collection.channels, asked.channels or collection.channels)
    if asked.ids is None:
        serials, lengths = gathering.page(collection, int(asked.cursor or 0), asked.limit + 1, asked.filter)
    else:
        serials, lengths = gathering.named(collection, asked.ids)
    spans = np.clip(lengths, asked.start, asked.stop) - asked.start
    fitting = min(asked.limit, int(np.searchsorted(np.cumsum(spans) * channels, _PAGE_VALUES)) + 1)
    count = fitting if asked.ids is None else len(serials)
    _check_cost(asked, spans[:count].tolist(), channels)
    series = gathering.shown(collection, serials[:count], _outlined, asked)
    return {"series": series, "next_cursor": str(serials[count]) if len(serials) > count else None}
