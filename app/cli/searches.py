"""The commands that search for each series of a file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.arguments import LOCAL, AsJson, File, Filter, K, MaxDistance, MeasureOption, Params, Url, connect
from app.cli.display import show
from app.cli.options import with_options
from app.errors import Invalid
from app.formats.options import Reading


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
    client, names, results = connect(url), [], []
    for own, queries in queries_of(file, options, client.call("GET", "collections", collection), fields["k"] or 10):
        body = orjson.dumps(fields | {"queries": queries}, option=orjson.OPT_SERIALIZE_NUMPY)
        results += client.call("POST", "collections", collection, verb, "batch", content=body)["results"]
        names += own
    return names, results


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
    show({"results": results}, as_json, ["query", "neighbour", "distance", "label"], rows)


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
    show({"results": results}, as_json, ["query", "label", "measure", "nearest"], rows)
