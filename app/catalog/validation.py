"""The one validator that every series passes, be it stored or a query, from a request or from a file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app import limits
from app.catalog.settings import Settings
from app.errors import Invalid, counted, quoted
from app.formats.batch import Batch, Namer, Values
from app.formats.times import Pace, clock_at
from app.kernels.jit import Array, entry
from app.kernels.memory import read_only

_SOUND, _EMPTY, _TOO_LONG, _LENGTH, _TOO_LARGE, _GAP, _ALL_GAPS = range(7)
_NO_GAPS, _SOME_GAPS, _ANY_GAPS = range(3)


@entry
def _first_fault(
    points: Array, offsets: Array, channels: int, length: int, gaps: int, most: tuple[int, float]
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
            if large or (missing == size and gaps != _ANY_GAPS) or (missing and gaps == _NO_GAPS):
                return index, _TOO_LARGE if large else _ALL_GAPS if missing == size else _GAP
    return 0, _SOUND


def _check_stretch(settings: Settings, values: Values) -> None:
    """Or a few bytes could ask for any amount of memory."""
    sent, made = int(values.offsets[-1] - values.offsets[0]), values.size * values.channels * (settings.length or 1)
    if made > max(limits.STRETCHED_POINTS, limits.STRETCH * sent):
        raise Invalid(
            "stretched_too_far",
            f"Resampling to the length {settings.length} would turn {counted(sent, 'point')} into {made}, over "
            f"{limits.STRETCH} times as many. Create the collection with a length that is nearer to theirs.",
        )


def _first_gap(values: Values, index: int) -> int:
    own = values.points[values.offsets[index] : values.offsets[index + 1]]
    return int(np.isnan(own).argmax()) % (len(own) // values.channels) + 1


def check_values(settings: Settings, values: Values, *, appended: bool = False) -> Settings:
    """The settings, with a length and channels from these series if they had none yet."""
    name, recordings = values.name, settings.lengths == "any"
    if not 1 <= values.channels <= limits.CHANNELS:
        raise Invalid("bad_channels", f"{name(0)} has {values.channels} channels. It may have 1 to {limits.CHANNELS}.")
    if not (settings.length or recordings) or not settings.channels:
        first = None if recordings else settings.length or int(values.offsets[1]) // values.channels
        settings = settings.model_copy(update={"length": first, "channels": settings.channels or values.channels})
    if values.channels != settings.channels:
        raise Invalid(
            "channels_mismatch",
            f"{name(0)} has {counted(values.channels, 'channel')}, but the collection has {settings.channels}.",
        )
    length, most = (
        (settings.length or 0) * (settings.lengths == "equal"),
        limits.RECORDING if recordings else limits.LENGTH,
    )
    gaps = _ANY_GAPS if appended else _SOME_GAPS if recordings or settings.missing == "interpolate" else _NO_GAPS
    index, fault = _first_fault(values.points, values.offsets, values.channels, length, gaps, (most, limits.MAGNITUDE))
    if fault == _SOUND:
        if settings.lengths == "resample":
            _check_stretch(settings, values)
        return settings
    size = (values.offsets[index + 1] - values.offsets[index]) // values.channels
    gap = _first_gap(values, index) if fault == _GAP else 0
    code, cause = {
        _EMPTY: ("empty_series", "has no values"),
        _TOO_LONG: (
            "series_too_long",
            f"has {size} points, and the limit is {most}"
            + ("" if recordings else '. For recordings, create the collection with "lengths": "any"'),
        ),
        _LENGTH: (
            "length_mismatch",
            f"has {counted(size, 'point')}, but the collection's series have {length:,}. "
            'To mix lengths, store them all in a new collection with "lengths": "resample", or "any" for recordings',
        ),
        _TOO_LARGE: ("value_too_large", f"has a value that is infinite or beyond ±{limits.MAGNITUDE:g}. Rescale it"),
        _GAP: (
            "missing_value",
            f"has a missing value, at point {gap} counting from 1. Fill it in, or store the "
            'series in a new collection with "missing": "interpolate"',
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


@entry
def _first_disorder(ticks: Array, counts: Array) -> tuple[int, int]:
    """The series, or -1, and the place in it of the first tick that is not finite or does not rise."""
    start = 0
    for index in range(len(counts)):
        own, start = ticks[start : start + counts[index]], start + counts[index]
        sound = len(own) == 0 or (own[0] > -np.inf and own[-1] < np.inf)
        for at in range(len(own) - 1):
            sound &= own[at] < own[at + 1]
        for at in range(0 if sound else len(own)):
            if not np.isfinite(own[at]) or (at and own[at] <= own[at - 1]):
                return index, at
    return -1, 0


def _check_times(times: pa.Array, values: Values) -> None:
    lengths, stamps = values.lengths(), times.field("ticks")
    counts = np.diff(stamps.offsets.to_numpy())
    if len(wrong := np.flatnonzero(counts != lengths * (times.field("kind").to_numpy() > 0))):
        index = int(wrong[0])
        sizes = f"{counted(lengths[index], 'point')} and {counted(counts[index], 'timestamp')}"
        raise Invalid("bad_times", f"{values.name(index)} has {sizes}. Give one for each.")
    index, at = _first_disorder(read_only(stamps.flatten().to_numpy(), np.float64), counts)
    if index >= 0:
        raise Invalid(
            "bad_times",
            f"{values.name(index)}: timestamp {at} is not finite, or is not later than "
            "the one before it. Sort the points by time, and give each time once.",
        )
    longest_first = np.argsort(-lengths, kind="stable")
    paces = pc.dictionary_encode(times.field("pace").take(longest_first), null_encoding="encode")
    for index in longest_first[np.unique(paces.indices.to_numpy(), return_index=True)[1]].tolist():
        if isinstance(pace := clock_at(times, index), Pace):
            pace.check(int(lengths[index]), values.name(index))


def check_batch(settings: Settings, batch: Batch, *, appended: bool = False) -> Settings:
    """Points that are `appended` may all be missing."""
    settings = check_values(settings, batch.values, appended=appended)
    if batch.times is not None:
        _check_times(batch.times, batch.values)
    for what, texts in (("id", batch.ids), ("label", batch.labels)):
        if texts is not None and (index := pc.index(pc.greater(pc.utf8_length(texts), limits.TEXT), True).as_py()) >= 0:
            raise Invalid("text_too_long", f"{batch.values.name(index)}: its {what} has over {limits.TEXT} characters.")
    return settings
