"""A table's layout and its columns' roles: as the options give them, as an export has them, or else guessed."""

from app.errors import quoted
from app.formats import named, unnamed
from app.formats.grid import Grid
from app.formats.roles import LONG_EXPORT, WIDE_EXPORT, Roles
from app.formats.source import Source, bad_file


def guess(source: Source, grid: Grid) -> Roles:
    roles, names = Roles.given(grid.names, source.options), grid.names
    untouched = roles == Roles(None, None, None, None, None, None)
    if untouched and names[: len(LONG_EXPORT)] == LONG_EXPORT:
        roles = Roles(
            [0], [1], [5], [], [*range(len(LONG_EXPORT), len(names))], "long", [], [2, 3, 4, 6], exported=True
        )
    elif untouched and names == [*WIDE_EXPORT, *(f"t{at}" for at in range(len(names) - len(WIDE_EXPORT)))]:
        roles = Roles([0], [1], [], [], [*range(len(WIDE_EXPORT), len(names))], "rows", [], [2], exported=True)
    elif grid.headed:
        named.guess(source, grid, roles)
    else:
        unnamed.guess(source, grid, roles)
    if not roles.values:
        raise bad_file(
            f"No column of the file holds a series' numbers: its first row is {_first_row(grid)}. "
            "Check that it is a table, and set delimiter, decimal, skip_rows or value_columns."
        )
    return roles


def _first_row(grid: Grid) -> str:
    return quoted([grid.sample(at)[0] for at in range(min(6, len(grid.names)))])
