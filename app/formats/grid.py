"""A table of cells, whatever file it is in. Its first rows are at hand for guessing, and the whole is streamed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import pyarrow as pa

from app.errors import quoted
from app.formats.batch import Namer
from app.kernels.jit import Array


class Block(NamedTuple):
    """Consecutive rows, less the blank ones. An empty text is "", and codes count up as their texts come."""

    cells: dict[int, pa.Array]  # by column. Text is a dictionary array of `large_string`, which may repeat.
    numbers: Array  # (rows, columns); NaN is missing
    lines: range | Array  # each row's number in the file


def key_of(name: str) -> str:
    """A column's name without its case, its punctuation and its unit."""
    name = re.sub(r"(?<=\S)\s*[(\[].*[)\]]$", "", name)
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _line(unit: str, lines: range | Array, index: int) -> str:
    return f"{unit} {lines[index]}"


def namer(unit: str, lines: range | Array) -> Namer:
    """It holds on to nothing but the numbers."""
    return partial(_line, unit, lines)


class Grid(ABC):
    names: list[str]  # "" where a column has none
    kinds: list[int]  # of `cells`
    headed: bool = True
    unit = "row"  # what messages call one
    decimal: str | None = None
    expected_rows = 0  # a guess, which had better be too high
    open_ended = False  # whether a row may go on with more numbers than the first rows have

    @abstractmethod
    def sample(self, column: int) -> list[str]:
        """The column's first cells."""

    @abstractmethod
    def sample_numbers(self, columns: Sequence[int]) -> Array:
        """The columns' first rows, with NaN for whatever is no number."""

    @abstractmethod
    def blocks(self, texts: list[int], numbers: list[int], times: Sequence[int] = ()) -> Iterator[Block]:
        """`times` are those of `texts` that may come as numbers or timestamps, where that is quicker."""

    @cached_property
    def keys(self) -> list[str]:
        return [key_of(name) if name else "" for name in self.names]

    def name(self, column: int) -> str:
        """As an option would name it."""
        return self.names[column] or str(column + 1)

    def shown(self, column: int) -> str:
        named = column < len(self.names) and self.names[column]
        return f"column {quoted(self.names[column]) if named else column + 1}"
