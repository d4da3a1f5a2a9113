"""Seeded series written in every format and read back, and the same files damaged."""

import csv
import gzip
import io
import json
from datetime import datetime, timedelta

import numpy as np
import pytest

from app.errors import Invalid
from app.formats import cells, marks, source
from tests.reading import arrow, parquet, read, xlsx
from tests.service import npy


def some_series(random, channels=1, fields=("id", "label")):
    """Of unequal lengths, with gaps that are not at their ends."""
    series = []
    for at in range(random.integers(2, 9)):
        values = np.round(random.normal(size=(channels, random.integers(4, 12))) * 100, 5) * 10.0 ** random.integers(
            -3, 9
        )
        values = np.array([[float(f"{value:.12g}") for value in row] for row in values], object)
        values[:, 1:-1][random.random(values[:, 1:-1].shape) < 0.1] = None
        start = datetime(2024, 1, 13) + timedelta(days=int(random.integers(15)))
        one = {
            "id": f"{at:03}",
            "label": str(random.choice(["1", "-1", "02", "NA", "up", "é"])),
            "timestamps": [(start + timedelta(minutes=97 * step)).isoformat() for step in range(values.shape[1])],
        }
        series.append(
            {"values": values.tolist() if channels > 1 else values[0].tolist()} | {name: one[name] for name in fields}
        )
    return series


def spelled(values, missing="?"):
    return [missing if value is None else repr(value) for value in values]


def as_csv(random, rows):
    delimiter, comma = [(",", False), (";", True), ("\t", False), ("\t", True), ("|", False)][random.integers(5)]
    style = {"lineterminator": ["\n", "\r\n"][random.integers(2)], "quoting": int(random.integers(2))}
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, **style)
    writer.writerows(
        [repr(cell).replace(".", ",") if comma and type(cell) is float else cell for cell in row] for row in rows
    )
    return text.getvalue().encode(["utf-8", "utf-8-sig"][random.integers(2)])


def wide_rows(random):
    series = some_series(random)
    width = max(len(one["values"]) for one in series)
    rows = [[one["id"], one["label"], *one["values"], *[None] * (width - len(one["values"]))] for one in series]
    return series, [["id", "label", *(f"t{at}" for at in range(width))], *rows]


def long_rows(random, spelling="%Y-%m-%d %H:%M:%S"):
    series = some_series(random, 2, ("id", "label", "timestamps"))
    rows = [
        [one["id"], datetime.fromisoformat(time).strftime(spelling), *point, one["label"]]
        for one in series
        for time, *point in zip(one["timestamps"], *one["values"], strict=True)
    ]
    return series, [["id", "time", "x", "y", "label"], *(rows[at] for at in random.permutation(len(rows)))]


def table(name, rows_of, write):
    def make(random):
        series, rows = rows_of(random)
        return name, write(random, rows), series

    return make


def columns(rows):
    return {name: list(column) for name, *column in zip(*rows, strict=True)}


def ucr(random):
    series = some_series(random, fields=())
    series = [one | {"label": str(random.integers(1, 4))} for one in series]
    return (
        "X_TRAIN.tsv",
        "".join("\t".join([one["label"], *spelled(one["values"], "NaN")]) + "\n" for one in series).encode(),
        series,
    )


def ts(random):
    series = some_series(random, 2, ("label", "timestamps") if (timed := random.random() < 0.5) else ("label",))
    lines = [f"@timeStamps {timed}", "@classLabel true 1 -1 02 NA up é", "@data"]
    for one in series:
        channels = map(spelled, one["values"])
        if timed:
            channels = [map("({},{})".format, one["timestamps"], channel) for channel in channels]
        lines.append(":".join([*map(",".join, channels), one["label"]]))
    return "f.ts", "\n".join(lines).encode(), series


def tsf(random):
    series = [one | {"start": "1999-12-01T00:00:00", "interval": "P1M"} for one in some_series(random, fields=("id",))]
    lines = [f"{one['id']}:1999-12-01 00-00-00:{','.join(spelled(one['values']))}" for one in series]
    header = ["@attribute series_name string", "@attribute start_timestamp date", "@frequency monthly", "@data"]
    return "f.tsf", "\n".join(header + lines).encode(), series


def arff(random):
    series, (names, *rows) = wide_rows(random)
    header = [
        "@attribute id string",
        *(f"@attribute {name} numeric" for name in names[2:]),
        "@attribute c {1,up}",
        "@data",
    ]
    return (
        "f.arff",
        "\n".join(header + [",".join([row[0], *spelled(row[2:]), f"'{row[1]}'"]) for row in rows]).encode(),
        series,
    )


def relational(random):
    series = some_series(random, 3, ("label",))
    header = ["@attribute bag relational", "@attribute a numeric", "@end bag", "@attribute c {1,up}", "@data"]
    lines = ["'" + "\\n".join(",".join(spelled(row)) for row in one["values"]) + f"',{one['label']}" for one in series]
    return "f.arff", "\n".join(header + lines).encode(), series


def records(name, write):
    def make(random):
        series = some_series(random, random.integers(1, 3), ("id", "label", "timestamps"))
        return name, write(series), series

    return make


def array(random):
    values = random.normal(size=(3, 4))
    return "f.npy", npy(values), [{"values": row} for row in values.tolist()]


def json_lines(objects):
    return "\n".join(map(json.dumps, objects)).encode()


FILES = {
    "wide": table("f.csv", wide_rows, as_csv),
    "long": table("f.csv", long_rows, as_csv),
    "day first": table("f.txt", lambda random: long_rows(random, "%d/%m/%y %I:%M %p"), as_csv),
    "gzip": table("f.csv.gz", wide_rows, lambda random, rows: gzip.compress(as_csv(random, rows), mtime=0)),
    "xlsx": table("f.xlsx", long_rows, lambda _, rows: xlsx(A=rows)),
    "long parquet": table("f.parquet", long_rows, lambda _, rows: parquet(columns(rows))),
    "wide arrow": table("f.arrow", wide_rows, lambda _, rows: arrow(columns(rows))),
    "long jsonl": table(
        "f.jsonl", long_rows, lambda _, rows: json_lines(dict(zip(rows[0], row, strict=True)) for row in rows[1:])
    ),
    "jsonl": records("f.jsonl", json_lines),
    "parquet": records("f.parquet", lambda series: parquet({key: [one[key] for one in series] for key in series[0]})),
    "ucr": ucr,
    "ts": ts,
    "tsf": tsf,
    "arff": arff,
    "relational": relational,
    "npy": array,
}


def by_id(series):
    return sorted(series, key=lambda one: one.get("id", ""))


@pytest.mark.parametrize("kind", FILES)
def test_series_come_back_as_they_were_written(kind, monkeypatch):
    for seed in range(20):
        monkeypatch.setattr(source, "CHUNK", 150 if seed % 2 else 1 << 20)
        name, content, series = FILES[kind](np.random.default_rng(seed))
        assert by_id(read(name, content)) == series, seed


PIECES = [
    b"",
    b"\n",
    b"\r",
    b",",
    b";",
    b"\t",
    b" ",
    b":",
    b'"',
    b"'",
    b"\\",
    b"(",
    b"]",
    b"{",
    b"?",
    b"-",
    b".",
    b"e999",
    b"\0",
    b"\xff",
    b"9" * 30,
    b"inf",
    b"null",
    b"@data\n",
]


def damaged(random, content):
    for _ in range(random.integers(1, 4)):
        at, other = random.integers(len(content) + 1, size=2)
        at = at % 60 if random.random() < 0.3 else at
        head, tail = content[:at], content[at + random.choice([0, 1, 1, 8]) :]
        middles = [PIECES[random.integers(len(PIECES))]] * 4 + [random.bytes(1), content[other : other + 40]]
        content = head if random.random() < 0.1 else head + middles[random.integers(len(middles))] + tail
    return content


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_gives_series_or_a_clear_error(kind):
    refusals = 0
    for seed in range(60):
        name, content, _ = FILES[kind](random := np.random.default_rng(seed))
        try:
            assert all(isinstance(one["values"], list) for one in read(name, damaged(random, content)))
        except Invalid as error:
            assert error.message.endswith(".") and len(error.message) < 500, seed
            refusals += 1
    assert refusals


def test_any_text_survives_the_marks_for_spreadsheets():
    random, letters = np.random.default_rng(0), [*"'=+-@ 017.e/:\t\n\x1c\xa0\u2003aé", "mar", "true"]
    texts = ["".join(random.choice(letters, random.integers(1, 5))) for _ in range(20_000)]
    marked = marks.marked(cells.strings(texts))
    assert marks.unmarked(marked).to_pylist() == texts
    assert not any(text[0] in "=+-@\t" for text in marked.to_pylist())
