"""The format of all that is stored: Arrow IPC files, with the format's version in their schema."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from app.errors import Unavailable
from app.kernels.jit import Array

FORMAT = 1


def write(table: pa.Table, sink: Any) -> None:
    table = table.replace_schema_metadata((table.schema.metadata or {}) | {b"format": str(FORMAT)})
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    write(table, sink)
    return sink.getvalue().to_pybytes()  # type: ignore[no-any-return]


def read(buffer: pa.Buffer | bytes) -> pa.Table:
    """The table shares the buffer's memory."""
    table = pa.ipc.open_file(buffer).read_all()
    if (found := int(table.schema.metadata[b"format"])) > FORMAT:
        raise Unavailable("newer_format", f"The store has data in format {found}, which needs a newer Wavekin.")
    return table


def table_of_arrays(arrays: dict[str, Array]) -> pa.Table:
    """One row, with a list for each array."""
    columns = {name: pa.LargeListArray.from_arrays([0, array.size], np.ravel(array)) for name, array in arrays.items()}
    return pa.table(columns, metadata={"shapes": json.dumps({name: array.shape for name, array in arrays.items()})})


def arrays_of_table(table: pa.Table) -> dict[str, Array]:
    shapes = json.loads(table.schema.metadata[b"shapes"])
    return {name: table[name].chunk(0).values.to_numpy().reshape(shape) for name, shape in shapes.items()}
