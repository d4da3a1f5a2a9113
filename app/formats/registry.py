"""Every file format, by its name's ending."""

from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from app.errors import Invalid, quoted
from app.formats import npy, ucr
from app.formats.batch import Batch

Reader = Callable[[Path], Iterator[tuple[Batch, float]]]  # batches, each with the share of the file that is done

READERS: dict[str, Reader] = {"npy": npy.read, "tsv": ucr.read}


def split_name(filename: str) -> tuple[str, str]:
    """A file's stem and its format."""
    path = PurePosixPath(filename.replace("\\", "/"))
    kind = path.suffix.lower().removeprefix(".")
    if kind not in READERS:
        endings = " or ".join(f".{name}" for name in READERS)
        raise Invalid(
            "unknown_format", f"The format of {quoted(filename)} is not known. Its name must end in {endings}."
        )
    return path.stem, kind
