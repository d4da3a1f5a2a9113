"""Layouts and roles in delimited text, and the ways in which people save it."""

import gzip
import re

import numpy as np
import pytest

from app.errors import Invalid
from app.formats import source
from app.formats.source import Target
from tests.reading import read, read_fully

A, B = [1.5, -2.25, 3.0], [4.0, 1234.5, 6.125]
DAYS = ["2024-01-30T00:00:00", "2024-01-31T00:00:00", "2024-02-01T00:00:00"]

WIDE = "id,label,t0,t1,t2\n007,up,1.5,-2.25,3\n8,01,4,1234.5,6.125\n"
LONG = (
    "id,date,value,label\n007,2024-01-30,1.5,up\n007,2024-01-31,-2.25,up\n007,2024-02-01,3,up\n"
    "8,2024-01-30,4,01\n8,2024-01-31,1234.5,01\n8,2024-02-01,6.125,01\n"
)
COLUMNS = "date,north,south\n2024-01-30,1.5,4\n2024-01-31,-2.25,1234.5\n2024-02-01,3,6.125\n"
NAMED = [{"id": "007", "label": "up", "values": A}, {"id": "8", "label": "01", "values": B}]
CLEAN = {
    "wide": (WIDE, NAMED),
    "long": (LONG, [one | {"timestamps": DAYS} for one in NAMED]),
    "columns": (
        COLUMNS,
        [{"id": "north", "values": A, "timestamps": DAYS}, {"id": "south", "values": B, "timestamps": DAYS}],
    ),
}


def each_line(text, change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def dated(spelling):
    return lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", spelling, text)


SAVED = {
    "as it is": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "doubled line ends": lambda text: text.replace("\n", "\r\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned": lambda text: text.replace(",", "   "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands commas": lambda text: text.replace("1234.5", '"1,234.5"'),
    "thousands points": lambda text: text.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "minus sign": lambda text: text.replace("-2.25", "\u22122.25"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces before quotes": lambda text: re.sub(r"[^,\n]+", r' "\g<0>"', text),
    "title": lambda text: 'Plant 7: "night" shift\n\n' + text,
    "details": lambda text: "Exported,2024-03-01\nRate,100\n\n" + text,
    "comments": lambda text: "# made by a logger, v2\n# " + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "blank rows": lambda text: each_line(text, lambda n, line: line + "\n" * n + "\n  \n" + "," * line.count(",")),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "pandas index": lambda text: each_line(text, lambda n, line: f"{n - 1 if n else ''},{line}"),
    "pandas index twice": lambda text: each_line(
        text, lambda n, line: f"{n - 1},{n},{line}" if n else f",Unnamed: 0,{line}"
    ),
    "R row names": lambda text: each_line(text, lambda n, line: f'"{n}",{line}' if n else line).replace(",", " "),
    "capitals": lambda text: re.sub(r"id|label|date|value|t\d", lambda match: match[0].upper(), text),
    "units": lambda text: each_line(text, lambda n, line: line if n else line + "\n" + re.sub("[^,]+", "m/s", line)),
    "no units": lambda text: text.replace("\n", "\n,,-\n", 1),
    "day first": dated(r"\3/\2/\1"),
    "month first": dated(r"\2/\3/\1 12:00 AM"),
    "full stops": dated(r"\3.\2.\1 00:00"),
    "short years": dated(r"\2/\3/24"),
    "no separators": dated(r"\1\2\3"),
    "month names": dated(lambda match: f"{match[3]}-{('Jan', 'February')[int(match[2]) - 1]}-{match[1]}"),
}


@pytest.mark.parametrize("layout", CLEAN)
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_same_series(layout, way):
    text, series = CLEAN[layout]
    assert read("f.csv", SAVED[way](text)) == series


@pytest.mark.parametrize("layout", CLEAN)
def test_the_report_repeats_the_reading_as_options(layout):
    text = SAVED["title"](SAVED["decimal commas"](SAVED["day first"](CLEAN[layout][0])))
    series, found = read_fully("f.csv", text)
    options = {name: value for name, value in found.report.items() if name not in ("notes", "metadata_columns")}
    assert (options["skip_rows"], options["delimiter"], options["decimal"]) == (2, ";", ",")
    assert read("f.unknown", text, **options) == series == CLEAN[layout][1]


def test_gzip_and_other_encodings():
    text = WIDE.replace("up", "über")
    assert read("f.CSV.gz", gzip.compress(text.encode()))[0]["label"] == "über"
    for encoding in ("cp1252", "utf-16"):
        assert read("f.csv", text.encode(encoding), encoding=encoding)[0]["label"] == "über"
        with pytest.raises(Invalid, match="set encoding"):
            read("f.csv", text.encode(encoding))


def rows(*series, **fields):
    return [
        {"values": values} | {field: each[at] for field, each in fields.items()} for at, values in enumerate(series)
    ]


WAVE = np.round(np.sin(np.arange(40) / 9), 3).tolist()
STEPS = [0, 1, 2]

READINGS = [
    ("f.tsv", "1\t1.5\t-2.25\t3\n2\t4\t5.5\tNaN\n", rows(A, [4, 5.5], label="12")),
    ("f.tsv", "a\t1\t2\nb\t3\t4\n", rows([1, 2], [3, 4], label="ab")),
    ("f.tsv", "1\t5\t6\n2\t7\t9\n", rows([5, 6], [7, 9], label="12")),
    ("f.tsv", "0.5\t1.5\t2\n0.25\t3\t7\n", rows([0.5, 1.5, 2], [0.25, 3, 7])),
    ("f.tsv", "01\t1.5\n02\t4\t5.5\t6\t7\n", rows([1.5], [4, 5.5, 6, 7], label=["01", "02"])),
    (
        "X_TRAIN",
        "  1.0000000e+000 -4.5e-001  2.0e+000\r\n -1.0000000e+000  1.0e-001 3.0e+000",
        rows([-0.45, 2], [0.1, 3], label=["1", "-1"]),
    ),
    ("X_TEST.txt", "0,1.5,-2.25,3\n1,4,1234.5,6.125\n", rows(A, B, label="01")),
    ("f.csv", "1.5,-2.25,3.5\n4.5,1234.5,6.125\n", rows([1.5, -2.25, 3.5], [4.5, 1234.5, 6.125])),
    ("f.csv", "1.5,-2.25,3,up\n4,1234.5,6.125,down\n", rows(A, B, label=["up", "down"])),
    ("f.csv", "a,1.5,-2.25,3\nb,4,1234.5,6.125\n", rows(A, B, id="ab")),
    ("f.csv", "anomaly,1.5,-2.25,3\nanomaly,4,1234.5,6.125\n", rows(A, B, label=["anomaly"] * 2)),
    ("f.csv", "a,1.5,-2.25,3\na,4,1234.5,6.125\n", rows(A, B, label="aa")),
    ("f.csv", "0,1,2\n1.5,-2.25,3\n4,1234.5,6.125\n", rows(A, B)),
    ("f.csv", ",0,1,2\n0,1.5,-2.25,3\n1,4,1234.5,6.125\n", rows(A, B)),
    ("f.csv", ",0,1,2\na,1.5,-2.25,3\nb,4,1234.5,6.125\n", rows(A, B, id="ab")),
    ("f.csv", "0,1,2,label\n1.5,-2.25,3,1\n4,1234.5,6.125,2\n", rows(A, B, label="12")),
    ("f.csv", "country,2001,2002,2003\nNA,1.5,-2.25,3\nZA,4,1234.5,6.125\n", rows(A, B, id=["NA", "ZA"])),
    ("f.csv", "x2,x1,x3,y\n-2.25,1.5,3,0\n1234.5,4,6.125,1\n", rows(A, B, label="01")),
    ("f.csv", "id,lag_3,lag_2,lag_1\na,1.5,-2.25,3\n", rows(A, id="a")),
    ("f.csv", "name,Jan,Feb,Mar,Total\na,1.5,-2.25,3,2.25\n", rows(A, id="a", metadata=[{"Total": 2.25}])),
    (
        "f.csv",
        "patient_id,rpm,zip,class,t0,t1,t2\n7,900,01234,1,1.5,-2.25,3\n7,,55555,2,4,1234.5,6.125\n",
        rows(
            A,
            B,
            label="12",
            metadata=[{"patient_id": 7, "rpm": 900, "zip": "01234"}, {"patient_id": 7, "zip": "55555"}],
        ),
    ),
    ("f.csv", "id,x_0,x_1,y_0,y_1\na,1,2,3,4\nb,5,,6,\n", rows([[1, 2], [3, 4]], [[5], [6]], id="ab")),
    ("f.csv", "store,2024-02-01,2024-01-30,2024-01-31\na,3,1.5,-2.25\n", rows(A, id="a", timestamps=[DAYS])),
    (
        "f.csv",
        "date,00:00,08:00,16:00\n2024-01-30,1.5,-2.25,3\n2024-01-31,4,1234.5,6.125\n",
        rows(A, B, id=["2024-01-30", "2024-01-31"]),
    ),
    ("f.csv", "id,t0,t1,t2\na,1,n/a,3\nb,?,2,\n", rows([1, None, 3], [None, 2], id="ab")),
    ("f.csv", "1.5\n-2.25\n3\n", rows(A)),
    ("f.csv", "Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug\n1999,1,2,3,4,5,6,7,8\n", rows([*range(1, 9)], id=["1999"])),
    ("f.csv", "id,x,y\n1,1.5,4\n2,-2.25,1234.5\n3,3,6.125\n", rows([A, B])),
    ("f.csv", "t,v,target\n0,1,0\n1,2,1\n2,3,0\n3,4,0\n", rows([1, 2, 3, 4], timestamps=[[0, 1, 2, 3]])),
    ("f.csv", "n,a\n" + "".join(f"{at},{x}\n" for at, x in enumerate(WAVE)), rows(WAVE, timestamps=[[*range(40)]])),
    ("f.csv", "Wert\n1,5\n-2,25\n3\n", rows(A)),
    ("f.csv", "a,b\n1.5,4\n-2.25,1234.5\n3,\n", rows(A, B[:2], id="ab")),
    ("f.csv", "t,s1,s2\n0,1.5,\n1,-2.25,5\n2,3,6\n", rows(A, [5, 6], id=["s1", "s2"], timestamps=[STEPS, [1, 2]])),
    (
        "f.csv",
        "".join(f"{at / 2},{one}\n" for at, one in enumerate(WAVE)),
        rows(WAVE, timestamps=[[at / 2 for at in range(40)]]),
    ),
    (
        "f.csv",
        "".join(f"{one},{one + 5},{-one},{one - 9}\n" for one in WAVE),
        rows(WAVE, [x + 5 for x in WAVE], [-x for x in WAVE], [x - 9 for x in WAVE]),
    ),
    ("f.csv", "Time (s),x,y\n2,3,6.125\n0,1.5,4\n1,-2.25,1234.5\n", rows([A, B], timestamps=[STEPS])),
    ("f.csv", "timestamp,value,label\n0,1.5,0\n1,-2.25,1\n2,3,0\n", rows(A, timestamps=[STEPS])),
    (
        "f.csv",
        "Date;Time;Power\n30/01/2024;00:00;1,5\n31/01/2024;00:00;-2,25\n1/2/2024;0:00;3\n",
        rows(A, timestamps=[DAYS]),
    ),
    ("f.csv", "year,month,day,pm\n2024,1,30,1.5\n2024,1,31,-2.25\n2024,2,1,3\n", rows(A, timestamps=[DAYS])),
    ("f.csv", "date,pm\n45321,1.5\n45322,-2.25\n45323,3\n", rows(A, timestamps=[DAYS])),
    (
        "f.csv",
        "time,v\n2024-03-31T01:30:00+01:00,1\n2024-03-31 03:00:00+0200,2\n",
        rows([1, 2], timestamps=[["2024-03-31T00:30:00Z", "2024-03-31T01:00:00Z"]]),
    ),
    (
        "f.csv",
        "quarter,gdp\n2023Q4,1\nQ1 2024,2\n",
        rows([1, 2], timestamps=[["2023-10-01T00:00:00", "2024-01-01T00:00:00"]]),
    ),
    ("f.csv", "id,value\nb,4\na,1.5\nb,1234.5\na,-2.25\na,3\n", rows(B[:2], A, id="ba")),
    ("f.csv", "a,2024-01-30,1.5\na,2024-01-31,-2.25\na,2024-02-01,3\n", rows(A, id="a", timestamps=[DAYS])),
    (
        "f.csv",
        "id,t,store,item,sales\n1,0,1,1,5\n2,0,1,2,6\n3,1,1,1,7\n4,1,1,2,8\n",
        rows([5, 7], [6, 8], id=["1/1", "1/2"], timestamps=[[0, 1]] * 2),
    ),
    (
        "f.csv",
        "id,t,value,rpm,target,site\na,0,1,900,0,x\na,1,2,900,0,\nb,0,3,1200,1,y\nb,1,4,1200,1,y\n",
        rows(
            [1, 2],
            [3, 4],
            id="ab",
            label="01",
            timestamps=[[0, 1]] * 2,
            metadata=[{"site": "x", "rpm": 900}, {"site": "y", "rpm": 1200}],
        ),
    ),
    (
        "f.csv",
        "id,t,axis,value\na,0,x,1\na,1,y,4\na,0,y,3\na,1,x,2\na,2,x,5\n",
        rows([[1, 2, 5], [3, 4, None]], id="a", timestamps=[STEPS]),
    ),
]


@pytest.mark.parametrize(("name", "text", "series"), READINGS, ids=[text[:30] for _, text, _ in READINGS])
def test_a_table_is_read_with_no_options(name, text, series):
    assert read(name, text) == series


AMBIGUITIES = [
    ("V1,V2,V3,V4\n1,1.5,-2.25,3\n2,4,1234.5,6.125\n", "label_column", {"label_column": "V1"}, rows(A, B, label="12")),
    ("1,1.5,-2.25,3\n2,4,1234.5,6.125\n", "Column 1 .* label_column", {"label_column": "1"}, rows(A, B, label="12")),
    ("1,1.5,-2.25,3\n2,4,1234.5,6.125\n", "id_column", {"id_column": "1"}, rows(A, B, id="12")),
    ("1,1.5,2.5\n2,4,5.5\n", "label_column", {"label_column": "none"}, rows([1, 1.5, 2.5], [2, 4, 5.5])),
    ("1.5,-2.25,3,0.0\n4,1234.5,6.125,1.0\n", "Column 4", {"label_column": "last"}, rows(A, B, label="01")),
    (
        "date,y\n01/02/2024,1\n01/03/2024,2\n",
        "'01/02/2024' .* date_order",
        {"date_order": "mdy"},
        rows([1, 2], timestamps=[["2024-01-02T00:00:00", "2024-01-03T00:00:00"]]),
    ),
    ('id,t0,t1\na,"1,234",5\n', "'1,234'.* decimal", {"decimal": "."}, rows([1234, 5], id="a")),
    ("id;t0;t1;t2\na;1.234;5;987\n", "'1.234'.* decimal", {"decimal": ","}, rows([1234, 5, 987], id="a")),
    ("1,5\n2,25\n", "decimal", {"decimal": ","}, rows([1.5, 2.25])),
    ("1,2,3\n1.5,-2.25,3\n4,1234.5,6.125\n", "line 1.* header", {"header": True}, rows(A, B)),
    (
        "id,t0,t1\na,1,2\nTotal,1,2\n",
        "'Total'.* id_column",
        {"id_column": "id"},
        rows([1, 2], [1, 2], id=["a", "Total"]),
    ),
    ("id,value,label\na,1,x\na,2,y\n", "line 2 .* label_column", {"label_column": "none"}, rows([1, 2], id="a")),
    (
        "t,value\n0,1\n0,2\n1,3\n",
        "line 3 has the time '0', as line 2 .* time_column",
        {"time_column": "none"},
        rows([1, 2, 3]),
    ),
    ("time,value\n23:59,1\n00:00,2\n", "line 3 .* time_column", {"time_column": "none"}, rows([1, 2])),
]


@pytest.mark.parametrize(("text", "message", "options", "series"), AMBIGUITIES)
def test_an_ambiguity_names_the_option_that_settles_it(text, message, options, series):
    with pytest.raises(Invalid, match=message):
        read("f.csv", text)
    assert read("f.csv", text, **options) == series


def test_the_collection_settles_what_the_file_leaves_open():
    text = "1,1.5,2.5\n1,4,5.5\n"
    assert read("f.csv", text, Target(length=2, equal=True)) == rows([1.5, 2.5], [4, 5.5], label="11")
    assert read("f.csv", text, Target(length=3, equal=True)) == rows([1, 1.5, 2.5], [1, 4, 5.5])
    assert read("f.csv", "t0,t1,t2\n1,2,\n", Target(length=3, equal=True)) == rows([1, 2, None])
    assert read("f.csv", "B,spare,a\n1,0,3\n2,7,4\n", Target(channels=2, channel_names=["a", "b"])) == rows(
        [[3, 4], [1, 2]]
    )


def test_options_override_guesses():
    assert read("f.csv", COLUMNS, layout="long") == rows([A, B], timestamps=[DAYS])
    assert read("f.csv", COLUMNS, layout="rows", value_columns="2:south")[0] == {"id": "2024-01-30", "values": [1.5, 4]}
    assert read("f.csv", "t,x,y\n0,1,2\n", layout="columns", value_columns="Y") == rows([2], id="y", timestamps=[[0]])
    assert read("f.csv", WIDE, id_column="label", label_column="none")[0] == {
        "id": "up",
        "values": A,
        "metadata": {"id": "007"},
    }


FAULTS = [
    ("id,t0,t1\na,1,2\n\nb,3,oops\n", "line 4, column 't1', has 'oops'"),
    ("id,t0,t1\na,about 1,2\nb,3,4\nc,5,6\n", "line 2, column 't0', has 'about 1'"),
    ("1.5,about 1,2.5\n3.5,4,5.5\n6.5,7,8.5\n", "line 1, column 2, has 'about 1'"),
    ("date,value\n2024-01-01,#DIV/0!\n2024-01-02,1\n2024-01-03,1\n", "line 2, column 'value'"),
    ("t,x,price\n0,1,$2\n1,2,$3\n", "line 2, column 'price', has '\\$2'"),
    ("id;t0;t1\na;1,5;2,5\nb;3,5;4.5\n", "line 3.* decimal"),
    ("id,t0,t1\na,1,2\nb,3,4,5\nc,6,7\n", "line 3.* has 4 cells"),
    ("t0,t1,t2,label\n1,2,3,1\n4,5,2\n", "line 3.* has 3 cells"),
    ('id,t0,t1\na,1,2\n"b,3,4\n', "line 3 has a quotation mark"),
    ("id,t0,t1\na,1,2\n,3,4\n", "line 3 has no id"),
    ("id,t,value\na,0,1\n,1,2\nb,0,3\n,1,4\n", "line 5 has no id"),
    ("date,value\n2024-01-01,1\n2024-02-30,2\n", "line 3 has '2024-02-30'"),
    ("date,value\n2024-01-01,1\n2024-01-02,1\nTotal,2\n", "line 4 has 'Total'"),
    ("date,value\n2024-01-01,1\n,2\n", "line 3 has no time"),
    ("t,a,b\n0,1,\nt,a,b\n1,2,3\n2,3,4\n3,4,5\n", "line 3, column 'a'"),
    ("id,t0,t1\n", "no series"),
    ("", "no series"),
    ("dear sir\nor madam\n", "No column"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS)
def test_a_fault_is_named(text, message):
    with pytest.raises(Invalid, match=message):
        read("f.csv", text)


def test_chunks_change_neither_series_nor_line_numbers(monkeypatch):
    text = "title\nid,t0,t1\n" + "".join(
        f'"s\n{at}",{at}.5,{"NA" * (at % 7 == 0) or at}\n' + "\n" * (at % 5 == 0) for at in range(50)
    )
    whole = read("f.csv", text)
    assert [one["id"] for one in whole] == [f"s\n{at}" for at in range(50)]
    for size in (1, 17, 200):
        monkeypatch.setattr(source, "CHUNK", size)
        assert read("f.csv", text) == whole
        with pytest.raises(Invalid, match="line 63, column 't1'"):
            read("f.csv", text + "z,1,x\n")


@pytest.mark.parametrize(("twin", "noted"), [("caf\u00e9\u00a0A", True), ("cafe\u0301 A", True), ("cafe A", False)])
def test_ids_that_only_look_alike_stay_apart_with_a_note(twin, noted):
    series, file = read_fully("f.csv", f"id,time,value\ncaf\u00e9 A,0,1\ncaf\u00e9 A,1,2\n{twin},2,3\n")
    assert [one["id"] for one in series] == ["caf\u00e9 A", twin]
    assert ("look alike" in str(file.report.get("notes"))) == noted


@pytest.mark.parametrize(
    "text",
    ["meter,time,value,state\na,0,1,on\na,1,2,on\nb,0,3,off\nb,1,4,off\n", "id,state,t0,t1\na,on,1,2\nb,off,3,4\n"],
)
def test_a_column_that_may_be_the_label_is_pointed_out(text):
    series, file = read_fully("f.csv", text)
    assert [one["metadata"] for one in series] == [{"state": "on"}, {"state": "off"}]
    assert "'state' is metadata" in file.report["notes"][0]
    assert "notes" not in read_fully("f.csv", text, label_column="none")[1].report
