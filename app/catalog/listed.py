"""A few series in Python lists, and a form of commit for them that is far quicker to write than Arrow's.

It is a line with the format's name, a line of JSON (ids, labels, metadata, sizes), and the points as little-endian
float64. Replay turns any number of such commits into one upsert part.
"""

from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from app.catalog import parts
from app.formats.batch import Batch, Values, offsets_of

_NAME = b"listed 1\n"


class Listed(NamedTuple):
    values: Values
    ids: list[str]
    labels: list[str | None]
    documents: list[str | None]
    times: pa.Array | None = None  # which only Arrow can store

    def batch(self) -> Batch:
        return Batch(self.values, *map(parts.strings, (self.ids, self.labels, self.documents)), times=self.times)  # type: ignore[misc]

    def to_bytes(self) -> bytes:
        offsets = self.values.offsets.tolist()
        sizes = [stop - start for start, stop in pairwise(offsets)]
        head = orjson.dumps((self.ids, self.labels, self.documents, sizes))
        return b"%b%b\n%b" % (_NAME, head, self.values.points.astype("<f8", copy=False).tobytes())


def is_listed(file: bytes) -> bool:
    return file.startswith(_NAME)


def part_of(files: list[bytes]) -> pa.Table:
    _, heads, points = zip(*(file.split(b"\n", 2) for file in files), strict=True)
    ids, labels, documents, sizes = (list(chain(*lists)) for lists in zip(*map(orjson.loads, heads), strict=True))
    values = Values(np.frombuffer(b"".join(points), "<f8"), offsets_of(np.array(sizes)), 1, str)
    return parts.upsert(Listed(values, ids, labels, documents).batch())
