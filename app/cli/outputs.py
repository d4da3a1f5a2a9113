"""Files that commands write. One appears only once it is whole, and replaces another only if the user says so."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from app.errors import Invalid

Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]


def cannot_use(error: OSError) -> Invalid:
    return Invalid("cannot_use", f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.")


@contextmanager
def whole(file: Path, *, force: bool, private: bool = False) -> Iterator[Path]:
    """Where to write it meanwhile. Only its owner may read one that is `private`; another keeps its old mode."""
    try:
        if not file.parent.is_dir():
            raise Invalid("cannot_write", f"There is no folder {file.parent}.")
        if file.exists() and not file.is_file():
            raise Invalid("cannot_write", f"{file} is not a plain file. Give - to write to standard output.")
        if file.exists() and not force:
            raise Invalid("file_exists", f"{file} exists. Give --force to replace it.")
        target = file.resolve()  # a link stays a link
        with TemporaryDirectory(prefix=".wavekin-", dir=target.parent) as folder:
            (partial := Path(folder, "partial")).touch(0o600 if private else 0o666)
            yield partial
            if target.exists() and not private:
                shutil.copymode(target, partial)
            partial.replace(target)
    except OSError as error:
        raise Invalid("cannot_write", f"{file} cannot be written: {error.strerror}.") from None
