"""Every file format that can be read, and the endings that stand for it."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from app.errors import Invalid, quoted
from app.formats import arff, columnar, delimited, jsonl, npy, ts, tsf, xlsx
from app.formats.batch import Batch
from app.formats.options import Format, Reading
from app.formats.source import FileName, Source, bad_file

_Formats = dict[Format, tuple[Callable[[Source], Iterator[Batch]], list[str]]]

_TEXT: _Formats = {
    "csv": (delimited.read, ["csv", "tsv", "txt", "dat", "data", "tab", ""]),
    "ts": (ts.read, ["ts"]),
    "tsf": (tsf.read, ["tsf"]),
    "arff": (arff.read, ["arff"]),
    "jsonl": (jsonl.read, ["jsonl", "ndjson", "json"]),
}
_FORMATS: _Formats = {
    **_TEXT,
    "parquet": (columnar.read_parquet, ["parquet", "pq"]),
    "arrow": (columnar.read_arrow, ["arrow", "feather", "arrows", "ipc"]),
    "npy": (npy.read, ["npy"]),
    "xlsx": (xlsx.read, ["xlsx", "xlsm"]),
}


def format_of(name: FileName, options: Reading) -> Format:
    kind = options.format or next((kind for kind, (_, endings) in _FORMATS.items() if name.ending in endings), None)
    if kind is None:
        message = f"The format of {quoted(f'{name.stem}.{name.ending}')} is not known. Set format, or save it as one of"
        raise Invalid("unknown_format", f"{message} {', '.join(_FORMATS)}.")
    if name.gzipped and kind not in _TEXT:
        raise Invalid("unknown_format", f"A file in the format {kind} cannot be read through gzip. Unpack it.")
    return kind


def _aligned(source: Source, batch: Batch) -> Batch:
    """With its channels in the collection's order, where both name them."""
    if not source.channel_names or len(source.target.channel_names or ()) < 2:
        return batch
    own, wanted = (
        [name.casefold() for name in names or ()] for names in (source.channel_names, source.target.channel_names)
    )
    if sorted(own) != sorted(wanted) or len(own) != batch.values.channels:
        raise Invalid(
            "channels_mismatch",
            f"The file's channels are {quoted(source.channel_names)}, but the collection's are "
            f"{quoted(source.target.channel_names)}. Give the columns the collection's names.",
        )
    return batch if own == wanted else replace(batch, values=batch.values.in_order([*map(own.index, wanted)]))


@contextmanager
def _decoding(source: Source) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        encoding = source.options.encoding.removesuffix("-sig")
        message = (
            f"The file is not {encoding} text. Save it as UTF-8, or set encoding to its own, such as cp1252 or utf-16."
        )
        raise Invalid("bad_encoding", message) from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise bad_file(f"This is not a whole gzip file ({error}). Pack it again.") from None


def _batches(source: Source, batches: Iterator[Batch]) -> Iterator[Batch]:
    with _decoding(source):
        for batch in batches:
            yield _aligned(source, batch)


def read(source: Source) -> Iterator[Batch]:
    """A CSV with a point a row has been read to its end when this returns. One with a series a row has not."""
    kind = source.report["format"] = format_of(source.name, source.options)
    with _decoding(source):
        return _batches(source, _FORMATS[kind][0](source))
