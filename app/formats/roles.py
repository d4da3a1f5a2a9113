"""What each column of a table is for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from app.errors import Invalid, quoted
from app.formats.cells import TEXT
from app.formats.grid import Grid
from app.formats.options import Layout, Reading
from app.formats.source import Source
from app.formats.vocabulary import REMARKS

# The first columns of an export. They fix every role, whatever the channels are called.
WIDE_EXPORT = ["id", "label", "metadata"]
LONG_EXPORT = [*WIDE_EXPORT, "start", "interval", "step", "time"]


def _column(names: Sequence[str], text: str) -> int | None:
    for fold in (str, str.casefold):
        if text and (found := [at for at, name in enumerate(names) if fold(name) == fold(text.strip())]):
            return found[0]
    if text == "last":
        return len(names) - 1
    return int(text) - 1 if re.fullmatch(r"\s*[0-9]{1,9}\s*", text) and 0 < int(text) <= len(names) else None


def _columns(names: Sequence[str], option: str, text: str | None) -> list[int] | None:
    if text is None:
        return None
    if text.casefold() == "none":
        return []
    found: list[int] = []
    for piece in [text] if text in names else text.split(","):
        ends = [_column(names, end) for end in ([piece] if piece in names else piece.split(":", 1))]
        first, last = ends[0], ends[-1]
        if first is None or last is None or first > last:
            known = f"Its columns are {quoted(list(names))}" if any(names) else f"It has {len(names)}, without names"
            raise Invalid("unknown_column", f"{option} is {quoted(piece)}, which the file does not have. {known}.")
        found += range(first, last + 1)
    return found


@dataclass
class Roles:
    """Columns by index. A role is None until it is settled, and empty if no column has it."""

    ids: list[int] | None
    label: list[int] | None
    times: list[int] | None
    channel: list[int] | None
    values: list[int] | None
    layout: Layout | None  # once guessed, None where the rows are points and only all of them can tell
    keys: list[int] = field(default_factory=list)  # those that may tell the series of a long table apart
    others: list[int] = field(default_factory=list)  # metadata
    channels: list[str] | None = None  # in a row: of each equal stretch of `values`
    exported: bool = False

    @classmethod
    def given(cls, names: Sequence[str], options: Reading) -> "Roles":
        fields = ("id_column", "label_column", "time_column", "channel_column", "value_columns")
        ids, label, times, channel, values = (_columns(names, name, getattr(options, name)) for name in fields)
        for name, columns in (("label_column", label), ("channel_column", channel)):
            if columns and len(columns) > 1:
                raise Invalid("unknown_column", f"{name} takes one column.")
        named = [*{*(ids or ()), *(label or ())}, *(times or ()), *(channel or ()), *(values or ())]
        if values == [] or len(set(named)) < len(named):
            raise Invalid("unknown_column", "Each column may have one role, and value_columns cannot be none.")
        return cls(ids, label, times, channel, values, options.layout)

    def free(self, columns: Iterable[int]) -> list[int]:
        """Those that have no role yet."""
        roles = (self.ids, self.label, self.times, self.channel, self.values, self.others)
        taken = {column for role in roles for column in role or ()}
        return [column for column in columns if column not in taken]

    def note_possible_label(self, source: Source, grid: Grid) -> None:
        texts = [grid.shown(at) for at in self.others if grid.kinds[at] == TEXT and grid.keys[at] not in REMARKS]
        if texts and not (self.label or self.exported or source.options.label_column):
            source.note(f"No column is named like a label, so {texts[0]} is metadata. For labels, set label_column.")

    def report(self, names: Sequence[str]) -> dict[str, Any]:
        """In the words of the options."""

        def name(column: int) -> str:
            return names[column] or str(column + 1)

        def spelled(columns: list[int] | None) -> str:
            if columns and len(columns) > 8 and columns == [*range(columns[0], columns[0] + len(columns))]:
                return f"{name(columns[0])}:{name(columns[-1])}"
            return ",".join(map(name, columns[:300])) if columns else "none"

        roles = {"id_column": self.ids, "label_column": self.label, "time_column": self.times}
        roles |= {"channel_column": self.channel} if self.channel else {}
        return {
            "layout": self.layout,
            **{option: spelled(columns) for option, columns in (roles | {"value_columns": self.values}).items()},
            "metadata_columns": [name(column) for column in self.others[:300]],
        }


def first_named(keys: Sequence[str], columns: Iterable[int], words: Sequence[str]) -> list[int]:
    """The column whose name comes earliest in `words`, if there is one."""
    return sorted((at for at in columns if keys[at] in words), key=lambda at: words.index(keys[at]))[:1]
