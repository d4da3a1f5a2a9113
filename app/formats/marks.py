"""The apostrophe that keeps a text a text in a spreadsheet. The command line uses this too, so it loads no kernels."""

import pyarrow as pa
import pyarrow.compute as pc

from app.formats.vocabulary import MONTH_PATTERN

# What a spreadsheet would run, turn into a number or a date, or trim. A plain whole number survives one.
_NOT_SAFE = (
    r"(?i)^[\s=+\-@'#\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^\pZ|[\pZ\x00-\x1f\x85]$|^[\x00-\x1f\x85]|^(true|false)$"
    rf"|^[$€£(.]?\d([\d\s.,:/%)+\-etz]|[ap]m|{MONTH_PATTERN})*$|^({MONTH_PATTERN})[\s\d.,/-]*\d$"
)
_WHOLE = r"^(0|[1-9]\d{0,10})$"


def _needs_mark(texts: pa.Array) -> pa.Array:
    return pc.and_not(pc.match_substring_regex(texts, _NOT_SAFE), pc.match_substring_regex(texts, _WHOLE))


def marked(texts: pa.Array) -> pa.Array:
    """With an apostrophe before each text that a spreadsheet would not keep as it is."""
    return pc.if_else(_needs_mark(texts), pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def unmarked(texts: pa.Array) -> pa.Array:
    """The inverse of `marked`. Other cells are trimmed, and keep an apostrophe that `marked` would not have put."""
    trimmed, starts = pc.utf8_trim_whitespace(texts), pc.starts_with(texts, "'")
    if not starts.true_count:
        return trimmed
    rest = pc.utf8_slice_codeunits(texts, 1)
    return pc.if_else(pc.and_(starts, _needs_mark(rest)), rest, trimmed)


def tidied(column: pa.Array) -> pa.Array:
    """A dictionary array, with its texts `unmarked`."""
    return pa.DictionaryArray.from_arrays(column.indices, unmarked(column.dictionary), safe=False)
