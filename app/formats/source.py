"""A file that is being read: what is known about it beforehand, and what its reader finds out."""

import codecs
import gzip
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from app import limits
from app.errors import Invalid
from app.formats import literals
from app.formats.options import Reading

CHUNK = 4 << 20  # bytes of text that are parsed at a time
BATCH_POINTS = 1 << 22
RECORDING = 5_000  # points from which a series is taken for a recording

_QUOTED_LINES = 10_000
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")
_KEPT = "surrogateescape"  # bytes that are not text do no harm in a comment, and fail in a cell


Chunk = list[memoryview]  # whole lines of UTF-8, in pieces that are not joined until they must be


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
    scan: Callable[[], Generator[memoryview, None, None]] | None = None  # reads all of `path`, in a better way
    most_bytes: int = limits.UPLOAD_BYTES  # once it is unpacked
    # A reader fills these in before it yields its first batch.
    report: dict[str, Any] = field(default_factory=dict)
    channel_names: list[str] | None = None
    settings: dict[str, Any] | None = None  # those that an export carries

    def note(self, remark: str) -> None:
        """Tell the user of something that no option's name covers."""
        if remark not in (notes := self.report.setdefault("notes", [])) and len(notes) < 20:
            notes.append(remark)

    def size(self) -> int:
        return self.path.stat().st_size

    def _bytes(self, size: int, progress: Callable[[float], None]) -> Generator[memoryview, None, None]:
        """Unpacked."""
        done, whole = 0, max(1, self.size())
        if self.scan and not self.name.gzipped and size == CHUNK:
            with closing(self.scan()) as pieces:
                for piece in pieces:
                    progress((done := done + len(piece)) / whole)
                    yield from _cut(piece, size)
            return
        with self.path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if self.name.gzipped else raw
            while content := file.read(size):
                self.check_unpacked(done := done + len(content))
                progress(raw.tell() / whole)
                yield memoryview(content)

    def check_unpacked(self, size: int) -> None:
        if size > self.most_bytes:
            raise Invalid("file_too_large", f"The file unpacks to over {self.most_bytes >> 20:,} MiB. Split it.")

    def raw_chunks(self, size: int | None = None, *, quoted: bool = False) -> Generator[Chunk, None, None]:
        """Cut at line ends, and if the text is `quoted` at those outside quotes. With `size`, only for a look."""
        with closing(self._bytes(size or CHUNK, (lambda _: None) if size else self.progress)) as raw:
            pieces: Iterator[memoryview] = raw
            if not codecs.lookup(self.options.encoding).name.startswith("utf-8"):
                texts = codecs.iterdecode(map(bytes, raw), self.options.encoding, _KEPT)
                pieces = (memoryview(text.encode(errors=_KEPT)) for text in texts)
            for index, chunk in enumerate(_whole_lines(pieces, quoted=quoted)):
                yield chunk if index else [memoryview(b"".join(chunk).removeprefix(codecs.BOM_UTF8))]

    def chunks(self, size: int | None = None) -> Generator[str, None, None]:
        with closing(self.raw_chunks(size)) as chunks:
            yield from map(decoded, chunks)

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, with their numbers."""
        number = 0
        for chunk in self.chunks():
            for line in lines_of(chunk):
                number += 1
                if line := line.strip():
                    yield number, line


@dataclass(kw_only=True)
class Arriving(Source):
    """Text that is not gzipped, and is in no file yet. Any number of looks at its start may precede its one reading."""

    expected: int  # bytes
    pieces: Iterator[memoryview]
    is_read: bool = False
    _seen: list[memoryview] | None = field(default_factory=list)

    def size(self) -> int:
        return self.expected

    def _bytes(self, size: int, progress: Callable[[float], None]) -> Generator[memoryview, None, None]:
        seen = self._seen
        assert seen is not None
        self._seen = None if size == CHUNK else seen
        for piece in seen:
            yield from _cut(piece, size)
        for piece in self.pieces:
            if self._seen is not None:
                seen.append(piece)
            yield from _cut(piece, size)
        self.is_read = size == CHUNK


def _cut(piece: memoryview, size: int) -> Iterator[memoryview]:
    return (piece[at : at + size] for at in range(0, len(piece), size))


def decoded(chunk: Iterable[memoryview | bytes]) -> str:
    return b"".join(chunk).decode(errors=_KEPT)


def _quotes(text: memoryview) -> int:
    return literals.count_of(np.frombuffer(text.toreadonly(), np.uint8), ord('"'))


def _whole_lines(pieces: Iterator[memoryview], *, quoted: bool) -> Iterator[Chunk]:
    """Each chunk runs on into the next piece, up to the first line end that will do."""
    held: Chunk = []
    quotes = lines = unbroken = 0
    for piece in pieces:
        unbroken = 0 if _LINE_END.search(piece) else unbroken + len(piece)
        if unbroken >= limits.LINE:
            raise Invalid("file_too_large", f"A line is over {limits.LINE >> 20} MiB. Use the long layout, or Parquet.")
        start, before, so_far = 0, 0, quotes
        for end in _LINE_END.finditer(piece if held and not unbroken else b""):
            so_far, before, lines = so_far + (quoted and _quotes(piece[before : end.end()])), end.end(), lines + 1
            if so_far % 2 == 0 or lines >= _QUOTED_LINES:
                yield [*held, piece[:before]]
                held, quotes, lines, start = [], quotes - so_far, 0, before
                break
        quotes += quoted and _quotes(piece)
        if start < len(piece):
            held.append(piece[start:])
    if held:
        yield held


def lines_of(text: str) -> list[str]:
    """Unlike `str.splitlines`, it splits at no other control character."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    return lines if lines[-1] else lines[:-1]
