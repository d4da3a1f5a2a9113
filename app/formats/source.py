"""A file that is being read: what is known about it beforehand, and what its reader finds out."""

import gzip
import io
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from app import limits
from app.errors import Invalid
from app.formats.options import Reading

CHUNK = 8 << 20  # characters of text that are parsed at a time
BATCH_POINTS = 1 << 22
RECORDING = 5_000  # points from which a series is taken for a recording

_QUOTED_LINES = 10_000


class FileName(NamedTuple):
    stem: str
    ending: str
    gzipped: bool


def split_name(filename: str) -> FileName:
    path = PurePosixPath(filename.replace("\\", "/"))
    if gzipped := path.suffix.lower() == ".gz":
        path = PurePosixPath(path.stem)
    return FileName(path.stem, path.suffix.lower().removeprefix("."), gzipped)


class Target(NamedTuple):
    """What the collection says of its series. It settles what the file alone leaves open."""

    length: int | None = None  # only if all series have it
    channels: int | None = None
    channel_names: Sequence[str] | None = None
    equal: bool = False  # whether all series must have one length

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Target":
        equal = settings.get("lengths") == "equal"
        length = settings.get("length") if equal else None
        return cls(length, settings.get("channels"), settings.get("channel_names"), equal)

    def keeps(self, width: int) -> bool:
        """Whether the missing values at the end of so many cells are points, and not padding."""
        return self.equal and self.length in (None, width)


def bad_file(message: str) -> Invalid:
    return Invalid("bad_file", message)


def ambiguous(message: str) -> Invalid:
    return Invalid("ambiguous_file", message)


@dataclass
class Source:
    path: Path
    name: FileName
    options: Reading
    target: Target = field(default_factory=Target)
    progress: Callable[[float], None] = lambda _: None
    single: bool = False  # whether the user says that it holds one series
    # A reader fills these in before it yields its first batch.
    report: dict[str, Any] = field(default_factory=dict)
    channel_names: list[str] | None = None
    settings: dict[str, Any] | None = None  # those that an export carries

    def note(self, remark: str) -> None:
        """Tell the user of something that no option's name covers."""
        if remark not in (notes := self.report.setdefault("notes", [])) and len(notes) < 20:
            notes.append(remark)

    def chunks(self, size: int | None = None, *, quoted: bool = False) -> Generator[str, None, None]:
        """The text, cut at line ends, and if it is `quoted` at those outside quotes. With `size`, only for a look.

        Bytes that are not text become lone surrogates, so they do no harm in a comment and fail anywhere else.
        """
        total, whole = 0, max(1, self.path.stat().st_size)
        with (
            self.path.open("rb") as raw,
            io.TextIOWrapper(
                gzip.GzipFile(fileobj=raw) if self.name.gzipped else raw, self.options.encoding, "surrogateescape", ""
            ) as file,
        ):
            while text := file.read(size or CHUNK):
                lines = [text, _line(file)]
                quotes = sum(line.count('"') for line in lines if quoted and '"' in line)
                while quotes % 2 and lines[-1] and len(lines) < _QUOTED_LINES:
                    lines.append(_line(file))
                    quotes += lines[-1].count('"')
                if (total := total + sum(map(len, lines))) > limits.UPLOAD_BYTES:
                    raise Invalid(
                        "file_too_large", f"The file unpacks to over {limits.UPLOAD_BYTES >> 30} GiB. Split it."
                    )
                if size is None:
                    self.progress(raw.tell() / whole)
                yield "".join(lines)

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, with their numbers."""
        number = 0
        for chunk in self.chunks():
            for line in lines_of(chunk):
                number += 1
                if line := line.strip():
                    yield number, line


def _line(file: io.TextIOWrapper) -> str:
    if len(line := file.readline(limits.LINE)) == limits.LINE:
        raise Invalid("file_too_large", f"A line is over {limits.LINE >> 20} MiB. Use the long layout, or Parquet.")
    return line


def lines_of(text: str) -> list[str]:
    """Unlike `str.splitlines`, it splits at no other control character."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    return lines if lines[-1] else lines[:-1]
