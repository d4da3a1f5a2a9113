"""How a collection's series are shared out among shards: by ranges of a hash of the id.

A large part is stored as a blob for each shard, so that a shard maps its own and reads no other. Of a small part, or
of one that was split for another number of shards, a shard copies the rows that are its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from app.catalog import parts
from app.formats.times import untimed
from app.kernels.jit import Array
from app.storage import arrow
from app.storage.blobs import Blobs
from app.storage.log import Commit


class Share(NamedTuple):
    shard: int
    shards: int

    def overlaps(self, other: "Share") -> bool:
        return all(a.shard * b.shards < (b.shard + 1) * a.shards for a, b in ((self, other), (other, self)))


WHOLE = Share(0, 1)


def owners(ids: pa.Array, shards: int) -> Array:
    """Each id's shard. Stores depend on this, so it can never change."""
    hashes = np.fromiter(map(xxhash.xxh32_intdigest, ids.cast(pa.large_binary()).to_pylist()), np.int64, len(ids))
    return hashes * shards >> 32


def dealt(ids: pa.Array, shards: int) -> list[Array]:
    """For each shard, the indices of its ids."""
    order = np.argsort(owned := owners(ids, shards), kind="stable")
    return np.split(order, np.searchsorted(owned[order], np.arange(1, shards)))


def split(part: pa.Table, shards: int, first_place: int) -> Iterator[tuple[Share, pa.Table]]:
    """The pieces that have rows. Its commit upserts `first_place` series before this part."""
    part = _numbered(part, "place", first_place)
    for shard, indices in enumerate(dealt(part["id"].chunk(0), shards)):
        if len(indices):
            yield Share(shard, shards), part.take(indices)


def _numbered(part: pa.Table, column: str, first: int) -> pa.Table:
    if parts.operation_of(part) != parts.UPSERT or "serial" in part.column_names:
        return part
    if "place" in part.column_names:
        return part.drop_columns("place").append_column(column, [first + part["place"].to_numpy()])
    return part.append_column(column, [first + np.arange(len(part))])


def own_rows(stored: Iterable[pa.Table], held: Share, share: Share, first_serial: int) -> Iterator[pa.Table]:
    """A share's rows, with their serial numbers, from parts that hold all those of another share."""
    for part in stored:
        unsplit = parts.operation_of(part) == parts.UPSERT and "place" not in part.column_names
        part, first_serial = _numbered(part, "serial", first_serial), first_serial + unsplit * len(part)
        if share not in (held, WHOLE):
            part = part.take(np.flatnonzero(owners(part["id"].chunk(0), share.shards) == share.shard))
        if len(part):
            yield part


def _joined(pieces: list[pa.Table]) -> Iterator[pa.Table]:
    if any("times" in piece.column_names for piece in pieces):
        pieces = [
            piece if "times" in piece.column_names else piece.append_column("times", untimed(len(piece)))
            for piece in pieces
        ]
    if pieces:
        whole = pa.concat_tables(pieces, promote_options="permissive")  # float32 beside float64 is widened
        yield whole.take(np.argsort(whole["serial"].to_numpy())).combine_chunks()


def in_order(streams: Sequence[Iterator[pa.Table]]) -> Iterator[pa.Table]:
    """Merge the parts of several shares, so that serial numbers rise throughout, as they do in each.

    A part that is no upsert follows all that came before it in its own stream. About two parts a stream are held.
    """
    if len(streams) == 1:
        yield from streams[0]
        return
    heads: dict[int, pa.Table] = {}
    pieces: list[pa.Table] = []
    spent = 0
    while True:
        for index, stream in enumerate(streams):
            while not len(heads.get(index, ())) and (part := next(stream, None)) is not None:
                if parts.operation_of(part) == parts.UPSERT:
                    heads[index] = part
                else:
                    yield from _joined(pieces)
                    pieces = []
                    yield part
        heads = {index: head for index, head in heads.items() if len(head)}
        if not heads or (spent := spent + 1) > len(streams):
            yield from _joined(pieces)
            pieces, spent = [], 1
        if not heads:
            return
        last = min(head["serial"][-1].as_py() for head in heads.values())
        for index, head in heads.items():
            if count := int(np.searchsorted(head["serial"].to_numpy(), last, "right")):
                pieces.append(head[:count])
                heads[index] = head[count:]


def stored_parts(blobs: Blobs, commit: Commit, share: Share, first_serial: int) -> list[pa.Table]:
    """A share of a commit that is in blobs."""
    by_share = defaultdict(list)
    for blob in commit.blobs:
        if (held := Share(*blob.get("share", WHOLE))).overlaps(share):
            by_share[held].append(arrow.read(blobs.read(blob)))
    return list(in_order([own_rows(stored, held, share, first_serial) for held, stored in by_share.items()]))
