"""The commands. Each imports what it needs when it runs, so that the others start quickly."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.options import with_options
from app.errors import Invalid, WavekinError
from app.formats.options import Importing, Reading

if TYPE_CHECKING:
    from app.cli.client import Client

commands = typer.Typer(
    help="Similarity search and classification for time series.", no_args_is_help=True, add_completion=False
)

LOCAL = "http://127.0.0.1:8000"

Url = Annotated[str, typer.Option(envvar="WAVEKIN_URL", help="The server. Its key is taken from WAVEKIN_API_KEY.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the server's reply as JSON.")]
File = Annotated[
    Path,
    typer.Argument(
        exists=True, dir_okay=False, help="CSV, TSV, .ts, .tsf, .arff, Parquet, Arrow, .npy, JSON Lines or .xlsx."
    ),
]
K = Annotated[int | None, typer.Option("--k", "-k", help="How many neighbours.")]
MeasureOption = Annotated[str | None, typer.Option(help="euclidean, dtw, adtw, msm, dcs, learned or auto.")]
Params = Annotated[str | None, typer.Option(help="The measure's parameters, as JSON.")]
Filter = Annotated[str | None, typer.Option(help="A filter on the label and metadata, as JSON.")]
MaxDistance = Annotated[float | None, typer.Option(help="Leave out series that are further than this.")]


def _client(url: str) -> "Client":
    from app.cli.client import Client

    return Client(url)


def _show(reply: Any, as_json: bool, headers: list[str], rows: Iterable[Iterable[Any]]) -> None:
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


@commands.command()
def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    worker: Annotated[bool, typer.Option(help="Run a worker beside the API.")] = True,
    processes: Annotated[int, typer.Option(min=1, help="API processes. Each holds every index in memory.")] = 1,
    demo: Annotated[bool, typer.Option("--demo", help="Add a small collection called demo.")] = False,
) -> None:
    """Run the API and a worker."""
    from app.cli import service

    service.serve(host, port, processes, worker=worker, with_demo=demo)


@commands.command()
def worker() -> None:
    """Run a worker alone."""
    from app.cli import service

    service.work()


@commands.command("import")
@with_options(Importing, but="filename")
def import_file(collection: str, file: File, url: Url = LOCAL, as_json: AsJson = False, **options: Any) -> None:
    """Import a file, creating the collection if it is missing."""
    from rich.console import Console
    from rich.progress import Progress

    client, console = _client(url), Console(stderr=True)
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
    _show(job, as_json, ["imported", collection], rows)


@commands.command()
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
    size = _client(url).download(
        file, "collections", collection, "export", params={"format": kind, "filter": filter or ""}
    )
    reply = {"file": str(file), "format": kind, "bytes": size}
    _show(reply, as_json, [*reply], [reply.values()])


def _search(
    url: str, collection: str, verb: str, file: Path, options: dict[str, Any], **fields: Any
) -> tuple[list[Any], list[dict[str, Any]]]:
    """What the file calls each of its series, and the replies. The file is read here, as an import would read it."""
    import orjson

    from app.cli.queries import queries_of

    for name in ("params", "filter"):
        try:
            fields[name] = orjson.loads(fields[name] or "null")
        except orjson.JSONDecodeError as error:
            raise Invalid("bad_json", f"--{name} is not JSON: {error.msg}.") from None
    client, names, results = _client(url), [], []
    for own, queries in queries_of(file, options, client.call("GET", "collections", collection), fields["k"] or 10):
        body = orjson.dumps(fields | {"queries": queries}, option=orjson.OPT_SERIALIZE_NUMPY)
        results += client.call("POST", "collections", collection, verb, "batch", content=body)["results"]
        names += own
    return names, results


@commands.command()
@with_options(Reading)
def query(
    collection: str,
    file: File,
    k: K = None,
    measure: MeasureOption = None,
    params: Params = None,
    filter: Filter = None,
    max_distance: MaxDistance = None,
    recall: Annotated[float | None, typer.Option(help="A target below 1, for a faster search.")] = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find the nearest stored series to each series in a file."""
    fields = {"k": k, "measure": measure, "params": params, "filter": filter, "max_distance": max_distance}
    names, results = _search(url, collection, "query", file, options, recall=recall, **fields)
    rows = (
        (name, one["id"], one["distance"], one["label"])
        for name, result in zip(names, results, strict=True)
        for one in result["neighbors"]
    )
    _show({"results": results}, as_json, ["query", "neighbour", "distance", "label"], rows)


@commands.command()
@with_options(Reading)
def classify(
    collection: str,
    file: File,
    k: K = None,
    measure: MeasureOption = None,
    params: Params = None,
    filter: Filter = None,
    max_distance: MaxDistance = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Classify each series in a file."""
    fields = {"k": k, "measure": measure, "params": params, "filter": filter, "max_distance": max_distance}
    names, results = _search(url, collection, "classify", file, options, **fields)
    rows = (
        (name, result["label"], result["measure"], next((one["id"] for one in result["neighbors"]), None))
        for name, result in zip(names, results, strict=True)
    )
    _show({"results": results}, as_json, ["query", "label", "measure", "nearest"], rows)


@commands.command()
def collections(url: Url = LOCAL, as_json: AsJson = False) -> None:
    """List the collections."""
    reply = _client(url).call("GET", "collections")
    rows = (
        (
            one["name"],
            one["count"],
            one["length"],
            len(one["labels"]),
            one["index"]["summary"],
            one["classifier"]["measure"],
        )
        for one in reply["collections"]
    )
    _show(reply, as_json, ["name", "series", "length", "classes", "index", "classifier"], rows)


@commands.command()
def jobs(url: Url = LOCAL, as_json: AsJson = False) -> None:
    """List the newest jobs."""
    reply = _client(url).call("GET", "jobs")
    rows = (
        (
            job["id"],
            job["kind"],
            job["collection"],
            job["state"],
            f"{job['progress']:.0%}",
            (job["error"] or {}).get("message"),
        )
        for job in reply["jobs"]
    )
    _show(reply, as_json, ["id", "kind", "collection", "state", "progress", "error"], rows)


def cli() -> None:
    try:
        commands()
    except WavekinError as error:
        sys.exit(f"wavekin: {error.message}")
