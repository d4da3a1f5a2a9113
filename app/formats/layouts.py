"""From a table to series."""

from collections.abc import Iterator

from app.formats import guessing, long, wide
from app.formats.batch import Batch
from app.formats.grid import Grid
from app.formats.source import Source


def read(source: Source, grid: Grid) -> Iterator[Batch]:
    roles = guessing.guess(source, grid)
    return (wide if roles.layout == "rows" else long).read(source, grid, roles)  # type: ignore[no-any-return]
