"""Patterns inside stored series, at one revision."""

import heapq
import math
import time
from typing import Annotated, Any, Literal

import numpy as np
import orjson
import pyarrow.compute as pc
from pydantic import Field

from app import limits
from app.catalog import parts
from app.catalog.choice import with_params
from app.catalog.collection import Collection
from app.catalog.filters import Filter
from app.catalog.settings import Settings, Strict, Text
from app.catalog.snapshot import Snapshot
from app.catalog.table import Columns
from app.catalog.validation import check_values
from app.errors import Invalid, counted, quoted
from app.formats.batch import Values
from app.formats.times import NUMBER, Stamps
from app.kernels.jit import Array
from app.kernels.rows import Shape, places_of, shape_of
from app.measures.elastic import Dtw, Euclidean
from app.measures.subsequences.pattern import pattern_of
from app.measures.subsequences.search import search
from app.measures.subsequences.source import OFFSET_BITS, Source, find_longest_steps

Points = Annotated[int, Field(ge=0, le=limits.RECORDING)]


class SubsequenceSearch(Strict):
    id: Text | None = Field(None, description="In place of values: a stored series, which is left out of the answer.")
    start: Points | None = Field(
        None, description="With id: the query is its points from here, and the rest of it is searched."
    )
    stop: Points | None = Field(None, description="With id: the query ends before this point.")
    k: int = Field(10, ge=1, le=limits.K)
    measure: Literal["euclidean", "dtw"] = "euclidean"
    params: dict[str, Any] | None = Field(None, description="For dtw, radius. By default, 5% of the query's length.")
    filter: Filter | None = None
    max_distance: float | None = Field(None, ge=0, description="Inclusive.")
    exclusion: Points | None = Field(
        None, description="The least step between offsets in one series. By default, the query's length."
    )
    normalize: Literal["zscore", "none"] | None = Field(
        None, description="Of each window. By default, the collection's."
    )
    channels: list[Any] | None = Field(
        None, min_length=1, max_length=limits.CHANNELS, description="The query's channels, by name or by index from 0."
    )
    max_gap: float | None = Field(
        None,
        gt=0,
        description="The longest step in time inside a match; seconds for dates. By default, 1.5 median steps.",
    )


def _channels(settings: Settings, asked: list[Any] | None, count: int) -> list[int]:
    names = settings.channel_names or []
    chosen = [names.index(one) if one in names else one for one in asked or range(count)]
    for place, one in enumerate(chosen):
        if type(one) is not int or not 0 <= one < count or one in chosen[:place]:
            known = f"0 to {count - 1}" + (f", or {quoted(names)}" if names else "")
            raise Invalid("bad_channels", f"channels[{place}] is unknown or repeated. The channels are {known}.")
    return chosen


def _given(query: Values, channels: list[int]) -> Array:
    if query.channels != len(channels):
        message = f"The query has {counted(query.channels, 'channel')}, and the search {len(channels)}."
        raise Invalid("channels_mismatch", f"{message} Name its own in channels.")
    return query.points.reshape(query.channels, -1)


def _check_size(size: int) -> None:
    if size > limits.LENGTH:
        message = f"The query has {size} values over all its channels, and the limit is {limits.LENGTH}. Shorten it."
        raise Invalid("series_too_long", message)


def _stored(snapshot: Snapshot, series_id: str, asked: SubsequenceSearch, channels: list[int]) -> Array:
    stored = snapshot.columns.recording(snapshot.row_of(series_id), snapshot.channels)
    start, stop = asked.start or 0, stored.length if asked.stop is None else asked.stop
    if not start < stop <= stored.length:
        raise Invalid(
            "bad_slice",
            f"start and stop must mark some of the {counted(stored.length, 'point')} of {quoted(asked.id)}.",
        )
    _check_size((stop - start) * len(channels))
    return stored.cut(start, stop).values[channels]


def _check_query(values: Array) -> None:
    _check_size(values.size)
    if np.isnan(values).any():
        raise Invalid("missing_value", "The query has a missing value. Fill it in, or take a stretch without one.")
    check_values(Settings(), Values(values.ravel(), np.array([0, values.size]), len(values), lambda _: "The query"))


def source_of(columns: Columns, rows: Array, channels: int, max_gap: float | None) -> Source:
    grown, (kinds, ticks) = np.flatnonzero(columns.grown(rows)), columns.ticks_of(rows)
    counts = np.ones(len(rows), np.int64)
    counts[grown] += np.array([len(columns.appended[row]) for row in rows[grown]], np.int64)
    firsts, pieces = np.concatenate([[0], np.cumsum(counts)]), np.zeros((counts.sum(), 4), np.int64)
    pieces[firsts[:-1], :2], pieces[firsts[:-1], 2] = columns.places[rows], ticks
    for index in grown:
        start = abs(columns.places[rows[index], 1])
        for entry, piece in zip(pieces[firsts[index] + 1 :], columns.appended[rows[index]], strict=False):
            entry[:2] = places_of(piece.values, np.array([0, piece.values.size]), channels)
            entry[2:] = piece.clock.ticks.ctypes.data if isinstance(piece.clock, Stamps) else 0, start
            start += piece.length
    source, stamped = Source(pieces, firsts, columns.lengths(rows), np.full(len(rows), np.inf)), np.flatnonzero(kinds)
    if max_gap is None:
        find_longest_steps(source, stamped)
    else:
        source.longest_steps[stamped] = np.where(kinds[stamped] == NUMBER, max_gap, max_gap * 1e6)
    return source


def _matches(
    snapshot: Snapshot, asked: SubsequenceSearch, values: Array, channels: list[int], shape: Shape, radius: int
) -> tuple[list[dict[str, Any]], int]:
    """With how many windows were examined."""
    columns, length, rows = snapshot.columns, shape.length, np.flatnonzero(snapshot.matching(asked.filter))
    own = -1 if asked.id is None else columns.find(parts.strings([asked.id]))[0]
    exclusion, left_out = max(1, length if asked.exclusion is None else asked.exclusion), (0, 0)
    if len(searched := np.flatnonzero(rows == own)):
        position = (int(searched[0]) << OFFSET_BITS) + (asked.start or 0)
        left_out = position - exclusion + 1, position + exclusion
    matches = search(
        source_of(columns, rows, snapshot.channels, asked.max_gap),
        pattern_of(values, np.array(channels), radius, left_out, zscore=shape.zscore),
        asked.k,
        exclusion,
        math.inf if asked.max_distance is None else asked.max_distance,
        lambda series: series[pc.sort_indices(columns.ids_of(rows[series])).to_numpy()],
    )
    found = zip(rows[matches.series].tolist(), matches.offsets.tolist(), matches.distances.tolist(), strict=True)
    return [_match(snapshot, *match) for match in found], matches.examined


def answer(collection: Collection, asked: SubsequenceSearch, query: Values | None) -> dict[str, Any]:
    """Without a query, it is the stored series that `asked` names."""
    started, settings, own = time.perf_counter(), collection.settings, asked.id or ""
    # Until a series is stored, the collection is taken to have whatever channels the request needs.
    assumed = limits.CHANNELS if asked.channels or not query else query.channels
    channels = _channels(settings, asked.channels, settings.channels or assumed)
    _check_query(values := _given(query, channels) if query else collection.owner(own, _stored, own, asked, channels))

    kind = Dtw if asked.measure == Dtw.name else Euclidean
    shape = shape_of(len(channels), values.shape[1], zscore=(asked.normalize or settings.normalize) == "zscore")
    measure = with_params(kind, shape, asked.params or {})
    shares = collection.each(_matches, asked, values, channels, shape, measure.recurrence(shape).radius)
    # A match excludes others only in its own series, so no shard's depend on another's.
    found = (match for matches, _ in shares for match in matches)
    shown = heapq.nsmallest(asked.k, found, key=lambda match: (match["distance"], match["id"], match["offset"]))
    took = round((time.perf_counter() - started) * 1e3, 4)
    stats = {"exact": True, "examined": sum(examined for _, examined in shares), "summary": None, "took_ms": took}
    return {"matches": shown, "measure": measure.name, "params": vars(measure), "stats": stats}


def _match(snapshot: Snapshot, row: int, offset: int, distance: float) -> dict[str, Any]:
    columns = snapshot.columns
    when = columns.recording(row, snapshot.channels).time_at(offset) if columns.timed else None
    return {
        "id": columns.id_of(row),
        "offset": offset,
        **({} if when is None else {"time": when}),
        "distance": distance,
        "label": columns.label_of(row),
        "metadata": orjson.Fragment(columns.metadata_of(row)),
    }


def warm_up(columns: Columns) -> None:
    """Call every kernel, on the first row of a table with one channel."""
    source = source_of(columns, np.zeros(1, np.int64), 1, None)
    pattern = pattern_of(np.ones((1, 1)), np.array([0]), 0, (0, 0), zscore=True)
    for spectral in (False, True):
        search(source, pattern, 1, 1, math.inf, np.sort, spectral=spectral)
