"""Dates and times as people spell them. A column is read as a whole, so one 31st settles the order for all of it."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, quoted
from app.formats.source import Source, ambiguous
from app.formats.vocabulary import MONTH_PATTERN, MONTHS
from app.kernels.jit import Array

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d{4}[-/]\d\d|\d\d?/\d{4}"
    rf"|(?:19|20)\d\d(?:m|-?w)\d\d?|\d{{4}}[- ]?q[1-4]|q[1-4][- ]\d{{4}}|\d{{4}}[- ](?:{MONTH_PATTERN})"
    rf"|(?:\d+(?:st|nd|rd|th)?[-/. ]*)?(?:{MONTH_PATTERN})[-/., ]*\d+(?:(?:st|nd|rd|th)?[-/., ]+\d+)?"
)
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+|:\d{3})?))? ?([ap]m)? ?(z|utc|gmt|(?:utc|gmt)?([+-])(\d\d):?(\d\d)?)?"
_ELAPSED = r"(?:(\d{1,5}) days?,? )?(?:(\d{1,6}):)?(\d\d?):(\d\d(?:\.\d+)?)"  # 1:02:03, or 2:03.5 with no hours
CLOCK_PATTERN = rf"(?i)^'?\[?(?:{_CLOCK}|{_ELAPSED})\]?'?$"  # PhysioNet writes the apostrophes and brackets
DATE_PATTERN = (
    rf"{CLOCK_PATTERN}|^'?\[?(?:{_WEEKDAY}(?:{_DAY})(?:[ t,_]+{_CLOCK})?|{_CLOCK} (?:{_DAY})"
    r"|(?:19|20)\d\d[01]\d[0-3]\d[ t][0-2]\d[0-5]\d[0-5]\dz?)\]?'?$"
)
# Spellings that are rewritten as a day and then a clock.
_RESPELLINGS = {
    r"^'?\[?(.*?)\]?'?$": r"\1",
    r"^(\d\d?:\d\d\S*(?: [ap]m)?) (\d+[-/.]\d+[-/.]\d+)$": r"\2 \1",
    r"^(.*\D\d\d?) (\d\d:\d\d:\d\d(?: [+-]\d{4}| utc| gmt)?) (\d{4})$": r"\1 \3 \2",
    r"^(\S{6,})[ t](\d\d?)\.?(\d\d)\.?(\d\d)(z?)$": r"\1 \2:\3:\4\5",
}

ISO_TYPES = (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))

_EPOCH = date(1970, 1, 1).toordinal()
_ORDERS = ("dmy", "mdy", "ymd")

Where = Callable[[int], str]


def _fields(text: str, order: str) -> dict[str, str]:
    """A day's year, month and day. `order` counts only where the text itself does not show it."""
    if re.fullmatch(r"\d{8}", text):
        return {"y": text[:4], "m": text[4:6], "d": text[6:]}
    if not re.fullmatch(_DAY, text):
        raise ValueError(text)
    digits = re.findall(r"\d+", text)
    if quarter := re.search(r"q(\d)", text):
        return {"y": max(digits, key=len), "m": str(3 * int(quarter[1]) - 2)}
    if "w" in text:
        return dict(zip("ymd", str(date.fromisocalendar(int(digits[0]), int(digits[1]), 1)).split("-"), strict=True))
    if month := re.search(MONTH_PATTERN, text):
        names = "y" if len(digits) == 1 else "yd" if len(digits[0]) == 4 else "dy"
        return dict(zip(names, digits, strict=True), m=str(MONTHS[month[0]]))
    if len(digits[0]) == 4:
        return dict(zip("ymd", digits, strict=False))
    return dict(zip("my" if len(digits) == 2 else order, digits, strict=True))


def _day(text: str, order: str) -> int | None:
    """Days since 1970."""
    try:
        fields = _fields(re.sub(f"^{_WEEKDAY}", "", text), order)
        if len(fields["y"]) not in (2, 4):
            return None
        year = int(fields["y"]) if len(fields["y"]) == 4 else 1969 + (int(fields["y"]) - 69) % 100
        return date(year, int(fields["m"]), int(fields.get("d", 1))).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return None


def _no_time(text: str, where: str) -> Invalid:
    return Invalid(
        "bad_times",
        f"{where} has {quoted(text)}, which is no date or time like the others. Write it as 2024-03-01 12:00:00, "
        "or set time_column to another column or to none.",
    )


def _days(source: Source, days: list[str], fail: Callable[[int], Invalid]) -> Array:
    orders = [source.options.date_order] if source.options.date_order else [*_ORDERS]
    if len(orders) > 1 and "." in days[0]:
        orders = ["dmy"]  # nobody writes the month first between full stops
    readings = {order: [_day(day, order) for day in days] for order in orders}
    sound = {order: reading for order, reading in readings.items() if None not in reading}
    if not sound:
        raise fail(min(readings.values(), key=lambda reading: reading.count(None)).index(None))
    if len(sound) > 1 and "-" not in days[0]:
        sound.pop("ymd", None)  # a short year comes first only between hyphens
    (order, chosen), *rivals = sound.items()
    for rival, reading in rivals:
        if reading != chosen:
            example = next(day for day, one, other in zip(days, chosen, reading, strict=True) if one != other)
            raise ambiguous(
                f"The date {quoted(example)} may be in the order {order} or {rival}, and no other date settles it. "
                f"Set date_order to {order} or {rival}."
            )
    if re.match(r"\d\d?\D\d\d?\D", days[0]):
        source.report["date_order"] = order
    return np.array(chosen, np.int64)


def _clock(text: str, *, alone: bool, minutes: bool) -> tuple[int, bool] | None:
    """Microseconds since midnight, and whether that is midnight in UTC. With no day it may be a time elapsed.

    `minutes` is whether its column shows that two parts are minutes and seconds.
    """
    if alone and (match := re.fullmatch(_ELAPSED, text)) and (match[2] or minutes):
        day, hour, minute, second = map(float, match.groups("0"))
        return round((((24 * day + hour) * 60 + minute) * 60 + second) * 1e6), False
    if not (match := re.fullmatch(_CLOCK, text or "0:00")):
        return None
    hour, minute, second = int(match[1]), int(match[2]), float(re.sub("[,:]", ".", match[3] or "0"))
    if minute > 59 or second >= 61 or hour > (12 if match[4] else 24):
        return None
    if match[4]:
        hour = hour % 12 + 12 * (match[4] == "pm")
    offset = int(f"{match[6]}1") * (60 * int(match[7]) + int(match[8] or 0)) if match[6] else 0
    return (60 * hour + minute - offset) * 60_000_000 + round(second * 1e6), bool(match[5])


def parse(source: Source, texts: pa.Array, where: Where) -> pa.Array:
    """Timestamps; or, from times of day alone, seconds since midnight. A time with an offset becomes UTC."""
    for kind in ISO_TYPES:
        with suppress(pa.ArrowInvalid):
            texts[:1].cast(kind)  # a cast goes on to the end after a fault
            return texts.cast(kind)
    plain = pc.utf8_lower(texts)
    for spelling, usual in _RESPELLINGS.items():
        if re.sub(spelling, usual, first := plain[0].as_py()) != first:
            plain = pc.replace_substring_regex(plain, spelling, usual)
    halves = pc.extract_regex(plain, r"(?s)^(?P<day>.*?)(?:(?:^|[ t,_]+)(?P<clock>(?:\d+ days?,? )?\d+:\d\d.*))?$")
    days, clocks = (pc.dictionary_encode(halves.field(name)) for name in ("day", "clock"))

    def fail(half: pa.Array, code: int) -> Invalid:
        index = pc.index(half.indices, code).as_py()
        return _no_time(texts[index].as_py(), where(index))

    spelled = days.dictionary.to_pylist()
    minutes = spelled == [""] and pc.match_substring_regex(clocks.dictionary, r"(^| )\d+:\d\d\.\d+$").true_count > 0
    read = [_clock(text, alone=spelled == [""], minutes=minutes) for text in clocks.dictionary.to_pylist()]
    zoned = bool(read[0] and read[0][1])
    sound = [clock[0] for clock in read if clock and clock[1] == zoned]
    if len(sound) < len(read):
        raise fail(clocks, next(code for code, clock in enumerate(read) if not clock or clock[1] != zoned))
    ticks = np.array(sound, np.int64)[clocks.indices.to_numpy()]
    if spelled == [""]:
        return pa.array(ticks / 1e6)
    ticks += _days(source, spelled, lambda code: fail(days, code))[days.indices.to_numpy()] * 86_400_000_000
    return pa.array(ticks, pa.timestamp("us", "UTC" if zoned else None))


def of_serials(serials: Array) -> pa.Array:
    """From a spreadsheet's count of days, to the second."""
    return pa.array(np.rint((serials - 25_569) * 86_400).astype(np.int64), pa.timestamp("s"))
