"""When a series' points were taken: a timestamp for each, or a start and an interval.

A batch's times are one Arrow array of type `TIMES`, with an entry for each series.
"""

import calendar
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from app.errors import Invalid, quoted
from app.kernels.jit import Array

UNSTAMPED, NUMBER, LOCAL, ZONED = range(4)
KINDS = ("no timestamps", "numbers as timestamps", "timestamps without a time zone", "timestamps with a time zone")

TIMES = pa.struct(
    {
        "kind": pa.int8(),
        "ticks": pa.large_list(pa.float64()),  # the numbers, or microseconds since 1970
        "texts": pa.large_list(pa.large_string()),  # as they were sent; empty if the ticks spell just that
        "pace": pa.large_string(),  # JSON, [start, interval]; else null
    }
)

Time = int | float | str

_DURATION = TypeAdapter(timedelta)
_ZONE = r"[T ].*[Z+-]"


class Stamps(NamedTuple):
    """The timestamps of one stretch of points."""

    kind: int
    ticks: Array
    texts: pa.Array | None

    def cut(self, start: int, stop: int) -> "Stamps":
        return Stamps(self.kind, self.ticks[start:stop], None if self.texts is None else self.texts[start:stop])

    def spelled(self) -> pa.Array:
        """As text: JSON numbers, or ISO 8601."""
        if self.texts is not None:
            return self.texts
        if self.kind == NUMBER:
            return pa.array(self.ticks.astype(np.int64) if self._whole() else self.ticks).cast(pa.large_string())
        texts = pa.array(self.ticks.astype(np.int64), pa.timestamp("us")).cast(pa.large_string())
        texts = pc.replace_substring_regex(pc.replace_substring(texts, " ", "T"), r"(\.000)?000$", "")
        return pc.utf8_replace_slice(texts, 99, 99, "Z") if self.kind == ZONED else texts

    def _whole(self) -> bool:
        return bool(((self.ticks == np.floor(self.ticks)) & (np.abs(self.ticks) <= 2**53)).all())

    def shown(self) -> list[Any]:
        if self.kind == NUMBER and self.texts is None:
            return (self.ticks.astype(np.int64) if self._whole() else self.ticks).tolist()  # type: ignore[no-any-return]
        texts = self.spelled().to_pylist()
        return [orjson.loads(text) for text in texts] if self.kind == NUMBER else texts


def joined(stretches: Sequence[Stamps]) -> Stamps:
    spelled = any(one.texts is not None for one in stretches)
    texts = pa.concat_arrays([one.spelled() for one in stretches]) if spelled else None
    return Stamps(stretches[0].kind, np.concatenate([one.ticks for one in stretches]), texts)


class Pace(NamedTuple):
    """After a start that is a date, the interval is in seconds, or is an ISO 8601 duration such as PT15M or P1M."""

    start: Time
    interval: Time

    def at(self, offset: int) -> Time:
        if not isinstance(self.start, str):
            return self.start + offset * self.interval  # type: ignore[operator]
        moment = datetime.fromisoformat(self.start)
        if months := re.fullmatch(r"P(\d+)([YM])", str(self.interval)):
            count = moment.month - 1 + offset * int(months[1]) * (12 if months[2] == "Y" else 1)
            year, month = moment.year + count // 12, count % 12 + 1
            moment = moment.replace(year, month, min(moment.day, calendar.monthrange(year, month)[1]))
        elif isinstance(self.interval, str):
            if not re.fullmatch(r"P[\d.WD]*(T.*)?", self.interval):  # pydantic would take a month as 30 days
                raise ValueError(self.interval)
            moment += offset * _DURATION.validate_python(self.interval)
        else:
            moment += timedelta(seconds=offset * self.interval)
        if len(self.start) <= len(str(date.min)) and moment.time() == datetime.min.time():
            return moment.date().isoformat()
        return moment.isoformat().replace("+00:00", "Z")

    def after(self, offset: int) -> "Pace":
        return Pace(self.at(offset), self.interval) if offset else self

    def check(self, length: int, where: str) -> None:
        try:
            first, last = self.at(0), self.at(length)
            if isinstance(first, str):
                sound = datetime.fromisoformat(str(last)) > datetime.fromisoformat(first)
            else:
                sound = not isinstance(self.interval, str) and self.interval > 0 and abs(float(last)) < 2**63
        except (ValueError, TypeError, OverflowError):
            sound = False
        if not sound:
            raise Invalid(
                "bad_times",
                f"{where}: start {quoted(self.start)} and interval {quoted(self.interval)} do not give times for its "
                "points. start is a number or an ISO 8601 date. interval is a positive number, of seconds after a "
                "date, or a duration such as PT15M or P1M. The end must come before the year 10000, or 2^63.",
            )


Clock = Stamps | Pace | None


def _first_unparsed(texts: pa.Array, kind: pa.DataType) -> int:
    """Arrow does not say where a cast failed."""
    low, high = 0, len(texts)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            texts[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def _stamps_of_texts(texts: pa.Array, where: Callable[[int], str]) -> Stamps:
    zoned = bool(len(texts) and re.search(_ZONE, texts[0].as_py()))
    kind = pa.timestamp("us", "UTC" if zoned else None)
    short = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
    try:
        ticks = short.cast(kind).cast(pa.int64()).to_numpy().astype(np.float64)
    except pa.ArrowInvalid:
        index = _first_unparsed(short, kind)
        raise Invalid(
            "bad_times",
            f"{where(index)}: the timestamp {quoted(texts[index].as_py())} is not ISO 8601, such as "
            "2024-03-01T12:00:00Z. Give a time zone in all of them or in none.",
        ) from None
    stamps = Stamps(ZONED if zoned else LOCAL, ticks, None)
    return stamps if stamps.spelled().equals(texts) else stamps._replace(texts=texts)


def stamps_of(times: pa.Array, where: Callable[[int], str]) -> Stamps:
    """From integers, floats, timestamps, dates or ISO 8601 text. `where` names the series that has an index."""
    if times.null_count:
        raise Invalid("bad_times", f"{where(pc.index(times.is_null(), True).as_py())}: a timestamp is missing.")
    if pa.types.is_timestamp(times.type):
        kind, naive = ZONED if times.type.tz else LOCAL, times.cast(pa.timestamp(times.type.unit))
        counts = naive.cast(pa.int64()).to_numpy()
        if times.type.unit != "ns":
            return Stamps(kind, counts * {"s": 1e6, "ms": 1e3, "us": 1.0}[times.type.unit], None)
        if not (counts % 1000).any():
            return Stamps(kind, (counts // 1000).astype(np.float64), None)
        times = pc.replace_substring(naive.cast(pa.large_string()), " ", "T")
        times = pc.utf8_replace_slice(times, 99, 99, "Z") if kind == ZONED else times
    if pa.types.is_integer(times.type) or pa.types.is_floating(times.type):
        ticks = times.to_numpy().astype(np.float64, copy=False)
        rounded = pa.types.is_integer(times.type) and np.abs(ticks).max(initial=0) >= 2**53
        return Stamps(NUMBER, ticks, times.cast(pa.large_string()) if rounded else None)
    return _stamps_of_texts(times.cast(pa.large_string()), where)


def stamps_of_list(times: Sequence[Time], where: str) -> Stamps:
    """From JSON."""
    kinds = set(map(type, times))
    if str in kinds and len(kinds) > 1:
        raise Invalid("bad_times", f"{where}: its timestamps mix numbers and text. Use one or the other.")
    if kinds == {int, float}:
        times = list(map(float, times))
    return stamps_of(pa.array(times, None if times else pa.float64()), lambda _: where)


def _times(kinds: Any, offsets: Any, ticks: Any, text_offsets: Any, texts: Any, paces: Any) -> pa.Array:
    children = [
        pa.array(kinds, pa.int8()),
        pa.LargeListArray.from_arrays(offsets, pa.array(ticks, pa.float64())),
        pa.LargeListArray.from_arrays(text_offsets, texts),
        paces,
    ]
    return pa.StructArray.from_arrays(children, fields=list(TIMES))


def _no_texts() -> pa.Array:
    return pa.array([], pa.large_string())


def stamped(times: pa.Array, offsets: Array, name: Callable[[int], str]) -> pa.Array:
    """The times of many series, whose timestamps lie in `times` between consecutive `offsets`."""
    stamps, count = stamps_of(times, lambda at: name(int(np.searchsorted(offsets, at, "right")) - 1)), len(offsets) - 1
    ends, texts = (offsets * 0, _no_texts()) if stamps.texts is None else (offsets, stamps.texts)
    return _times(
        np.full(count, stamps.kind, np.int8), offsets, stamps.ticks, ends, texts, pa.nulls(count, pa.large_string())
    )


def untimed(count: int) -> pa.Array:
    zeros = np.zeros(count + 1, np.int64)
    return _times(zeros[1:], zeros, [], zeros, _no_texts(), pa.nulls(count, pa.large_string()))


def times_of(clocks: Sequence[Clock]) -> pa.Array | None:
    """The times of series with these clocks. None if no series has one."""
    if all(clock is None for clock in clocks):
        return None
    stamps = [clock if isinstance(clock, Stamps) else Stamps(UNSTAMPED, np.empty(0), None) for clock in clocks]
    return _times(
        [one.kind for one in stamps],
        np.cumsum([0, *(len(one.ticks) for one in stamps)]),
        np.concatenate([one.ticks for one in stamps]),
        np.cumsum([0, *(0 if one.texts is None else len(one.texts) for one in stamps)]),
        pa.concat_arrays([_no_texts(), *(one.texts for one in stamps if one.texts is not None)]),
        pa.array([orjson.dumps([*clock]) if isinstance(clock, Pace) else None for clock in clocks], pa.large_string()),
    )


def clock_at(times: pa.Array | None, index: int) -> Clock:
    """One series' clock. It shares the array's memory."""
    if times is None:
        return None
    if kind := times.field("kind")[index].as_py():
        texts = times.field("texts")[index].values
        return Stamps(kind, times.field("ticks")[index].values.to_numpy(), texts if len(texts) else None)
    pace = times.field("pace")[index].as_py()
    return Pace(*orjson.loads(pace)) if pace else None
