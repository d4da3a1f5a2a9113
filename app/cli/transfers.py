"""The commands that move a file into a collection, and out."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.arguments import LOCAL, AsJson, File, Filter, Url, connect
from app.cli.display import show
from app.cli.options import with_options
from app.errors import Invalid
from app.formats.options import Importing


@with_options(Importing, but="filename")
def import_file(collection: str, file: File, url: Url = LOCAL, as_json: AsJson = False, **options: Any) -> None:
    """Import a file, creating the collection if it is missing."""
    from rich.console import Console
    from rich.progress import Progress

    client, console = connect(url), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        with bars.open(file, "rb", description="Sending") as stream:
            chunks, params = iter(lambda: stream.read(1 << 20), b""), {"filename": file.name, **options}
            job = client.call("POST", "collections", collection, "imports", params=params, content=chunks)
        bar = bars.add_task("Importing", total=1)
        job = client.wait_for(job, lambda done: bars.update(bar, completed=done))
    rows = (
        (field, one)
        for field, value in job["result"].items()
        for one in (value if field == "notes" else [", ".join(value) if isinstance(value, list) else value])
        if one not in (None, "")
    )
    show(job, as_json, ["imported", collection], rows)


def export(
    collection: str,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="Its ending gives the format.")],
    format: Annotated[str | None, typer.Option(help="parquet, csv or ts, in place of the ending.")] = None,
    filter: Filter = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Save a collection as Parquet, CSV or .ts."""
    if file.exists() and not force:
        raise Invalid("file_exists", f"{file} exists. Give --force to replace it.")
    kind = format or file.suffix.lower().removeprefix(".")
    size = connect(url).download(
        file, "collections", collection, "export", params={"format": kind, "filter": filter or ""}
    )
    reply = {"file": str(file), "format": kind, "bytes": size}
    show(reply, as_json, [*reply], [reply.values()])
