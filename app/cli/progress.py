"""Progress bars, which show on stderr if that is a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console


class Bar:
    """One bar, which leaves no trace. Without a total it only pulses."""

    def __init__(self, doing: str, total: float | None = 1, *, in_bytes: bool = False) -> None:
        console = Console(stderr=True)
        amount = [progress.DownloadColumn(), progress.TransferSpeedColumn()] if in_bytes else []
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            *amount,
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_interactive,
        )
        self._task = self._bars.add_task(doing, total=total)

    def __enter__(self) -> "Bar":
        try:
            self._bars.start()
        except KeyboardInterrupt:  # or the cursor would stay hidden
            self._bars.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def show(self, done: float, doing: str | None = None) -> None:
        self._bars.update(self._task, completed=done, description=doing)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Off the screen for a while, so that results can be printed."""
        self._bars.stop()
        yield
        self._bars.start()
