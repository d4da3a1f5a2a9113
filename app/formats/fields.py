"""Ids, labels, metadata and times of series, from the columns that hold them."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, quoted
from app.formats import cells, times
from app.formats.batch import Namer
from app.formats.times import Clock, Pace, Time
from app.kernels.jit import Array

_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$"


def texts_of(column: pa.Array) -> pa.Array:
    """Null where a cell is empty."""
    if pa.types.is_dictionary(column.type):
        return texts_of(column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_timestamp(column.type):
        naive = column.cast(pa.timestamp(column.type.unit)).cast(pa.large_string())
        texts = pc.replace_substring_regex(naive, r"( 00:00:00)?(\.0+)?$", "")
        return cells.joined(pc.replace_substring_regex(naive, r"\.0+$", ""), "Z") if column.type.tz else texts
    return cells.or_null(column.cast(pa.large_string()))


def ids_of(columns: Sequence[pa.Array], name: Namer) -> pa.Array | None:
    if not columns:
        return None
    ids = cells.joined(*map(texts_of, columns), between="/")
    if ids.null_count:
        where = name(pc.index(ids.is_null(), True).as_py())
        raise Invalid("bad_file", f"{where} has no id. Give it one, or set id_column to another column or to none.")
    return ids


def number_or_text(text: str) -> Time:
    """A number only if JSON would spell it so, and if a float holds it: 007 stays text."""
    if re.match(_NUMBER, text, re.ASCII) and len(text) < 30 and math.isfinite(number := json.loads(text)):
        return number  # type: ignore[no-any-return]
    return text


def _members(key: str, value: Any) -> str | None:
    """The inside of a JSON object. A column called metadata may hold whole objects."""
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return None
    if key.casefold() == "metadata" and isinstance(value, str) and value.startswith("{"):
        value = json.loads(value)
    members = value if key.casefold() == "metadata" and isinstance(value, dict) else {key: value}
    document = json.dumps(members, allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=str)
    orjson.loads(document)  # which filters will do, and which refuses some of what Python's parser takes
    return document[1:-1] or None


def _checked_members(key: str, value: Any, name: Namer, index: int) -> str | None:
    try:
        return _members(key, value)
    except (ValueError, RecursionError, TypeError):
        message = f"{name(index)}: {quoted(key)} is {quoted(value)}, which is not JSON with finite numbers."
        raise Invalid("bad_metadata", message) from None


def document_of(record: dict[str, Any], name: Namer, index: int) -> str | None:
    members = [text for key, value in record.items() if (text := _checked_members(key, value, name, index))]
    return "{" + ",".join(members) + "}" if members else None


def documents_of(columns: Sequence[tuple[str, pa.Array, bool]], name: Namer) -> pa.Array | None:
    """A JSON object for each series. Each column comes with its name, and with whether its text spells numbers."""
    inside = []
    for key, column, numeric in columns:
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if pa.types.is_temporal(column.type):
            column = texts_of(column)
        codes = np.arange(len(column))
        if not pa.types.is_nested(column.type) and not pa.types.is_null(column.type):
            encoded = pc.dictionary_encode(column, null_encoding="encode")
            column, codes = encoded.dictionary, encoded.indices.to_numpy()
        values, rows = column.to_pylist(), np.unique(codes, return_index=True)[1].tolist()
        if numeric:
            values = [_amount(value) if isinstance(value, str) else value for value in values]
        members = [_checked_members(key, value, name, row) for value, row in zip(values, rows, strict=True)]
        inside.append(cells.strings([f",{text}" if text else "" for text in members]).take(codes))
    if not inside:
        return None
    return cells.joined("{", cells.or_null(pc.utf8_slice_codeunits(cells.joined(*inside), 1)), "}")


def _amount(text: str) -> Time | None:
    if text in cells.MISSING_MARKERS:
        return None
    return number_or_text(text.replace(",", ".") if re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", text) else text)


def _stamps(texts: pa.Array) -> pa.Array:
    """Timestamps that were spelled as text, of which some are numbers."""
    if not cells.matching(texts, _NUMBER).all():
        return texts
    whole = cells.matching(texts, cells.WHOLE).all()
    return texts.cast(pa.int64() if whole else pa.float64())


def times_of(stamps: pa.Array | None, starts: Sequence[Any], intervals: Sequence[Any], name: Namer) -> pa.Array | None:
    """From a list of timestamps for each series, or none; and from starts and intervals, which may be text."""
    clocks: list[Clock] = []
    if stamps is not None and len(stamps) and pc.list_value_length(stamps).fill_null(0).to_numpy().all():
        flat: pa.Array = stamps.flatten()
        if not pa.types.is_large_string(flat.type) or not cells.matching(flat, _NUMBER + r"|Z$|\d:.*[-+]").any():
            offsets: Array = stamps.offsets.to_numpy().astype(np.int64)
            return times.stamped(flat, offsets - offsets[0], name)
    for index, pace in enumerate(zip(starts, intervals, strict=True)):
        if stamps is not None and (own := stamps[index].values) is not None and len(own):
            own = _stamps(own) if pa.types.is_large_string(own.type) else own
            clocks.append(times.stamps_of(own, lambda _, index=index: name(index)))  # type: ignore[misc]
        elif pace == (None, None):
            clocks.append(None)
        elif not all(isinstance(one, str | int | float) for one in pace):
            raise Invalid("bad_times", f"{name(index)} needs both a start and an interval, or neither.")
        else:
            clocks.append(Pace(*(number_or_text(one) if isinstance(one, str) else one for one in pace)))
    return times.times_of(clocks)
