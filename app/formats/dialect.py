"""How delimited text is written: what is between its cells, and where its header and its data start."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, quoted
from app.formats import cells, vocabulary
from app.formats.cells import DATE, EMPTY, MISSING, NUMBER, TEXT
from app.formats.grid import key_of
from app.formats.options import Reading
from app.formats.source import ambiguous, bad_file, decoded, lines_of
from app.kernels.jit import Array

_PREAMBLE = 200  # rows in which the header is looked for
_SAMPLE_CELLS = 1 << 21
_CLOCKS = ("time", "timestamp", "date", "datetime")

csv.field_size_limit(1 << 24)


def split(text: str, delimiter: str, first: int = 1) -> pa.Array:
    """A list of cells for each row, of which the first is number `first` in the file."""
    if '"' not in text:
        lines = cells.strings(lines_of(text))
        if delimiter == " ":
            return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        return pc.split_pattern(lines, delimiter)
    rows: list[list[str]] = []
    try:
        for row in csv.reader(io.StringIO(text, ""), delimiter=delimiter, skipinitialspace=True, strict=True):
            rows.append(row)
    except csv.Error:
        raise bad_file(
            f"line {first + len(rows)} has a quotation mark that is not closed, or text after a closing one. "
            "Put the whole cell in quotation marks, and double those within it."
        ) from None
    return pa.array(rows, pa.list_(pa.large_string()))


def end_of_rows(text: memoryview, delimiter: str, count: int) -> tuple[int, int]:
    """Where the first `count` rows end, as `split` counts them, and how many of them the text has."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.finditer(rb"[^\r\n]*(\r\n?|\n)|[^\r\n]+", text):
            end = line.end()
            yield decoded([line[0]])

    found = sum(1 for _ in islice(csv.reader(lines(), delimiter=delimiter, skipinitialspace=True), count))
    return end, found


def places(rows: pa.Array, columns: Array) -> Array:
    """(rows, columns): where each cell is in the flattened rows. One past their end, for a cell that a row lacks."""
    offsets = rows.offsets.to_numpy().astype(np.int64) - rows.offsets[0].as_py()
    return np.where(columns < np.diff(offsets)[:, None], offsets[:-1, None] + columns, offsets[-1])  # type: ignore[no-any-return]


def flattened(rows: pa.Array) -> pa.Array:
    """With an empty cell at the end, for `places`."""
    return pa.concat_arrays([rows.flatten(), cells.strings([""])])


def _understood(lines: list[str], delimiter: str) -> int:
    """How many characters the delimiter turns into numbers and dates."""
    try:
        rows = split("\n".join(lines), delimiter)
    except Invalid:
        rows = split("\n".join(lines).replace('"', ""), delimiter)
    if 2 * np.count_nonzero(pc.list_value_length(rows).to_numpy() > 1) < len(rows):
        return -1
    texts = pc.utf8_trim_whitespace(rows.flatten())
    return int((pc.binary_length(texts).to_numpy() + 1)[np.isin(cells.kinds_of(texts), (MISSING, NUMBER, DATE))].sum())


def delimiter_of(text: str, options: Reading) -> str:
    if options.delimiter:
        return options.delimiter
    if hint := re.match(r'"?sep=([\t,;|])', text):
        return hint[1]
    lines = [line[:2000] for line in lines_of(text)[options.skip_rows :] if line.strip()][: 2 * _PREAMBLE]
    body = lines[len(lines) // 2 :]
    if all(re.fullmatch(r"\s*-?\d+(,\d+)?\s*", line) for line in body) and any("," in line for line in body):
        above = [line for line in lines if re.search(r"^,|[^\d\s,-]", line)]
        if options.decimal == "," or (above and "," not in above[-1]):
            return ";"
        if not above and not options.decimal:
            raise ambiguous(
                f"{quoted(body[-1])} may be two columns, or one with a decimal comma. Set delimiter or decimal to ','."
            )
    scores = {mark: _understood(body, mark) for mark in "\t;|, " if any(mark in line for line in body)}
    if " " in scores:  # spaces also pad other delimiters, and lie within text and dates
        scores[" "] //= 2
        words = [line for line in lines[: len(lines) // 2] if not re.search(r"\d", line)][-1:]  # a header, if any
        if words and any(mark in words[0] and len({line.count(mark) for line in body + words}) == 1 for mark in ";|,"):
            del scores[" "]
    best = max(scores, key=scores.__getitem__, default=",")
    return best if scores.get(best, -1) >= 0 else ","


class Sample(NamedTuple):
    """The first rows of a file, trimmed, and padded to one width."""

    texts: pa.Array
    places: Array  # (rows, columns), into `texts`
    kinds: Array  # (rows, columns)
    sizes: Array  # cells in each row, as written

    @classmethod
    def of(cls, rows: pa.Array) -> "Sample":
        sizes = pc.list_value_length(rows).to_numpy()
        count = max(4, int(np.sum(np.maximum.accumulate(sizes) * np.arange(len(sizes)) < _SAMPLE_CELLS)))
        rows, sizes = rows[:count], sizes[:count]
        texts, at = pc.utf8_trim_whitespace(flattened(rows)), places(rows, np.arange(sizes.max(initial=1)))
        return cls(texts, at, cells.kinds_of(texts)[at], sizes)

    def only(self, rows: Array) -> "Sample":
        return Sample(self.texts, self.places[rows], self.kinds[rows], self.sizes[rows])

    def row(self, row: int) -> list[str]:
        return self.texts.take(self.places[row, : self.sizes[row]]).to_pylist()  # type: ignore[no-any-return]

    def filled(self) -> Array:
        return np.count_nonzero(self.kinds != EMPTY, axis=1)  # type: ignore[no-any-return]

    def column_kinds(self) -> Array:
        """What most of each column's cells are."""
        counts = np.stack([(self.kinds == kind).sum(axis=0) for kind in (NUMBER, DATE, TEXT)])
        return np.where(counts.any(axis=0), NUMBER + counts.argmax(axis=0), self.kinds.max(axis=0, initial=EMPTY))  # type: ignore[no-any-return]


class Start(NamedTuple):
    header: int | None  # its row
    data: int  # the first row
    lower: int | None = None  # a second row of names, where those of the first repeat


def _is_ruler(values: Array) -> bool:
    steps = np.diff(values)
    return len(steps) > 0 and bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def _names_columns(sample: Sample, row: int, kinds: Array, line: int) -> bool:
    """Whether a row that is mostly numbers is a header all the same, as 0,1,2 or country,2001,2002 is."""
    words = [key_of(text) for text in sample.texts.take(sample.places[row, sample.kinds[row] == TEXT]).to_pylist()]
    numeric = np.flatnonzero((kinds == NUMBER) & (sample.kinds[row] == NUMBER))[:1000]
    below = sample.places[row : row + 20, numeric]
    if len(below) < 2 or not len(numeric):
        return False
    texts = pc.replace_substring(sample.texts.take(below.ravel()), ",", ".")
    own, *rest = cells.numbers_or_nan(texts, None).reshape(below.shape)
    if np.isinf([own, *rest]).any():
        return False
    whole, others = bool(cells.matching(texts[: len(own)], r"^\d+$").all()), np.array(rest)
    ruler = (whole or len(own) > 3) and (_is_ruler(own) or _is_ruler(own[::-1]))
    mismatched = ((sample.kinds[row] == TEXT) & (kinds != TEXT)).any()
    named = any(len(word) > 1 and vocabulary.is_known(word) for word in words)
    if (named and (ruler or mismatched or (whole and (np.diff(own) > 0).all()))) or (
        ruler and (mismatched or sample.kinds[row, 0] == EMPTY)
    ):
        return True
    fractions = bool((np.floor(others) < others).any())
    *levels, last = sample.row(row)
    if levels and not any(levels) and last == "0" and (sample.kinds[row + 1 :, 0] != EMPTY).all():  # pandas' Series
        return True
    unnamed = len(kinds) == 1 and whole and own[0] == 0 and (np.floor(others) < others).all()  # as pandas has it
    if not unnamed and (not ruler or _is_ruler(rest[0])):
        return False
    counts = whole and ruler and abs(own[1] - own[0]) == 1
    if counts and (own.min() >= 1800 or (fractions and own.min() == 0) or (len(own) >= 8 and own.min() <= 1)):
        return True
    if len(own) < 5 and (words or not (whole and own.min() <= 1 and (fractions or own.min() == 0))):
        return False
    raise ambiguous(
        f"line {line}, which starts {quoted(sample.row(row)[:3])}, may name the columns or hold values. "
        "Set header to true or false."
    )


def _has_known_name(names: list[str]) -> bool:
    return any(vocabulary.is_known(key_of(name)) for name in names[:1000] if len(name) > 1)


def _has_role_name(names: list[str]) -> bool:
    return any(vocabulary.has_role(key_of(name)) for name in names[:1000] if len(name) > 1)


def _repeats(names: list[str]) -> bool:
    return len({*names, ""}) - 1 < len(names) - names.count("")


def _best_header(sample: Sample, rows: Array, kinds: Array) -> int:
    """Names are known words, or at least distinct. Groups above them and units below them are neither."""

    def merit(row: int) -> tuple[bool, bool, int]:
        names = sample.row(row)[:1000]
        details = ((sample.kinds[row] == NUMBER) & (kinds == EMPTY)).any()  # such as a rate, beside the units
        filled = [name for name in names if name]
        if key_of(names[0]) in vocabulary.IDS + vocabulary.LABELS and key_of(sample.row(row + 1)[0]) in _CLOCKS:
            return False, False, 0  # the word is said of its own row
        if not details and 2 * len(filled) > len(names) and _has_role_name(names):
            return True, True, len(filled)
        return not (details or _repeats(names)) and all(names[1:-1]), _has_known_name(names), len(set(filled))

    return max(rows.tolist(), key=merit)  # type: ignore[no-any-return]


def paired(upper: list[str], lower: list[str]) -> list[str]:
    """Names from two rows. A group's name may stand above only the first of its columns."""
    spread: Iterator[str] = accumulate(upper, lambda last, name: name or last)
    groups = [*spread]
    above, below = Counter(groups), Counter(lower)

    def joined(own: str, group: str, name: str) -> str:
        """A name such as label stays as it is, or its column would lose its role."""
        sole = [one for one, count in ((own, above[own]), (name, below[name])) if count == 1 and len(one) > 1]
        known = (one for fits in (vocabulary.is_time, vocabulary.is_known) for one in sole if fits(key_of(one)))
        return next(known, f"{group} {name}".strip() if name not in ("", own) else own)

    return [joined(*column) for column in zip(upper, groups, lower, strict=True)]


def check_no_lost_role(words: list[str], line: int, above: int) -> None:
    """Without a header that cannot be matched to the columns, its ids or labels would pass for values."""
    if lost := [word for word in words if key_of(word) in ("id", "label", "labels", "class", "target")]:
        raise ambiguous(
            f"line {line} names the column {quoted(lost[0])}, but does not have one word for each column. Give each a "
            f"name without spaces, or set header to false, skip_rows to {above}, and label_column or id_column."
        )


def states_sizes(names: list[str], width: int) -> bool:
    """Whether a row is as scikit-learn's 150,4,setosa,…: the numbers of rows and of values, and then the classes."""
    counts = len(names) > 3 and width > 2 and names[0].isdecimal() and names[1] == str(width - 1)
    return counts and bool((cells.kinds_of(cells.strings(names[2:])) == TEXT).all())


def _with_pair(sample: Sample, rows: Array, header: int, data: int) -> Start:
    """Where the header's names repeat, the row below or above it may tell them apart."""
    for upper in (header, header - 1) if _repeats(sample.row(header)) else ():
        alike = 0 <= upper < data - 1 and sample.sizes[upper] == sample.sizes[upper + 1]
        if alike and not _repeats(paired(sample.row(upper), sample.row(upper + 1))):
            return Start(int(rows[upper]), int(rows[data]), int(rows[upper + 1]))
    return Start(int(rows[header]), int(rows[data]))


def start_of(whole: Sample, options: Reading) -> Start:
    """A row that has a number or a date where the data do is never passed over, unless it is above the header."""
    rows = np.flatnonzero(whole.filled())
    remarks = cells.matching(whole.texts.take(whole.places[rows, 0]), r"^(sep=|```)")
    if not len(rows := rows[(rows >= (options.skip_rows or 0)) & ~remarks]):
        raise Invalid("empty_file", "The file holds no series.")
    if options.header is not None and options.skip_rows is not None:
        return Start(int(rows[0]), int(rows[0]) + 1) if options.header else Start(None, int(rows[0]))
    sample = whole.only(rows)
    body = sample.only(np.arange(len(rows) // 2, len(rows)))
    kinds, filled = body.column_kinds(), sample.filled()[:_PREAMBLE]
    typed, top = np.isin(kinds, (MISSING, NUMBER, DATE)), sample.kinds[:_PREAMBLE]
    width = max(1, int(np.median(body.filled())))
    if options.header is None and (kinds[:width] == NUMBER).all() and states_sizes(sample.row(0), width):
        return Start(int(rows[0]), int(rows[0]) + 1)
    hits = (typed & ((top == kinds) | ((top == NUMBER) & (kinds == MISSING)))).sum(axis=1)
    misses = (typed & (top >= NUMBER)).sum(axis=1) - hits
    dashes = cells.matching(sample.texts, "^-*$")[sample.places[:_PREAMBLE]].all(axis=1)  # as a row of no units has
    fits = (hits > misses) | ((misses == 0) & ~dashes & (typed & (top == MISSING)).any(axis=1))
    if not fits.any():
        if len(rows) == 1:
            raise Invalid("empty_file", "The file holds no series: it has one row, and that is not numbers.")
        return Start(int(rows[0]), int(rows[0]) + 1) if options.header is not False else Start(None, int(rows[0]))
    # A detail such as "Rate,100" fits a table of numbers, but is narrower than the header below it.
    wide = (2 * filled > width) & ~((filled == 2) & (width > 3))
    wide |= (top[:, 0] == EMPTY) & (top[:, width - 1] == TEXT) & (filled < width)  # below an index with no name
    headings = np.flatnonzero(wide & ~fits & (hits == 0))
    detail = (filled < width) & ((top[:, 0] == TEXT) | ~wide)
    passed = detail & (np.arange(len(fits)) < headings[:1].sum())
    # So are details of any width, above a row of known names that comes before the first flawless row.
    flawless = np.flatnonzero(fits & (misses == 0) & (filled == width))[:1].sum()
    passed[: next((row for row in headings[headings < flawless] if _has_known_name(sample.row(row))), 0)] = True
    data = np.flatnonzero(fits & ~passed)
    first = int(data[0] if len(data) else fits.argmax())
    above = np.flatnonzero((wide & ~fits)[:first])
    if options.header is False:
        return Start(None, int(rows[first if not len(above) else above[0]]))
    if len(above):
        together = np.split(above, np.flatnonzero(np.diff(rows[above]) > 1) + 1)[-1]
        header = int(together[0]) if options.skip_rows is not None else _best_header(sample, together, kinds)
        if options.header or not hits[header] or _is_named(sample.row(header)):
            later = np.flatnonzero(hits[header + 1 : first])
            return _with_pair(sample, rows, header, header + 1 + later[0] if len(later) else first)
        return Start(None, int(rows[header]))
    if options.header or _names_columns(sample, first, kinds, int(rows[first]) + 1):
        return Start(int(rows[first]), int(rows[first]) + 1)
    return Start(None, int(rows[first]))


def _is_named(names: list[str]) -> bool:
    """Whether a row that is partly numbers or dates is a header, and not data with a bad cell."""
    kinds = cells.kinds_of(cells.strings(names))
    words = [key_of(name) for name, kind in zip(names, kinds, strict=True) if kind == TEXT]
    return bool((kinds == DATE).sum() > 1 or len(words) > 2 or any(map(vocabulary.is_known, words)))
