"""The commands that run the service."""

from typing import Annotated

import typer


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


def worker() -> None:
    """Run a worker alone."""
    from app.cli import service

    service.work()
