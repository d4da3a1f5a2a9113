"""The commands that move a file into a collection, and out."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer
from rich import filesize

from app.cli import display
from app.cli.arguments import LOCAL, STANDARD, AsJson, Collection, File, Filter, Url, connect, name_of, on_disk
from app.cli.collections import settings_of
from app.cli.options import flag, with_options
from app.cli.outputs import Force, whole
from app.cli.progress import Bar
from app.cli.waiting import Job, check_succeeded, wait_for
from app.errors import Invalid, NotFound
from app.formats.options import Importing, Reading

if TYPE_CHECKING:
    from app.cli.client import Client

Format = Literal["parquet", "csv", "ts"]

# Guesses that are not worth a mention.
_USUAL = {"id_column": "none", "time_column": "none", "channel_column": "none", "skip_rows": 0, "decimal": "."}


@dataclass
class _Upload:
    """A file's bytes, from the start each time that the request is sent."""

    file: Path
    size: int
    bar: Bar
    sent: bool = False

    def __iter__(self) -> Iterator[bytes]:
        with self.file.open("rb") as stream:
            while stream.tell() < self.size:
                chunk = stream.read(1 << 20)
                if not chunk or os.fstat(stream.fileno()).st_size != self.size:  # its last line may be half written
                    raise Invalid("file_changed", f"{self.file} changed while it was sent. Import it once it is whole.")
                yield chunk
                self.bar.show(stream.tell())
        self.sent = True


def _send(client: "Client", collection: str, file: Path, options: dict[str, Any]) -> Job:
    path = "collections", collection
    with suppress(NotFound):  # so that a wrong key or address shows before a long upload
        client.call("GET", *path)
    with on_disk(file) as file, Bar("Sending", size := file.stat().st_size, in_bytes=True) as bar:
        params = {"filename": name_of(file), **options}
        headers = {"Content-Length": str(size)}
        if options.get("on_conflict") == "append":  # the one import that would do harm if a retry doubled it
            headers["Idempotency-Key"] = os.urandom(16).hex()
        upload = _Upload(file, size, bar)
        try:
            return client.call("POST", *path, "imports", params=params, headers=headers, content=upload)  # type: ignore[no-any-return]
        except KeyboardInterrupt:
            if upload.sent:
                display.note("All of the file was sent, so its import may go on. See `wavekin jobs`.")
            raise


def _report(collection: str, result: dict[str, Any]) -> None:
    counts = [f"{result[name]:,} {name}" for name in ("created", "replaced", "appended", "unchanged") if result[name]]
    display.say(f"Imported into {collection}: {', '.join(counts) or 'no series'}.")
    guesses = {name: result[name] for name in Reading.model_fields if result.get(name) not in (None, _USUAL.get(name))}
    words = {name: "tab" if one == "\t" else display.text_of(one) for name, one in guesses.items()}
    display.write_fields(
        [
            ("read as", " ".join(f"{flag(name)} {shlex.quote(word)}" for name, word in words.items())),
            ("metadata", result.get("metadata_columns")),
            ("settings", settings_of(result)),
            *(("note", remark) for remark in result["notes"]),
        ]
    )


@with_options(Importing, but="filename")
def import_file(
    collection: Collection,
    file: File,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="End once the file is sent.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Import a file, creating the collection if it is missing.

    All of the file is stored, or nothing. Ctrl-C cancels the import.

    Examples:
      wavekin import beats ECG200_TRAIN.tsv
      wavekin import pumps log.csv --id-column pump --time-column when
      wavekin import beats corrected.xlsx --on-conflict replace
    """
    client = connect(url)
    client.note_if_starting()
    job = _send(client, collection, file, options)
    try:
        job = job if no_wait else wait_for(client, job, "Importing")
    except KeyboardInterrupt:
        job = client.call("POST", "jobs", job["id"], "cancel")
        if job["state"] == "cancelled":
            display.note("The import is cancelled, and stored nothing.")
            raise
    if as_json:
        display.write_json(job)
    if no_wait:
        display.note(f"The file is sent. Follow its import with `wavekin jobs {job['id']} --wait`.")
        return
    check_succeeded(job)
    if not as_json:
        _report(collection, job["result"])


def export(
    collection: Collection,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", dir_okay=False, allow_dash=True, help="Its ending gives the format; - is stdout."
        ),
    ],
    format: Annotated[Format | None, typer.Option(help="In place of the ending.")] = None,
    filter: Filter = None,
    force: Force = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Save a collection as Parquet, CSV or .ts.

    Parquet keeps everything, CSV all but the settings, and .ts values and labels.

    Examples:
      wavekin export beats beats.parquet
      wavekin export beats faults.csv --filter '{"label": "fault"}'
      wavekin export beats - | gzip > beats.csv.gz
    """
    kind = format or ("csv" if file == STANDARD else file.suffix.lower().removeprefix("."))
    if kind not in get_args(Format):
        raise typer.BadParameter("end it in .parquet, .csv or .ts, or give --format.", param_hint="FILE")
    client = connect(url)
    chunks = client.download("collections", collection, "export", params={"format": kind, "filter": filter or ""})
    with client.suggesting(collection):
        if file == STANDARD:
            for chunk in chunks:
                display.write(chunk)
            return
        with whole(file, force=force) as partial, partial.open("wb") as out, Bar("Saving", None, in_bytes=True) as bar:
            for chunk in chunks:
                out.write(chunk)
                bar.show(out.tell())
    size = file.stat().st_size
    if as_json:
        display.write_json({"file": str(file), "format": kind, "bytes": size})
    else:
        display.say(f"Saved {collection} to {file} ({filesize.decimal(size)}).")
