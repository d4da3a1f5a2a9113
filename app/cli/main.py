"""The commands. Each imports what it needs when it runs, so that the others start quickly."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.errors import Invalid, WavekinError

if TYPE_CHECKING:
    from app.cli.client import Client

commands = typer.Typer(
    help="Similarity search and classification for time series.", no_args_is_help=True, add_completion=False
)

LOCAL = "http://127.0.0.1:8000"
_BATCH = 1000

Url = Annotated[str, typer.Option(envvar="WAVEKIN_URL", help="The server. Its key is taken from WAVEKIN_API_KEY.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the server's reply as JSON.")]
File = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A .npy array, or a UCR .tsv file.")]
K = Annotated[int | None, typer.Option("--k", "-k", help="How many neighbours.")]
MeasureOption = Annotated[str | None, typer.Option(help="euclidean, dtw, adtw, msm, dcs, learned or auto.")]
Params = Annotated[str | None, typer.Option(help="The measure's parameters, as JSON.")]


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
def import_file(
    collection: str,
    file: File,
    on_conflict: Annotated[
        str, typer.Option(help="error or replace, when an id is taken by a different series.")
    ] = "error",
    id_prefix: Annotated[str | None, typer.Option(help="In place of the file's stem and a hyphen.")] = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Import a file, creating the collection if it is missing."""
    from rich.console import Console
    from rich.progress import Progress

    client, console = _client(url), Console(stderr=True)
    options = {"filename": file.name, "on_conflict": on_conflict} | (
        {} if id_prefix is None else {"id_prefix": id_prefix}
    )
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        with bars.open(file, "rb", description="Sending") as stream:
            chunks = iter(lambda: stream.read(1 << 20), b"")
            job = client.call("POST", "collections", collection, "imports", params=options, content=chunks)
        bar = bars.add_task("Importing", total=1)
        job = client.wait_for(job, lambda done: bars.update(bar, completed=done))
    fields = ["created", "replaced", "unchanged", "length", "channels"]
    _show(job, as_json, fields, [[job["result"][field] for field in fields]])


def _queries(file: Path) -> Iterator[list[Any]]:
    from app.formats.registry import READERS, split_name

    for batch, _ in READERS[split_name(file.name)[1]](file):
        points, offsets, channels, _ = batch.values
        for start in range(0, batch.values.size, _BATCH):
            stops = range(start + 1, min(start + _BATCH, batch.values.size) + 1)
            yield [points[offsets[stop - 1] : offsets[stop]].astype(float).reshape(channels, -1) for stop in stops]


def _search(
    url: str, collection: str, verb: str, file: File, params: str | None, **fields: Any
) -> list[dict[str, Any]]:
    import orjson

    try:
        fields["params"] = orjson.loads(params or "null")
    except orjson.JSONDecodeError as error:
        raise Invalid("bad_params", f"--params is not JSON: {error.msg}.") from None
    client, results = _client(url), []
    for queries in _queries(file):
        body = orjson.dumps(fields | {"queries": queries}, option=orjson.OPT_SERIALIZE_NUMPY)
        results += client.call("POST", "collections", collection, verb, "batch", content=body)["results"]
    return results


@commands.command()
def query(
    collection: str,
    file: File,
    k: K = None,
    measure: MeasureOption = None,
    params: Params = None,
    recall: Annotated[float | None, typer.Option(help="A target below 1, for a faster search.")] = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Find the nearest stored series to each series in a file."""
    results = _search(url, collection, "query", file, params, k=k, measure=measure, recall=recall)
    rows = (
        (row, one["id"], one["distance"], one["label"])
        for row, result in enumerate(results)
        for one in result["neighbors"]
    )
    _show({"results": results}, as_json, ["row", "neighbour", "distance", "label"], rows)


@commands.command()
def classify(
    collection: str,
    file: File,
    k: K = None,
    measure: MeasureOption = None,
    params: Params = None,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Classify each series in a file."""
    results = _search(url, collection, "classify", file, params, k=k, measure=measure)
    rows = (
        (row, result["label"], result["measure"], result["neighbors"][0]["id"]) for row, result in enumerate(results)
    )
    _show({"results": results}, as_json, ["row", "label", "measure", "nearest"], rows)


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
