"""What a cell of text holds: a number, a date, or text that must stay text."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, quoted
from app.formats.dates import DATE_PATTERN
from app.formats.source import ambiguous, bad_file
from app.formats.vocabulary import MONTHS
from app.kernels.jit import Array

EMPTY, MISSING, NUMBER, DATE, TEXT, CODE = range(6)  # a code is a column of digits that are no amounts, such as 007

_MARKERS = ["?", "-", "--", ".", "..", ":", "NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "None"]
MISSING_MARKERS = sorted({"", *_MARKERS, *map(str.lower, _MARKERS), *map(str.upper, _MARKERS), "Null"})

WHOLE = r"^-?(\d{1,18}|[1-8]\d{18})$"  # and within int64

_GROUPING = " '\u00a0\u202f\u2009\u2019"
# Wider than what `numbers` takes, so that a column of prices is refused, and not passed over as text.
_LIKE_A_NUMBER = (
    rf"(?i)^[-+\x{{2212}}(]?[$€£]?([.,]?\pN([\pN.,{_GROUPING}]*[\pN.])?(e[-+]?\d+)?|inf|infinity) ?[-)%€]?$"
    r"|^[-+]?(\d*[.,]\d*d[-+]|\d+d\+)\d+$"  # as Fortran writes them. 1D-2 and 3D4 are codes.
)
# Whatever `DATE_PATTERN` matches has this in it. That pattern takes longer to compile than a sample takes to search.
_LIKE_A_DATE = rf"(?i)\d[-/: tqmw]|\d\.\d+\.|{'|'.join(name for name in MONTHS if len(name) == 3)}"


def strings(values: Any) -> pa.Array:
    return pa.array(values, pa.large_string())


def matching(texts: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(False)  # type: ignore[no-any-return]


def joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    texts = (pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, between))
    return pc.binary_join_element_wise(*texts)


def or_null(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, ""), None, texts)


def kinds_of(texts: pa.Array) -> Array:
    """Of trimmed cells."""
    kinds = np.where(matching(texts, _LIKE_A_NUMBER), NUMBER, TEXT).astype(np.int8)
    if matching(texts, _LIKE_A_DATE).any():
        kinds[matching(texts, DATE_PATTERN)] = DATE
    kinds[pc.is_in(texts, strings(MISSING_MARKERS)).to_numpy(False)] = MISSING
    kinds[pc.binary_length(texts).to_numpy() == 0] = EMPTY
    return kinds


def _shows_decimal(mark: str) -> str:
    """A pattern for the numbers that can be read only with this decimal mark."""
    own, other = re.escape(mark), re.escape("," if mark == "." else ".")
    return (
        rf"^\D?((\d{{4,}}|0|){own}\d+|\d+{own}(\d{{1,2}}|\d{{4,}})|\d+{own}\d+[eEdD][-+]?\d+"
        rf"|\d{{1,3}}([{other}{_GROUPING}]\d{{3}})+{own}\d+|\d{{1,3}}({other}\d{{3}}){{2,}})$"
    )


def decimal_mark(texts: pa.Array, delimiter: str) -> str | None:
    """From cells that are like numbers. None if they do not show one."""
    points, commas = (int(matching(texts, _shows_decimal(mark)).sum()) for mark in ".,")
    if points or commas:
        return "." if points >= commas else ","
    with_point, with_comma = (matching(texts, rf"^\D?\d{{1,3}}[{mark}]\d{{3}}$") for mark in ".,")
    if delimiter == ";" and with_comma.any() and not with_point.any():
        return ","
    if with_comma.any() or (delimiter == ";" and 0 < with_point.sum() < len(texts) / 2):
        example = texts[int((with_comma if with_comma.any() else with_point).argmax())].as_py()
        raise ambiguous(
            f"In {quoted(example)}, the mark may start the decimals or group thousands. Set decimal to '.' or ','."
        )
    return None


def _as_floats(texts: pa.Array) -> Array:
    return texts.cast(pa.float64()).to_numpy(False, writable=True)  # type: ignore[no-any-return]


def _plain(texts: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers as Arrow reads them. Thousands are told from decimals only where the decimal mark is known."""
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.is_in(texts, strings(MISSING_MARKERS)), None, pc.replace_substring(texts, "\u2212", "-"))
    if decimal:
        marks = f"[{',' if decimal == '.' else '.'}{_GROUPING}]"
        if (grouped := matching(texts, rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{decimal}]\d*)?$")).any():
            texts = pc.if_else(grouped, pc.replace_substring_regex(texts, marks, ""), texts)
    if decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "!"), ",", ".")
    return texts


def _with_e(plain: pa.Array) -> pa.Array:
    """Fortran writes 1.5D+01."""
    return pc.replace_substring_regex(plain, r"[dD]([-+]\d+)$", r"e\1")


def _is_sound(plain: pa.Array) -> Array:
    sound = matching(plain, r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$")
    return sound | plain.is_null().to_numpy(False)  # type: ignore[no-any-return]


def numbers(texts: pa.Array, decimal: str | None, where: Callable[[int], str]) -> Array:
    """NaN where a value is missing."""
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            return _as_floats(texts)
    plain = _plain(texts, decimal)
    with suppress(pa.ArrowInvalid):
        return _as_floats(plain)
    try:
        return _as_floats(plain := _with_e(plain))
    except pa.ArrowInvalid:
        index = int(_is_sound(plain).argmin())
        raise _no_number(texts[index].as_py().strip(), where(index), decimal) from None


def numbers_or_nan(texts: pa.Array, decimal: str | None) -> Array:
    plain = _plain(texts, decimal)
    if not (sound := _is_sound(plain)).all():
        sound = _is_sound(plain := _with_e(plain))
    return _as_floats(pc.if_else(sound, plain, None))


def _no_number(text: str, where: str, decimal: str | None) -> Invalid:
    other = "." if decimal == "," else ","
    if re.fullmatch(rf"[-+]?[\d.,]*[{other}]\d+", text):
        mend = f"If the file's decimal mark is '{other}', set decimal to that. It cannot have both."
    else:
        mend = "Write a plain number, or leave it empty if it is missing."
    return bad_file(f"{where} has {quoted(text)}, which is no number. {mend}")
