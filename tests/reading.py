"""Files read without a server, and what was read as plain data."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from app.formats import registry
from app.formats.options import Reading
from app.formats.source import Source, Target, split_name
from app.formats.times import Pace, clock_at


def _series(batch):
    points, offsets, channels, _ = batch.values
    for at in range(batch.values.size):
        values = points[offsets[at] : offsets[at + 1]].reshape(channels, -1)
        values = np.where(np.isnan(values), None, values).tolist()
        one = {"values": values if channels > 1 else values[0]}
        for field, texts in (("id", batch.ids), ("label", batch.labels), ("metadata", batch.metadata)):
            if texts is not None and (text := texts[at].as_py()) is not None:
                one[field] = json.loads(text) if field == "metadata" else text
        if clock := clock_at(batch.times, at):
            one |= clock._asdict() if isinstance(clock, Pace) else {"timestamps": clock.shown()}
        yield one


def read_fully(filename, content, target=None, **options):
    """The series, with only the fields that they have, and the source with its report."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "upload")).write_bytes(content.encode() if isinstance(content, str) else content)
        source = Source(path, split_name(filename), Reading(**options), target or Target())
        return [one for batch in registry.read(source) for one in _series(batch)], source


def read(filename, content, target=None, **options):
    return read_fully(filename, content, target, **options)[0]


def parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def arrow(columns, new=pa.ipc.new_file):
    with new(file := io.BytesIO(), (table := pa.table(columns)).schema) as writer:
        writer.write_table(table, max_chunksize=3)
    return file.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()
