"""What the commands print."""

import json
from collections.abc import Iterable
from typing import Any


def show(reply: Any, as_json: bool, headers: list[str], rows: Iterable[Iterable[Any]]) -> None:
    if as_json:
        print(json.dumps(reply))
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*headers, box=None)
    for row in rows:
        cells = ("" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row)
        table.add_row(*(Text(cell if cell.isprintable() else repr(cell)) for cell in cells))
    Console().print(table)
