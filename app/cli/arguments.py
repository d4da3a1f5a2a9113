"""Arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.cli.client import Client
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


def connect(url: str) -> "Client":
    from app.cli.client import Client

    return Client(url)
