"""Calls each kernel of the readers, so that none is compiled while an import waits."""

import numpy as np
import pyarrow as pa

from app.formats import grouping, literals, regular
from app.formats.lexicon import Lexicon


def warm_up() -> None:
    literals.count_of(np.frombuffer(b"1", np.uint8), 0)
    table = regular.Splitter().split([memoryview(b"1")], ",", 1)
    assert table
    Lexicon().codes(regular.texts(table, 0).dictionary)
    for kind in (pa.float64(), pa.int64(), pa.timestamp("us")):
        regular.times(table, 0, kind, None)
    for ticks in (np.zeros(2), np.zeros(2, np.int64)):
        grouping.grouped(np.array([1, 0]), ticks)
    order = grouping.rough_order(np.zeros(2, np.uint8))
    for array in (order, np.zeros(2)):
        grouping.taken(array, order)
