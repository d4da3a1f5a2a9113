"""The commands that search for each series of a file."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from app.cli import display
from app.cli.arguments import LOCAL, AsJson, Collection, File, Filter, Url, connect, json_object, on_disk
from app.cli.options import flag, with_options
from app.cli.progress import Bar
from app.cli.waiting import wait_for
from app.errors import WavekinError
from app.formats.options import Reading

if TYPE_CHECKING:
    from app.cli.client import Client


def _finite(number: float | None) -> float | None:
    """JSON has no other kind, and would send it as null."""
    if number is not None and not math.isfinite(number):
        raise typer.BadParameter("give a finite number.")
    return number


Measure = Annotated[str | None, typer.Option(metavar="NAME", help="euclidean, dtw, adtw, msm, dcs, learned or auto.")]
Params = Annotated[
    str | None, typer.Option(metavar="JSON", callback=json_object, help="The measure's. By default, the tuned ones.")
]
MaxDistance = Annotated[
    float | None, typer.Option(metavar="X", callback=_finite, help="Leave out series that are further than this.")
]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV, for spreadsheets.")]
Form = Literal["table", "json", "csv"]


def _form(as_json: bool, as_csv: bool) -> Form:
    if as_json and as_csv:
        raise typer.BadParameter("give either this or --json.", param_hint="--csv")
    return "json" if as_json else "csv" if as_csv else "table"


def _connect_to(url: str, collection: str) -> tuple["Client", dict[str, Any]]:
    """A client, and the collection's description."""
    client = connect(url)
    client.note_if_starting()
    with client.suggesting(collection):
        return client, client.call("GET", "collections", collection)


def _search(
    client: "Client",
    collection: dict[str, Any],
    route: str,
    file: Path,
    options: dict[str, Any],
    *,
    form: Form,
    **fields: Any,
) -> None:
    """Print the answer for each series of the file. `options` say how to read it, and `fields` what to search for."""
    from app.cli import queries, reports  # these bring NumPy
    from app.cli.searcher import Searcher
    from app.cli.sparklines import Sparklines

    fields |= {name: json.loads(fields[name] or "null") for name in ("params", "filter")}
    with on_disk(file) as file:
        with Bar("Reading", None):
            asked = queries.read(client, collection, file, options)
        shapes = Sparklines(client, collection["name"])
        report: reports.Report
        score = reports.Score(collection["labels"]) if route == "classify" else None
        if form == "json":
            report = reports.AsJson(score)
        elif form == "csv":
            from app.cli import sheets  # which brings Arrow

            report = sheets.AsCsv(route, score)
        elif score:
            report = reports.Labels(shapes, score, labelled=asked.labelled, voting=fields["k"] > 1)
        else:
            report = reports.Neighbors(shapes) if route == "query" else reports.Matches(shapes)
        with Bar("Searching", asked.total) as bar:
            done = 0
            for answers in Searcher(client, collection["name"], route, fields).answers(asked.series):
                bar.show(done := done + len(answers))
                with bar.lifted():
                    report.add(answers)
    report.finish()


@with_options(Reading)
def query(
    collection: Collection,
    file: File,
    k: Annotated[int, typer.Option("--k", "-k", min=1, metavar="N", help="How many neighbours.")] = 10,
    measure: Measure = None,
    params: Params = None,
    filter: Filter = None,
    max_distance: MaxDistance = None,
    recall: Annotated[
        float | None, typer.Option(metavar="X", callback=_finite, help="A target such as 0.95, for a faster search.")
    ] = None,
    inside: Annotated[
        bool, typer.Option("--inside", help="Look inside the stored series, as is always done in recordings.")
    ] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    **options: Any,
) -> None:
    """Find the nearest stored series to each series in a file.

    The search is exact and Euclidean, unless you say otherwise.
    --measure auto gives the neighbours behind a label from `wavekin classify`.

    Examples:
      wavekin query beats new.csv -k 3
      wavekin query beats new.csv --measure dtw --params '{"radius": 5}'
      wavekin query pumps spike.csv --filter '{"site": "a"}'
    """
    form = _form(as_json, as_csv)
    client, found = _connect_to(url, collection)
    route = "subsequences" if inside or found["lengths"] == "any" else "query"
    if route == "subsequences" and recall is not None:
        raise typer.BadParameter("a search inside series is always exact.", param_hint=flag("recall"))
    fields = {"k": k, "measure": measure, "params": params, "filter": filter, "max_distance": max_distance}
    try:
        _search(client, found, route, file, options, form=form, recall=recall, **fields)
    except WavekinError as error:
        hint = " To look for a shorter series inside the stored ones, add --inside." * (error.code == "length_mismatch")
        raise type(error)(error.code, error.message + hint) from None


def _await_tuning(client: "Client", collection: dict[str, Any], wait: bool) -> None:
    """Just after an import, the answers would otherwise be worse than those a few seconds later."""
    job = next((job for job in collection["active_jobs"] if job["kind"] == "tune"), None)
    if job and not collection["classifier"]["tuned"]:
        job = wait_for(client, job, "Tuning first; --no-wait skips this", may_give_up=True) if wait else job
        if job["state"] != "succeeded":
            display.note("The classifier is not tuned yet, so these answers may be less accurate.")


@with_options(Reading)
def classify(
    collection: Collection,
    file: File,
    k: Annotated[int, typer.Option("--k", "-k", min=1, metavar="N", help="How many neighbours vote.")] = 1,
    measure: Measure = None,
    params: Params = None,
    filter: Filter = None,
    max_distance: MaxDistance = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Do not wait for a collection's first tuning.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    **options: Any,
) -> None:
    """Classify each series in a file.

    The measure is the one that tuning chose, unless you name one. If the file has labels, the accuracy is given.

    Examples:
      wavekin classify beats ECG200_TEST.tsv
      wavekin classify beats new.xlsx --measure dtw -k 3
      wavekin classify beats new.csv --csv > labels.csv
      wavekin classify beats new.csv --json | jq -r '.results[].label'
    """
    form = _form(as_json, as_csv)
    client, found = _connect_to(url, collection)
    if measure != "euclidean" and not params:
        _await_tuning(client, found, not no_wait)
    fields = {"k": k, "measure": measure, "params": params, "filter": filter, "max_distance": max_distance}
    _search(client, found, "classify", file, options, form=form, **fields)
