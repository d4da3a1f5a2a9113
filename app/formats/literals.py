"""Kernels that read one plainly written number or timestamp. They decline all else, and never guess.

Most read `text[start:stop]`, and may look up to `MARGIN` bytes further. The byte at `stop` is no digit. Those that
take words of eight bytes instead have no branch and no table, so that a loop over many cells does several at a time.
"""

import calendar
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from app.kernels import simd
from app.kernels.jit import Array, entry, f64, i64, inlined, kernel, u64

MARGIN = 128
NO_INTEGER = -(1 << 63)
DATE, DATE_AND_TIME = 10, 19  # bytes

_SPACE, _PLUS, _MINUS, _POINT, _ZERO, _T, _Z, _E = b" +-.0TZe"
_TENS = 10 ** np.arange(9, dtype=np.uint64)
_EXACT_TENS = np.array([float(10**power) for power in range(23)])
_ZEROS = np.uint64(0x3030303030303030)
_DAYS_PAST_28 = sum(calendar.monthrange(2001, month)[1] - 28 << 2 * month for month in range(1, 13))
_EPOCH = 719_468  # days from 1 March of the year 0 to 1970
_FARTHEST = 250  # power of ten. Within it, no float is subnormal or infinite.


def _leading_bits(power: int) -> tuple[int, int]:
    """10^power is at least the first, and less than one more, times 2 to the second."""
    scaled = (10 ** (power + _FARTHEST) << 1024) // 10**_FARTHEST
    spare = scaled.bit_length() - 64
    return scaled >> spare, spare - 1024


_LEADS = np.array([_leading_bits(power)[0] for power in range(-_FARTHEST, _FARTHEST + 1)], np.uint64)
_SCALES = np.array([2.0 ** _leading_bits(power)[1] for power in range(-_FARTHEST, _FARTHEST + 1)])


@extending.intrinsic  # type: ignore[untyped-decorator]
def word(_: Any, text: Any, at: Any) -> Any:
    """Eight bytes, the first lowest."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        byte = builder.gep(context.make_array(text)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(byte, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(text, types.intp), emit


@extending.intrinsic  # type: ignore[untyped-decorator]
def _product(_: Any, digits: Any, lead: Any) -> Any:
    """The upper half of the product, after `digits` is shifted left as far as it goes; and by how much that was."""
    pair = types.UniTuple(types.uint64, 2)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        wide, shift = ir.IntType(128), builder.ctlz(args[0], ir.IntType(1)(0))
        product = builder.mul(builder.zext(builder.shl(args[0], shift), wide), builder.zext(args[1], wide))
        return context.make_tuple(builder, pair, [builder.trunc(builder.lshr(product, wide(64)), shift.type), shift])

    return pair(types.uint64, types.uint64), emit


@inlined
def matches(bytes_: simd.Vec, byte: int) -> int:
    """A bit for each."""
    return (bytes_ <= byte) & ~(bytes_ < byte)  # type: ignore[no-any-return]


@entry
def count_of(text: Array, byte: int) -> int:
    """It looks no further than the text's end."""
    count, whole = 0, len(text) & -64
    for first in range(0, whole, 64):
        count += simd.count_bits(matches(simd.load(text, first, 64), byte))
    for other in text[whole:]:
        count += other == byte
    return count


@inlined
def _leading_digits(eight: Any) -> int:
    """Of eight bytes less "0", how many are digits before one is not."""
    return simd.lowest_bit(i64(((eight + u64(0x7676767676767676)) | eight) & u64(0x8080808080808080))) >> 3  # type: ignore[no-any-return]


@inlined
def _first(eight: Any, count: int) -> Any:
    """The first `count` bytes, from 1 to 8, moved to the end."""
    return eight << u64(-8 * count & 63)


@inlined
def _value(eight: Any) -> Any:
    """Of eight digits."""
    eight = (eight * u64(10 << 8 | 1) >> u64(8)) & u64(0x00FF00FF00FF00FF)
    eight = (eight * u64(100 << 16 | 1) >> u64(16)) & u64(0x0000FFFF0000FFFF)
    return eight * u64(10_000 << 32 | 1) >> u64(32)


@inlined
def _digits(text: Array, at: int, value: Any) -> tuple[Any, int]:
    """`value` with the digits from `at` appended, and where they end. It may overflow."""
    count = 8
    while count == 8:
        eight = word(text, at) ^ _ZEROS
        count = _leading_digits(eight)
        if count:
            value, at = value * _TENS[u64(count)] + _value(_first(eight, count)), at + count
    return value, at


@inlined
def _scaled(digits: Any, power: int) -> float:
    """digits * 10^power, correctly rounded, or NaN. See Lemire, "Number Parsing at a Gigabyte per Second"."""
    if digits <= u64(1 << 53) and -22 <= power <= 22:  # both are exact, so there is one rounding
        exact = f64(i64(digits))
        return exact / _EXACT_TENS[u64(-power)] if power <= 0 else exact * _EXACT_TENS[u64(power)]  # type: ignore[no-any-return]
    if digits == u64(0) or abs(power) > _FARTHEST:
        return np.nan
    upper, shift = _product(digits, _LEADS[power + _FARTHEST])
    # The true product is in [upper, upper + 2). Where both ends round alike, so does it.
    low = i64(upper >> u64(2))
    if f64(low - 1) != f64(low + 2):
        return np.nan
    return f64(low) * 2.0**66 / f64(u64(1) << shift) * _SCALES[power + _FARTHEST]  # type: ignore[no-any-return]


@kernel
def number(text: Array, start: int, stop: int, point: int) -> float:
    """NaN if it is declined."""
    while text[u64(start)] == _SPACE:
        start += 1
    negative = text[u64(start)] == _MINUS
    start += negative
    digits, at = _digits(text, start, u64(0))
    count, power = at - start, 0
    if at < stop and text[u64(at)] == point:
        fraction = at + 1
        digits, at = _digits(text, fraction, digits)
        count, power = count + at - fraction, fraction - at
    if count > 19:  # zeros that lead cannot overflow
        while text[u64(start)] == _ZERO or text[u64(start)] == point:
            count, start = count - (text[u64(start)] == _ZERO), start + 1
    if at < stop and text[u64(at)] | 0x20 == _E:
        sign = text[u64(at + 1)]
        first = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        exponent, at = _digits(text, first, u64(0))
        power += -i64(exponent) if sign == _MINUS else i64(exponent)
        count *= 0 < at - first < 5
    if at != stop or not 0 < count <= 19:
        return np.nan
    return _scaled(digits, power) * (1 - 2 * negative)  # type: ignore[no-any-return]


@inlined
def short_number(head: Any, tail: Any, size: int, point: int) -> float:
    """From a cell's first and last eight bytes. NaN unless it has up to 7 digits, and up to 8 after a point."""
    negative = head & u64(0xFF) == _MINUS
    head >>= u64(8 * negative)
    before = _leading_digits(head ^ _ZEROS)
    after = size - negative - before - 1
    pointed = (head >> u64(8 * before & 63) & u64(0xFF) == point) & (u64(after - 1) < u64(8))
    after = after if pointed else 0
    fraction = (tail ^ _ZEROS) & (_first(~u64(0), after) if pointed else u64(0))
    sound = (before > 0) & (before < 8) & (pointed | (size == negative + before)) & (_leading_digits(fraction) == 8)
    scale = (
        (1e1 if after & 1 else 1.0) * (1e2 if after & 2 else 1.0) * (1e4 if after & 4 else 1e8 if after & 8 else 1.0)
    )
    digits = f64(i64(_value(_first(head ^ _ZEROS, before)))) * scale + f64(i64(_value(fraction)))  # exact
    return digits / (-scale if negative else scale) if sound else np.nan


@inlined
def integer(text: Array, start: int, stop: int) -> int:
    """`NO_INTEGER` if it is declined."""
    negative = text[u64(start)] == _MINUS
    digits, at = _digits(text, start + negative, u64(0))
    if at != stop or not 0 < at - start - negative <= 19 or i64(digits) < 0:
        return NO_INTEGER
    return i64(digits) * (1 - 2 * negative)  # type: ignore[no-any-return]


def _form(spelling: bytes) -> tuple[np.uint64, ...]:
    """For `_fields`. In the spelling, 0 stands for a digit and ? for any byte."""
    kept = bytes(0 if byte == ord("?") else 0xFF for byte in spelling)
    slack = bytes(0x76 if byte == _ZERO else 0x7F for byte in spelling)
    return tuple(np.frombuffer(spelling + kept + slack, "<u8"))


_MONTH, _DAY, _CLOCK, _OFFSET = map(_form, (b"0000-00-", b"00??????", b"00:00:00", b"00:00???"))


@inlined
def _fields(eight: Any, form: tuple[Any, ...]) -> tuple[Any, bool]:
    """Eight bytes, each the number that starts there with two digits, and whether the text has this form."""
    spelling, kept, slack = form
    digits = (eight ^ spelling) & kept
    return digits * u64(10) + (digits >> u64(8)), ((digits + slack) | digits) & u64(0x8080808080808080) == u64(0)


@inlined
def _byte(fields: Any, place: int) -> int:
    return i64(fields >> u64(8 * place)) & 0xFF  # type: ignore[no-any-return]


@inlined
def _seconds(eight: Any, form: tuple[Any, ...]) -> int:
    """Of a time of day, or -1."""
    clock, sound = _fields(eight, form)
    hours, minutes, seconds = _byte(clock, 0), _byte(clock, 3), _byte(clock, 6)
    return 3600 * hours + 60 * minutes + seconds if sound & (hours < 24) & (max(minutes, seconds) < 60) else -1


@inlined
def _days(century: int, year: int, month: int, day: int) -> tuple[int, bool]:
    """Since 1970, and whether there is such a day. Years are counted from March, so that a leap day comes last."""
    leap = (year if year else century) & 3 == 0
    last = 28 + (_DAYS_PAST_28 >> (2 * month & 63) & 3) + (leap & (month == 2))
    sound = (century >= 16) & (century < 24) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= last)
    years, centuries = 100 * century + year - (month < 3), century - ((month < 3) & (year == 0))
    in_year = (979 * (month + 9 if month < 3 else month - 3) + 15 >> 5) + day - 1  # months average 979/32 days
    return 365 * years + (years >> 2) - centuries + (centuries >> 2) + in_year - _EPOCH, sound


@inlined
def moment(months: Any, days: Any, clock: Any, size: int) -> int:
    """Microseconds since 1970, or `NO_INTEGER`, of 2024-01-31 or of a cell that starts 2024-01-31 12:00:00.

    The words are those from its bytes 0, 8 and 11.
    """
    (date, is_month), (day, is_day) = _fields(months, _MONTH), _fields(days, _DAY)
    count, is_date = _days(_byte(date, 0), _byte(date, 2), _byte(date, 5), _byte(day, 0))
    seconds, between = 0 if size == DATE else _seconds(clock, _CLOCK), _byte(days, 2)
    timed = (size >= DATE_AND_TIME) & (seconds >= 0) & ((between == _SPACE) | (between == _T))
    sound = is_month & is_day & is_date & (timed | (size == DATE))
    return (count * 86_400 + seconds) * 1_000_000 if sound else NO_INTEGER


@kernel
def with_ending(ticks: int, text: Array, at: int, stop: int, zoned: bool) -> int:
    """After a `moment`'s seconds come their decimals, and Z or +01:00 if it is `zoned`. Else `NO_INTEGER`."""
    if at < stop and text[u64(at)] == _POINT:
        fraction, end = _digits(text, at + 1, u64(0))
        if not 0 < end - at - 1 <= 6:
            return NO_INTEGER
        ticks, at = ticks + i64(fraction * _TENS[u64(at + 7 - end)]), end
    sign = text[u64(at)]
    if at + zoned == stop and (sign == _Z or not zoned):
        return ticks
    offset = _seconds(word(text, at + 1), _OFFSET) * 1_000_000
    if zoned and at + 6 == stop and offset >= 0 and (sign == _PLUS) | (sign == _MINUS):
        return ticks + offset if sign == _MINUS else ticks - offset
    return NO_INTEGER
