"""Excel workbooks. A sheet's cells are read as those of a CSV are."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils import column_index_from_string

from app import limits
from app.errors import Invalid, WavekinError, quoted
from app.formats import layouts
from app.formats.batch import Batch
from app.formats.delimited import Delimited, as_chunks
from app.formats.source import Source, ambiguous, bad_file

_LOOK = 200  # rows in which a sheet must have numbers
_ROWS = 1 << 20  # of a sheet
_MERGED_DOWN = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):\1(\d{1,7})["']""")


@contextmanager
def _reading() -> Iterator[None]:
    """openpyxl has no errors of its own for a damaged file, and warns of styles and extensions that it drops."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (WavekinError, MemoryError):
        raise
    except Exception as error:
        raise bad_file(
            f"This is not a whole .xlsx workbook ({quoted(str(error))}). Save it again, with no password."
        ) from None


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    return "" if cell is None else str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    rows = islice(sheet.iter_rows(values_only=True), _ROWS)
    while True:
        with _reading():
            some = [*islice(rows, _LOOK)]
        if not some:
            return
        yield from some


def _merged_down(sheet: Any) -> dict[int, dict[int, int]]:
    """By their first row and their column, the last rows of merged cells. openpyxl skips these when it streams."""
    found, text = dict[int, dict[int, int]](), b""
    with _reading(), sheet._get_source() as file:
        while piece := file.read(1 << 20):
            for letters, first, last in _MERGED_DOWN.findall(text := text[-64:] + piece):
                found.setdefault(int(first), {})[column_index_from_string(letters.decode()) - 1] = int(last)
    return found


def _texts(sheet: Any, merged: dict[int, dict[int, int]]) -> Iterator[list[str]]:
    """A cell that is merged downwards, as in pandas' index of several levels, counts for each of its rows."""
    width, spans = 0, dict[int, tuple[int, str]]()
    for number, row in enumerate(_cells(sheet), 1):
        width = max(width, len(row))
        texts = [*map(_text, row), *[""] * (width - len(row))]
        spans |= {at: (last, texts[at]) for at, last in merged.get(number, {}).items() if at < width}
        for at, (last, text) in spans.items() if any(texts) else ():
            texts[at] = text if number <= last else texts[at]
        yield texts


def _count_numbers(sheet: Any) -> int:
    return sum(type(cell) in (int, float) for row in islice(_cells(sheet), _LOOK) for cell in row)


def _sheet(source: Source, book: Any) -> Any:
    sheets, wanted = book.worksheets, source.options.sheet
    names = [sheet.title for sheet in sheets]
    if wanted:
        for choices in ([name.casefold() for name in names], [str(at + 1) for at in range(len(names))]):
            if wanted.casefold() in choices:
                return sheets[choices.index(wanted.casefold())]
        raise Invalid("unknown_sheet", f"The workbook has no sheet {quoted(wanted)}. It has {quoted(names)}.")
    if not (visible := [sheet for sheet in sheets if sheet.sheet_state == "visible"]):
        raise Invalid("empty_file", "The workbook shows no sheet of cells.")
    counts = [_count_numbers(sheet) for sheet in visible]
    if (
        len(tables := [sheet.title for sheet, count in zip(visible, counts, strict=True) if 10 * count > max(counts)])
        > 1
    ):
        raise ambiguous(f"The sheets {quoted(tables)} all hold numbers. Set sheet to one of them, and import each.")
    chosen = visible[counts.index(max(counts))]
    if len(names) > 1:
        source.note(f"The other sheets, {quoted([name for name in names if name != chosen.title])}, were left out.")
    return chosen


def read(source: Source) -> Iterator[Batch]:
    with source.path.open("rb") as file:
        with _reading():
            source.check_unpacked(size := sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            if size > limits.WORKBOOK_BYTES:
                raise Invalid(
                    "file_too_large", f"The workbook unpacks to over {limits.WORKBOOK_BYTES >> 20} MiB. Save it as CSV."
                )
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            sheet, size = _sheet(source, book), source.size()
            source.report["sheet"] = sheet.title
            merged = _merged_down(sheet)

            def rows() -> Iterator[list[str]]:
                for number, row in enumerate(_texts(sheet, merged), 1):
                    if number % 10_000 == 0:
                        source.progress(file.tell() / size)
                    yield row

            yield from layouts.read(source, Delimited(source, as_chunks(rows), delimiter=",", unit="row"))
