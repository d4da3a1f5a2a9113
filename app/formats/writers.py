"""Series to files. A writer yields the file piece by piece, as it is given batches."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.errors import Invalid, quoted
from app.formats import cells, marks, times
from app.formats.batch import Batch, offsets_of
from app.formats.columnar import SETTINGS_KEY
from app.formats.roles import LONG_EXPORT, WIDE_EXPORT
from app.formats.times import Pace, Stamps
from app.kernels.jit import Array

_SHEET_COLUMNS = 16_384
_TEXT_POINTS = 1 << 19  # that are spelled at a time


class Contents(NamedTuple):
    """What a file's header has to say before the first series is seen."""

    name: str
    settings: dict[str, Any]
    length: int | None  # if all the series have it
    labels: list[str]
    single: bool  # whether all values are float32
    timed: bool
    stamps: pa.DataType  # a type that holds every timestamp as it was sent
    ascii: bool  # whether all text is

    @property
    def channels(self) -> int:
        return self.settings["channels"] or 1


def _paces(batch: Batch) -> list[pa.Array]:
    """The start and the interval of each series, as text."""
    paces = [None] * batch.values.size if batch.times is None else batch.times.field("pace").to_pylist()
    parsed = [pace and Pace(*orjson.loads(pace)) for pace in paces]
    return [cells.strings([pace and str(pace[at]) for pace in parsed]) for at in range(2)]


def _stamps(batch: Batch, kind: pa.DataType) -> pa.Array:
    """A list for each series, which is empty if it has no timestamps."""
    if batch.times is None:
        return pa.array([[]] * batch.values.size, pa.large_list(kind))
    ticks = batch.times.field("ticks")
    offsets, flat = offsets_of(pc.list_value_length(ticks).to_numpy()), ticks.flatten()
    if kind == pa.large_string():
        clocks = (times.clock_at(batch.times, at) for at in range(batch.values.size))
        flat = pa.concat_arrays([cells.strings([]), *(one.spelled() for one in clocks if isinstance(one, Stamps))])
    elif kind != flat.type:
        flat = pa.array(flat.to_numpy().astype(np.int64), kind)
    return pa.LargeListArray.from_arrays(offsets, flat)


def _channel_offsets(batch: Batch) -> Array:
    return offsets_of(np.repeat(batch.values.lengths(), batch.values.channels))


def parquet(contents: Contents, batches: Iterable[Batch]) -> Iterator[bytes]:
    number = pa.float32() if contents.single else pa.float64()
    nested = pa.large_list(number) if contents.channels > 1 else number
    columns = dict.fromkeys(WIDE_EXPORT, pa.large_string()) | {"values": pa.large_list(nested)}
    if contents.timed:
        columns |= {
            "timestamps": pa.large_list(contents.stamps),
            "start": pa.large_string(),
            "interval": pa.large_string(),
        }
    schema, sink = pa.schema(columns, {SETTINGS_KEY: orjson.dumps(contents.settings)}), io.BytesIO()

    def written() -> bytes:
        data = sink.getvalue()
        sink.seek(sink.truncate(0))
        return data

    # Arrow counts the bytes that it has written itself, so the sink can be emptied under it.
    with pq.ParquetWriter(
        sink, schema, use_dictionary=["label", "metadata", "interval"], write_statistics=False
    ) as writer:
        for batch in batches:
            values = pa.LargeListArray.from_arrays(_channel_offsets(batch), pa.array(batch.values.points, number))
            if contents.channels > 1:
                values = pa.LargeListArray.from_arrays(np.arange(batch.values.size + 1) * contents.channels, values)
            clocks = [_stamps(batch, contents.stamps), *_paces(batch)] if contents.timed else []
            writer.write_batch(
                pa.record_batch([batch.ids, batch.labels, batch.metadata, values, *clocks], schema=schema)
            )
            yield written()
    yield written()


def _spelled(points: Array, missing: str) -> pa.Array:
    """The shortest digits that give back the same float64."""
    return pa.array(points.astype(np.float64), from_pandas=True).cast(pa.large_string()).fill_null(missing)


def _in_lists(texts: pa.Array, offsets: Array, between: str) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, texts), pa.scalar(between, pa.large_string()))


def _as_bytes(texts: pa.Array, between: str) -> bytes:
    return _in_lists(texts, np.array([0, len(texts)]), between)[0].as_buffer().to_pybytes()  # type: ignore[no-any-return]


def _lines(*columns: pa.Array, between: str = ",") -> bytes:
    return _as_bytes(cells.joined(*columns, between=between), "\n") + b"\n"


def _csv_texts(texts: pa.Array) -> pa.Array:
    texts = marks.marked(texts).fill_null("")
    enclosed = cells.joined('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(cells.matching(texts, r'[",;\t\r\n]'), enclosed, texts)


def _long_lines(batch: Batch) -> Iterator[bytes]:
    """Metadata, start and interval are only in a series' first row."""
    values, stamps = batch.values, _stamps(batch, pa.large_string())
    ids, labels, metadata = map(_csv_texts, (batch.ids, batch.labels, batch.metadata))
    ends, lengths, counts = values.offsets // values.channels, values.lengths(), stamps.offsets.to_numpy()
    once = [metadata, *_paces(batch)]
    for first in range(0, ends[-1], step := max(1, _TEXT_POINTS // (values.channels + len(LONG_EXPORT)))):
        places = np.arange(first, min(first + step, ends[-1]))
        series = np.searchsorted(ends, places, "right") - 1
        steps, unstamped = places - ends[series], counts[series] == counts[series + 1]
        starts = values.offsets[series] + steps
        yield _lines(
            ids.take(series),
            labels.take(series),
            *(column.take(pa.array(series, mask=steps > 0)).fill_null("") for column in once),
            pa.array(steps).cast(pa.large_string()),
            stamps.values.take(pa.array(counts[series] + steps, mask=unstamped)).fill_null(""),
            *(_spelled(values.points[starts + at * lengths[series]], "") for at in range(values.channels)),
        )


def csv(contents: Contents, batches: Iterable[Batch]) -> Iterator[bytes]:
    """A series a row where a spreadsheet can hold that and nothing is lost by it, and else a point a row."""
    settings, length = contents.settings, contents.length or _SHEET_COLUMNS
    plain = settings["missing"] == "reject" and settings["lengths"] != "any" and not contents.timed
    wide = (
        plain
        and contents.channels == 1
        and not settings["channel_names"]
        and length + len(WIDE_EXPORT) <= _SHEET_COLUMNS
    )
    unnamed = [f"channel_{at}" for at in range(contents.channels)] if contents.channels > 1 else ["value"]
    names = (
        [*WIDE_EXPORT, *(f"t{at}" for at in range(length))]
        if wide
        else LONG_EXPORT + (settings["channel_names"] or unnamed)
    )
    mark = b"" if contents.ascii else "\ufeff".encode()  # without which Excel takes UTF-8 for the local code page
    yield mark + _as_bytes(_csv_texts(cells.strings(names)), ",") + b"\n"
    for batch in batches:
        if wide:
            values = _in_lists(_spelled(batch.values.points, ""), batch.values.offsets, ",")
            yield _lines(*map(_csv_texts, (batch.ids, batch.labels, batch.metadata)), values)
        else:
            yield from _long_lines(batch)


def _ts_lines(batch: Batch, labelled: bool) -> Iterator[bytes]:
    assert batch.labels is not None
    values, labels = batch.values, [batch.labels.fill_null("?")] if labelled else []
    if values.size > 1:
        channels = _in_lists(_spelled(values.points, "?"), _channel_offsets(batch), ",")
        yield _lines(_in_lists(channels, np.arange(values.size + 1) * values.channels, ":"), *labels, between=":")
        return
    for at, channel in enumerate(values.points.reshape(values.channels, -1)):  # of what may be a long recording
        for first in range(0, len(channel), _TEXT_POINTS):
            lead = b"," if first else b":" if at else b""
            yield lead + _as_bytes(_spelled(channel[first : first + _TEXT_POINTS], "?"), ",")
    yield b":" + _lines(*labels) if labels else b"\n"


def ts(contents: Contents, batches: Iterable[Batch]) -> Iterator[bytes]:
    """It refuses before it yields, so that the refusal can still be the reply."""
    if unfit := [label for label in contents.labels if re.search(r"[\s:]|^\?$", label)]:
        message = f"A .ts file cannot hold the label {quoted(unfit[0])}, as it has a space or a colon, or is '?'."
        raise Invalid("bad_export", f"{message} Export as csv or parquet.")
    tags = {
        "problemName": contents.name,
        "timeStamps": False,
        "missing": contents.settings["missing"] == "interpolate" or contents.settings["lengths"] == "any",
        "univariate": contents.channels == 1,
        "dimensions": contents.channels if contents.channels > 1 else None,
        "equalLength": contents.length is not None,
        "seriesLength": contents.length,
        "classLabel": " ".join(["true", *contents.labels]) if contents.labels else False,
    }
    header = [
        f"@{tag} {str(value).lower() if isinstance(value, bool) else value}"
        for tag, value in tags.items()
        if value is not None
    ]
    lines = (piece for batch in batches for piece in _ts_lines(batch, bool(contents.labels)))
    return chain(["\n".join([*header, "@data", ""]).encode()], lines)


class Writer(NamedTuple):
    write: Callable[[Contents, Iterable[Batch]], Iterator[bytes]]
    media_type: str


WRITERS = {
    "parquet": Writer(parquet, "application/vnd.apache.parquet"),
    "csv": Writer(csv, "text/csv; charset=utf-8"),
    "ts": Writer(ts, "text/plain; charset=utf-8"),
}
