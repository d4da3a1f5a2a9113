"""The formats other than delimited text."""

import gzip
import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from app.errors import Invalid
from app.formats import registry
from app.formats.options import Reading
from app.formats.source import Source, split_name
from tests.reading import arrow, parquet, read, read_fully, xlsx
from tests.service import npy

DAYS = ["2024-01-01T00:00:00", "2024-01-02T00:00:00"]
ARFF = (
    "% a comment\n@RELATION r\n@attribute 'a b' NUMERIC\n@attribute c real\n@attribute d numeric\n"
    "@attribute kind {1,'x, y'}\n@data\n"
)
BAGS = (
    "@relation r\n@attribute bag relational\n@attribute a0 numeric\n@attribute a1 numeric\n@end bag\n"
    "@attribute activity {Run,Walk}\n@data\n"
)
TSF = (
    "@relation r\n@attribute series_name string\n@attribute state string\n@attribute start_timestamp date\n"
    "@frequency 10_minutes\n@data\n"
)
LONG = {
    "id": ["007", "007", "8"],
    "time": [date(2024, 1, 2), date(2024, 1, 1), date(2024, 1, 1)],
    "value": [2, None, 3],
}
LONG_SERIES = [
    {"id": "007", "values": [None, 2], "timestamps": DAYS},
    {"id": "8", "values": [3], "timestamps": DAYS[:1]},
]

READINGS = [
    (
        "f.ts",
        "#c\r\n@TimeStamps TRUE\r\n@classlabel true Fault\r\n@DATA\r\n(0,-1.5),(1,2),(2,3.5e-3):Fault\r\n",
        [{"values": [-1.5, 2, 0.0035], "label": "Fault", "timestamps": [0, 1, 2]}],
    ),
    (
        "f.ts",
        "@timeStamps true\n@classLabel false\n@data\n(2024-01-01 00:00:00,1),(2024-01-02 00:00:00,?)"
        ":(2024-01-01 00:00:00,3),(2024-01-02 00:00:00,4)",
        [{"values": [[1, None], [3, 4]], "timestamps": DAYS}],
    ),
    (
        "f.ts",
        b"# caf\xe9\n@classLabel true 007 b\n@data\n1,?:3,4:007\n\n5:6:?\n",
        [{"values": [[1, None], [3, 4]], "label": "007"}, {"values": [[5], [6]]}],
    ),
    ("f.ts", "@class_label true a\n@data\n1,2:a\n", [{"values": [1, 2], "label": "a"}]),
    ("f.ts", "@targetlabel true\n@data\n1,2:0.25\n", [{"values": [1, 2], "metadata": {"target": 0.25}}]),
    (
        "f.tsf",
        TSF + "T1:NSW:2024-01-01 00-00-00:1,?,3\n",
        [{"id": "T1", "values": [1, None, 3], "metadata": {"state": "NSW"}, "start": DAYS[0], "interval": "PT10M"}],
    ),
    (
        "f.arff",
        ARFF + "1,?,3,1\n% more\n4, 5,?,'x, y'\n",
        [{"values": [1, None, 3], "label": "1"}, {"values": [4, 5], "label": "x, y"}],
    ),
    (
        "f.arff",
        BAGS + "'1,2\\n3,?',Run\n\"5,?\\n6,?\",Walk\n",
        [{"values": [[1, 2], [3, None]], "label": "Run"}, {"values": [[5], [6]], "label": "Walk"}],
    ),
    (
        "f.jsonl",
        '{"values": [1, NaN], "id": "007", "metadata": {"a": [1]}, "site": "x"}\n\n'
        '{"values": [2, null], "label": 1, "start": 0, "interval": 0.5}\n',
        [
            {"id": "007", "values": [1, None], "metadata": {"a": [1], "site": "x"}},
            {"values": [2, None], "label": "1", "start": 0, "interval": 0.5},
        ],
    ),
    (
        "f.jsonl",
        '{"item_id": 3, "start": "2024", "target": [1, "NaN"], "cat": [0]}',
        [{"id": "3", "values": [1, None], "metadata": {"start": "2024", "cat": [0]}}],
    ),
    ("f.jsonl", '{"x": [1, 2], "y": [3, 4], "time": [0.5, 1]}', [{"values": [[1, 2], [3, 4]], "timestamps": [0.5, 1]}]),
    ("f.jsonl", "[1, 2]\n[3, 4]\n", [{"values": [1, 2]}, {"values": [3, 4]}]),
    ("f.json", "[[1, 2], [3, 4]]", [{"values": [1, 2]}, {"values": [3, 4]}]),
    ("f.json", json.dumps({"series": LONG_SERIES}, indent=1), LONG_SERIES),
    ("f.ndjson", "\n".join(json.dumps(row, default=str) for row in pa.table(LONG).to_pylist()), LONG_SERIES),
    ("f.parquet", parquet(LONG), LONG_SERIES),
    ("f.feather", arrow(LONG | {"id": pa.array(LONG["id"]).dictionary_encode()}), LONG_SERIES),
    ("f.arrows", arrow(LONG, pa.ipc.new_stream), LONG_SERIES),
    (
        "f.parquet",
        parquet(
            {
                "0": [Decimal("1.1")],
                "1": pa.array([2], pa.int8()),
                "label": [1.0],
                "ok": [True],
                "__index_level_0__": [5],
            }
        ),
        [{"values": [1.1, 2], "label": "1", "metadata": {"ok": True}}],
    ),
    (
        "f.parquet",
        parquet(
            {
                "name": ["a"],
                "x": pa.array([[1, 2]], pa.list_(pa.int32(), 2)),
                "y": [[3.5, None]],
                "tags": [["p"]],
                "on": [date(2024, 1, 1)],
            }
        ),
        [{"id": "a", "values": [[1, 2], [3.5, None]], "metadata": {"tags": ["p"], "on": "2024-01-01"}}],
    ),
    (
        "f.xlsx",
        xlsx(About=[["Made by a logger"]], Data=[["Title"], [], [*LONG], *zip(*LONG.values(), strict=True)]),
        LONG_SERIES,
    ),
    (
        "f.xlsx",
        xlsx(A=[["Label", datetime(2024, 1, 1), datetime(2024, 1, 2)], [1.0, 1.234, 2]]),
        [{"label": "1", "values": [1.234, 2], "timestamps": DAYS}],
    ),
    ("f.npy", npy(np.array([[1], [2]], np.int16)), [{"values": [1, 2]}]),
    ("f.npy", npy(np.asfortranarray([[[1, 2], [3, 4]]], ">f8")), [{"values": [[1, 2], [3, 4]]}]),
]


@pytest.mark.parametrize(
    ("name", "content", "series"), READINGS, ids=[f"{at}-{one[0]}" for at, one in enumerate(READINGS)]
)
def test_a_file_is_read_with_no_options(name, content, series):
    assert read(name, content) == series


FAULTS = [
    ("f.ts", "@classLabel true a\n@data\n1,2:a\n3,4", "line 4 ends in '3,4'"),
    ("f.ts", "@classLabel false\n@data\n1,2:1\n", "line 3: its channels differ.* @classLabel"),
    ("f.ts", "@data\n1,2\n1,x\n", "line 3 has 'x'"),
    ("f.ts", "@data\n1,2\n1:2\n", "line 3 has 2 channels"),
    ("f.ts", "@data\n1:2\n1\n", "line 3 has 1 channel, but"),
    ("f.ts", "1,2\n", "above @data"),
    ("f.tsf", TSF + "T1:1,2\n", "line 7 has 1 attribute before"),
    ("f.arff", ARFF + "1,2,3,1\n1,2,1\n", "line 9 has 3 values"),
    ("f.arff", ARFF + "1,2,3,1\n1,x,3,1\n", "line 9, column 'c', has 'x'"),
    ("f.arff", ARFF + "{0 1}\n", "sparse"),
    ("f.jsonl", '{"values": [1]}\n{"values": [true]}', "line 2: 'values' has True"),
    ("f.jsonl", '{"values": [1]}\n{"id": "a"}', "line 2: 'values' is None"),
    ("f.jsonl", '{"values": [1]}\n{"values": [1', "line 2 is not JSON"),
    ("f.jsonl", '{"values": [1], "metadata": {"a": NaN}}', "line 1: 'metadata'"),
    ("f.parquet", parquet(LONG)[:-9], "not a sound Parquet"),
    ("f.parquet", parquet({"values": [[2**53 + 1]]}), "above 2\\^53"),
    ("f.xlsx", b"id,value", "not a whole .xlsx"),
    ("f.csv.gz", b"id,value", "not a whole gzip"),
    ("f.npy", npy(np.array([{}])), "not a whole .npy"),
    ("f.npy.gz", b"", "Unpack it"),
    ("f.docx", b"", "'f.docx' is not known"),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=[one[2] for one in FAULTS])
def test_a_fault_is_named(name, content, message):
    with pytest.raises(Invalid, match=message):
        read(name, content)


def test_two_sheets_of_numbers_need_a_choice():
    book = xlsx(One=[["value"], [1], [2]], Two=[["value"], [3], [4]])
    with pytest.raises(Invalid, match="Set sheet"):
        read("f.xlsx", book)
    for sheet in ("two", "2"):
        series, source = read_fully("f.xlsx", book, sheet=sheet)
        assert (series, source.report["sheet"]) == ([{"values": [3, 4]}], "Two")


def test_a_tall_array_needs_a_layout():
    array = np.arange(10_000.0).reshape(-1, 2)
    with pytest.raises(Invalid, match="Set layout"):
        read("f.npy", npy(array))
    assert read("f.npy", npy(array), layout="long") == [{"values": array.T.tolist()}]
    assert read("f.npy", npy(array), layout="columns") == [{"values": column} for column in array.T.tolist()]


def test_a_regression_target_can_be_the_label():
    assert read("f.ts", "@targetlabel true\n@data\n1,2:0.50\n", label_column="last") == [
        {"values": [1, 2], "label": "0.50"}
    ]


def test_what_a_file_unpacks_to_is_limited(tmp_path):
    files = {
        "f.csv.gz": gzip.compress(b"1.5,2.5\n" * 200_000),
        "f.parquet": parquet({"value": np.ones(200_000)}),
        "f.xlsx": xlsx(one=[["x" * 30_000 + str(at)] for at in range(40)]),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(Invalid, match="over 1 MiB"):
            [*registry.read(Source(tmp_path / name, split_name(name), Reading(), most_bytes=1 << 20))]
