"""The commands that run the service."""

from typing import Annotated

import typer


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 8000,
    worker: Annotated[bool, typer.Option(help="Run a worker beside the API.")] = True,
    processes: Annotated[int, typer.Option(min=1, help="API processes. Each holds every index in memory.")] = 1,
    demo: Annotated[bool, typer.Option("--demo", help="Add a small collection called demo.")] = False,
) -> None:
    """Run the API and a worker.

    Examples:
      wavekin serve --demo
      WAVEKIN_API_KEY=secret wavekin serve --host 0.0.0.0 --processes 2
    """
    from app.cli import service

    service.serve(host, port, processes, worker=worker, with_demo=demo)


def worker() -> None:
    """Run a worker alone.

    It finds the store by the same WAVEKIN_ variables as the server.

    Examples:
      WAVEKIN_DATA_DIR=/srv/wavekin wavekin worker
    """
    from app.cli import service

    service.work()
