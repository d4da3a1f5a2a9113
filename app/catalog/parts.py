"""The parts of commits, as Arrow tables. Each has an `id` column, and its operation in its schema.

upsert  label, metadata (a JSON object) and values; times if any series has them; after compaction also serial
append  values, at (the length before them), and times as in an upsert
patch   label and metadata, each with a flag that says whether it is to be set
delete  nothing more
"""

from typing import Any

import numpy as np
import pyarrow as pa

from app.errors import quoted
from app.formats.batch import Batch, Values
from app.kernels.ids import Texts
from app.kernels.jit import Array

UPSERT, APPEND, PATCH, DELETE = b"upsert", b"append", b"patch", b"delete"


def strings(values: Any) -> pa.Array:
    return pa.array(values, pa.large_string())


def _part(operation: bytes, **columns: Any) -> pa.Table:
    return pa.table(columns, metadata={b"operation": operation})


def operation_of(part: pa.Table) -> bytes:
    return part.schema.metadata[b"operation"]  # type: ignore[no-any-return]


def _points(batch: Batch) -> dict[str, pa.Array]:
    values = pa.LargeListArray.from_arrays(batch.values.offsets, batch.values.points)
    return {"values": values} if batch.times is None else {"values": values, "times": batch.times}


def times_of(part: pa.Table) -> pa.Array | None:
    return part["times"].chunk(0) if "times" in part.column_names else None


def upsert(batch: Batch, serials: Array | None = None) -> pa.Table:
    nothing = pa.nulls(batch.values.size, pa.large_string())
    return _part(
        UPSERT,
        id=batch.ids,
        label=nothing if batch.labels is None else batch.labels,
        metadata=nothing if batch.metadata is None else batch.metadata,
        **_points(batch),
        **({} if serials is None else {"serial": serials}),
    )


def batch_of(part: pa.Table, channels: int) -> Batch:
    """The series of an upsert. It shares their memory."""
    ids, labels, metadata, lists = (part[name].chunk(0) for name in ("id", "label", "metadata", "values"))
    points, offsets = lists.values.to_numpy(), lists.offsets.to_numpy()
    values = Values(points, offsets, channels, lambda index: f"series {quoted(ids[index].as_py())}")
    return Batch(values, ids, labels, metadata, times_of(part))


def append(batch: Batch, starts: Any) -> pa.Table:
    return _part(APPEND, id=batch.ids, at=pa.array(starts, pa.int64()), **_points(batch))


def patch(ids: pa.Array, labels: pa.Array, sets_label: Any, metadata: pa.Array, sets_metadata: Any) -> pa.Table:
    return _part(PATCH, id=ids, label=labels, sets_label=sets_label, metadata=metadata, sets_metadata=sets_metadata)


def delete(ids: pa.Array) -> pa.Table:
    return _part(DELETE, id=ids)


def texts_of(array: pa.Array) -> Texts:
    """A copy of a `large_string` array. A null is empty."""
    _, offsets, data = array.buffers()
    offsets = np.frombuffer(offsets or bytes(8), np.int64)[array.offset : array.offset + len(array) + 1]
    return Texts(np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]].copy(), offsets - offsets[0])


def array_of(texts: Texts) -> pa.Array:
    """It shares the texts' memory."""
    return pa.LargeStringArray.from_buffers(
        len(texts.offsets) - 1, pa.py_buffer(texts.offsets), pa.py_buffer(texts.data)
    )
