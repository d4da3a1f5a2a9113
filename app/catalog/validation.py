"""The one validator that every series passes, be it stored or a query, from a request or from a file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app import limits
from app.catalog.settings import Settings
from app.errors import Invalid, quoted
from app.formats.batch import Batch, Namer, Values
from app.kernels.jit import Array, entry

_SOUND, _EMPTY, _TOO_LONG, _LENGTH, _TOO_LARGE, _GAP, _ALL_GAPS = range(7)


@entry
def _first_fault(
    points: Array, offsets: Array, channels: int, length: int, gaps: bool, most: tuple[int, float]
) -> tuple[int, int]:
    for index in range(len(offsets) - 1):
        size = (offsets[index + 1] - offsets[index]) // channels
        if size == 0 or size > most[0] or (length and size != length):
            return index, _EMPTY if size == 0 else _TOO_LONG if size > most[0] else _LENGTH
        for start in range(offsets[index], offsets[index + 1], size):
            large, missing, channel = 0, 0, points[start : start + size]
            for i in range(size):
                large += abs(channel[i]) > most[1]
                missing += channel[i] != channel[i]
            if large or missing == size or (missing and not gaps):
                return index, _TOO_LARGE if large else _ALL_GAPS if missing == size else _GAP
    return 0, _SOUND


def check_values(settings: Settings, values: Values) -> Settings:
    """The settings, with a length and channels from these series if they had none yet."""
    name = values.name
    if not 1 <= values.channels <= limits.CHANNELS:
        raise Invalid("bad_channels", f"{name(0)} has {values.channels} channels. It may have 1 to {limits.CHANNELS}.")
    if not settings.length or not settings.channels:
        length = settings.length or int(values.offsets[1]) // values.channels
        settings = settings.model_copy(update={"length": length, "channels": settings.channels or values.channels})
    if values.channels != settings.channels:
        raise Invalid(
            "channels_mismatch",
            f"{name(0)} has {values.channels} channels, but the collection has {settings.channels}.",
        )
    length, gaps = (settings.length or 0) * (settings.lengths == "equal"), settings.missing == "interpolate"
    index, fault = _first_fault(
        values.points, values.offsets, values.channels, length, gaps, (limits.LENGTH, limits.MAGNITUDE)
    )
    if fault == _SOUND:
        return settings
    size = (values.offsets[index + 1] - values.offsets[index]) // values.channels
    code, cause = {
        _EMPTY: ("empty_series", "has no values"),
        _TOO_LONG: ("series_too_long", f"has {size} points, and the limit is {limits.LENGTH}"),
        _LENGTH: (
            "length_mismatch",
            f"has {size} points, but the collection's series have {length}. "
            'To mix lengths, create the collection with "lengths": "resample"',
        ),
        _TOO_LARGE: ("value_too_large", f"has a value that is infinite or beyond ±{limits.MAGNITUDE:g}. Rescale it"),
        _GAP: (
            "missing_value",
            'has a missing value. To allow those, create the collection with "missing": "interpolate"',
        ),
        _ALL_GAPS: ("missing_value", "has a channel in which every value is missing"),
    }[fault]
    raise Invalid(code, f"{name(index)} {cause}.")


def check_distinct(ids: pa.Array, name: Namer) -> None:
    codes = pc.dictionary_encode(ids).indices.to_numpy()
    if len(repeats := np.flatnonzero(codes != np.arange(len(codes)))):
        index = int(repeats[0])
        message = (
            f"{name(index)} has the id {quoted(ids[index].as_py())}, as {name(int(codes[index]))} does. Give each once."
        )
        raise Invalid("duplicate_id", message)


def check_batch(settings: Settings, batch: Batch) -> Settings:
    settings = check_values(settings, batch.values)
    for what, texts in (("id", batch.ids), ("label", batch.labels)):
        if texts is not None and (index := pc.index(pc.greater(pc.utf8_length(texts), limits.TEXT), True).as_py()) >= 0:
            raise Invalid("text_too_long", f"{batch.values.name(index)}: its {what} has over {limits.TEXT} characters.")
    return settings
