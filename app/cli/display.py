"""What the commands print. Results go to stdout and remarks to stderr, and users' text is only ever shown as text."""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from app.cli import exits
from app.errors import Invalid, printable

_WIDEST = 40  # a longer cell is shown whole, but does not widen its column


class Styled(NamedTuple):
    value: Any
    style: str


def drop_output() -> None:
    """Once stdout has failed, or its flush at exit would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write(data: str | bytes) -> None:
    try:
        sys.stdout.buffer.write(data.encode(sys.stdout.encoding, "backslashreplace") if isinstance(data, str) else data)
        sys.stdout.buffer.flush()
    except OSError as error:
        drop_output()
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(exits.BROKEN_PIPE) from None
        raise Invalid("cannot_write", f"The output cannot be written: {error.strerror}.") from None


def say(text: str) -> None:
    write(printable(text) + "\n")


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def write_json(reply: Any) -> None:
    write(json.dumps(reply) + "\n")  # in ASCII, so no control character gets through


def text_of(value: Any) -> str:
    if value is None or isinstance(value, str):  # as most cells are
        return printable(value) if value else ""
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return ", ".join(f"{name} {text_of(one)}" for name, one in value.items())
    if isinstance(value, list):
        return ", ".join(map(text_of, value))
    return printable(str(value))


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


class Table:
    """Aligned columns that are printed as they come. Rich's own table holds all rows, and cuts ids short to fit."""

    def __init__(self, *headers: str, right: Sequence[str] = ()) -> None:
        self._console, self._right = Console(), [header in right for header in headers]
        self._widths, self._templates = [0] * len(headers), dict[str, str]()
        self._unwritten: list[Sequence[Any]] = [[Styled(header, "bold") for header in headers]] if any(headers) else []

    def _styled(self, text: str, style: str) -> str:
        """Rich is asked once for each style, since it takes longer over a cell than the search did."""
        if style not in self._templates:
            with self._console.capture() as captured:
                self._console.print(Segments([Segment("%s", Style.parse(style))]), crop=False)
            self._templates[style] = captured.get()
        return self._templates[style] % text

    def _column(self, at: int, cells: Sequence[Any]) -> Iterator[str]:
        texts = [text_of(cell.value if isinstance(cell, Styled) else cell) for cell in cells]
        sizes = [len(text) if text.isascii() else cell_len(text) for text in texts]
        width = self._widths[at] = max(self._widths[at], min(_WIDEST, max(sizes)))
        for cell, text, size in zip(cells, texts, sizes, strict=True):
            shown = self._styled(text, cell.style) if text and isinstance(cell, Styled) else text
            spare = " " * (width - size)
            yield spare + shown if self._right[at] else shown + spare

    def write(self, rows: Iterable[Sequence[Any]]) -> None:
        columns = [self._column(*column) for column in enumerate(zip(*self._unwritten, *rows, strict=True))]
        self._unwritten = []
        write("".join("  ".join(line).rstrip(" ") + "\n" for line in zip(*columns, strict=True)))


def write_fields(fields: Iterable[tuple[str, Any]]) -> None:
    """A name and its value on each line, but for those that have none."""
    Table("", "").write((Styled(name, "dim"), value) for name, value in fields if text_of(value))
