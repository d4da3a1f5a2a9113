"""Arguments that several commands take."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.errors import Invalid

if TYPE_CHECKING:
    from app.cli.client import Client

LOCAL = "http://127.0.0.1:8000"
STANDARD = Path("-")  # stdin or stdout


def checked_name(name: str | None) -> str | None:
    """It becomes a step of a URL, where a slash would lead to another route."""
    if name is not None and not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise typer.BadParameter("use letters, digits, _, . and -.")
    return name


def json_object(text: str | None) -> Any:
    """Typer has no type for a parsed object, so an option that is checked by this is parsed again where it is used."""
    try:
        if text is not None and not isinstance(json.loads(text), dict):
            raise ValueError("it has no braces")
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"""not a JSON object ({error}). Write one as '{{"key": 1}}'.""") from None
    return text


Url = Annotated[
    str, typer.Option(envvar="WAVEKIN_URL", metavar="URL", help="The server. Its key is taken from WAVEKIN_API_KEY.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Collection = Annotated[str, typer.Argument(metavar="COLLECTION", callback=checked_name, help="The collection's name.")]
File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        allow_dash=True,
        help="CSV, TSV, .ts, .tsf, .arff, Parquet, Arrow, .npy, JSON Lines or .xlsx; - is stdin.",
    ),
]
Filter = Annotated[
    str | None, typer.Option(metavar="JSON", callback=json_object, help="Only series with this label or metadata.")
]


def connect(url: str) -> "Client":
    from app.cli.client import Client  # httpx takes as long to import as the help takes to print

    return Client(url)


def name_of(file: Path) -> str:
    """The file's name as it can go into a URL, also if it is not UTF-8."""
    return os.fsencode(file.name).decode(errors="replace")


@contextmanager
def on_disk(file: Path) -> Iterator[Path]:
    """The file, or a copy if it is a pipe, since files are read more than once."""
    try:
        if file != STANDARD and file.is_file():
            yield file
            return
        with TemporaryDirectory() as folder:
            copy = Path(folder, "stdin" if file == STANDARD else file.name)
            with nullcontext(sys.stdin.buffer) if file == STANDARD else file.open("rb") as pipe, copy.open("wb") as out:
                shutil.copyfileobj(pipe, out)
            yield copy
    except OSError as error:
        raise Invalid("cannot_read", f"{file} cannot be read: {error.strerror}.") from None
