"""Tables in the shapes that public data sets, instruments and other programs give them, filled with made-up numbers."""

import io
import json
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from app.errors import Invalid
from app.formats import registry
from app.formats.options import Importing
from app.formats.source import Source, Target, split_name
from tests.reading import arrow, parquet, read, read_fully

STEPS = [*range(40)]
X, Y = (np.round(level + 9 * np.sin(np.arange(40) / 4 + level), 3).tolist() for level in (20, 60))
HOURS = [datetime(2024, 1, 30) + timedelta(hours=at) for at in STEPS]
HOURLY = [hour.isoformat() for hour in HOURS]
MONTHLY = [datetime(1990 + at // 12, at % 12 + 1, 1).isoformat() for at in STEPS]
QUARTERLY = [datetime(1990 + at // 4, at % 4 * 3 + 1, 1).isoformat() for at in STEPS]
WEEKLY = [(datetime(2024, 1, 1) + timedelta(weeks=at)).isoformat() for at in STEPS]


def table(head, row):
    """In `row`, n counts the rows, x and y are values, h is an hour, and m and q are a month and a quarter."""
    lines = (
        row.format(n=n, n1=n + 1, x=X[n], y=Y[n], h=HOURS[n], m=month, q=quarter, qn=n % 4 + 1, unix=10**12 + n)
        for n, month, quarter in zip(
            STEPS, *(map(datetime.fromisoformat, one) for one in (MONTHLY, QUARTERLY)), strict=True
        )
    )
    return "\n".join([head, *lines]).lstrip("\n")


UNIX = [10**12 + at for at in STEPS]
# Each holds X and Y: the header, a row, the names of the two, and their times.
SHAPES = [
    ("Date Time,p (mbar),T (degC)", "{h:%d.%m.%Y %H:%M:%S},{x},{y}", ["p (mbar)", "T (degC)"], HOURLY),
    ("date,Value,Anomaly", "{h},{x},{y}", ["Value", "Anomaly"], HOURLY),
    ("unix,date,a,b", "{unix},{h},{x},{y}", "ab", HOURLY),
    ("instant,date,a,b", "{n1},{h},{x},{y}", "ab", HOURLY),
    ("a,b,open_time,close_time", "{x},{y},{unix},{unix}9", "ab", UNIX),
    ("time,a,response_time", "{n},{x},{y}", ["a", "response_time"], STEPS),
    ("rownames,a,b", "{n1},{x},{y}", "ab", None),
    ("xx,yy", "{x},{y}", ["xx", "yy"], None),
    ("Date;Time;a;b;;", "{h:%d/%m/%Y;%H.%M.%S};{x};{y};;", "ab", HOURLY),
    ("<DATE>,<TIME>,a,b", "{h:%Y%m%d,%H%M%S},{x},{y}", "ab", HOURLY),
    ("", "{h:%Y%m%d %H%M%S};{x};{y}", None, HOURLY),
    ("a,b,when", "{x},{y},{h}:000", "ab", HOURLY),
    ("when,a,b", "{h:%a %b %d %H:%M:%S %Y},{x},{y}", "ab", HOURLY),
    ("#YY MM DD hh mm a b\n#yr mo dy hr mn m/s m", "{h:%Y %m %d %H %M} {x} {y}", "ab", HOURLY),
    ("YEAR,MO,DY,HR,a,b", "{h:%Y,%m,%d,%H},{x},{y}", "ab", HOURLY),
    ("year,quarter,a,b", "{q.year},{qn},{x},{y}", "ab", QUARTERLY),
    ("year,week,a,b", "2024,{n1},{x},{y}", "ab", WEEKLY),
    ("week,a,b", "2024-W{n1:02},{x},{y}", "ab", WEEKLY),
    ("period,a,b", "{m:%YM%m},{x},{y}", "ab", MONTHLY),
    ("# monthly mean", "{m.year} {m.month} {x} {y}", None, MONTHLY),
    ("'Elapsed time','a','b'\n'hh:mm:ss.mmm','mV','mV'", "'0:{n:02}.000',{x},{y}", "ab", STEPS),
    ("'Time and date','a','b'", "'[{h:%H:%M:%S.000 %d/%m/%Y}]',{x},{y}", "ab", HOURLY),
    (",a,b", "{n} days 00:00:00,{x},{y}", "ab", [86_400 * at for at in STEPS]),
    ("time,a,b", "{n}:00:00,{x},{y}", "ab", [3600 * at for at in STEPS]),
    ("% time a b", "{n} {x} {y}", "ab", STEPS),
    ("Time (s)  a (V)  b (V)", "{n} {x} {y}", ["a (V)", "b (V)"], STEPS),
    ("time,level_1,level_2", "{h},{x},{y}", ["level_1", "level_2"], HOURLY),
    ("Label,left,right\ntime,a,b", "{n},{x},{y}", "ab", STEPS),
    ("a,b\n--,--", "{x},{y}", "ab", None),
    (",a,b", "40063813339{qn}{n:02},{x},{y}", "ab", None),
    ("# Sampling rate 100 Hz", "{x} {y}", None, None),
    ('"date","a","b"', '"{n1}","{h}",{x},{y}', "ab", HOURLY),
    ("Price,Close,Open\nTicker,ACME,ACME\nDate,,", "{h},{x},{y}", ["Close", "Open"], HOURLY),
    (",m1,m1\n,a,b", "{h},{x},{y}", "ab", HOURLY),
    (",north,south\ntime,level,level", "{h},{x},{y}", ["north level", "south level"], HOURLY),
    ("X,CH1,CH2,Start,Increment,\nSequence,V,A,-6e-03,1e-05", "{n},{x},{y},", ["CH1", "CH2"], STEPS),
    ("x-axis,1,2\nsecond,Volt,Volt", "{n},{x},{y}", ["1 Volt", "2 Volt"], STEPS),
    ("Format,Y,\nScale,0.001,\nProbe,10,10\nUnits,V,V\nOffset,0,0\nTIME,a,b", "{n},{x},{y}", "ab", STEPS),
    ("lat,lon,height,zone\n52.5,13.4,38.0,GMT\n\ntime,a,b", "{h},{x},{y}", "ab", HOURLY),
]


@pytest.mark.parametrize(("head", "row", "names", "times"), SHAPES, ids=[one[0][:30] for one in SHAPES])
def test_values_names_and_times_are_found(head, row, names, times):
    series, file = read_fully("f.csv", table(head, row))
    if len(series) == 1:
        assert (series[0]["values"], file.channel_names) == ([X, Y], [*names])
    else:
        assert [one["values"] for one in series] == [X, Y]
        assert [one.get("id") for one in series] == [*(names or [None, None])]
    assert series[0].get("timestamps") == times


def test_two_rows_of_names_are_joined_where_neither_is_enough():
    series = read("f.csv", table(",m1,,m2,\ntime,a,b,a,b", "{n},{x},{y},{y},{x}"))
    assert {one["id"]: one["values"] for one in series} == {"m1 a": X, "m1 b": Y, "m2 a": Y, "m2 b": X}


def test_numbered_temperatures_are_not_points_of_a_row():
    head = "date," + ",".join(f"T{at}" for at in range(1, 9))
    assert [one["values"] for one in read("f.csv", table(head, "{h}" + ",{x},{y}" * 4))] == [X, Y] * 4


def test_a_short_file_keeps_a_channel_that_is_named_like_a_time():
    target = Target(channels=2, channel_names=["p", "T (degC)"])
    assert read("f.csv", "time,p,T (degC)\n0,1,2\n1,3,4\n", target)[0]["values"] == [[1, 3], [2, 4]]


def test_what_pandas_writes():
    assert read("f.csv", table(",0", "{n},{x}")) == [{"values": X}]
    assert read("f.csv", table(",0", "{h},{x}")) == [{"values": X, "timestamps": HOURLY}]
    assert read("f.csv", table(",0", "{n},{n1}")) == [{"values": [*range(1, 41)]}]
    assert read("f.csv", table(",a", "{{}},{x}").format(*range(1980, 2020)))[0]["timestamps"] == [*range(1980, 2020)]
    timed = [{"values": X, "timestamps": UNIX}]
    assert read("f.jsonl", table("", '{{"index": {unix}, "v": {x}}}')) == timed
    assert read("f.json", json.dumps({"columns": ["v"], "index": UNIX, "data": [[x] for x in X]})) == timed
    assert read("f.parquet", parquet({"v": X, "__index_level_0__": UNIX})) == timed
    levels = {"v": X + Y, "__index_level_0__": [7] * 40 + [8] * 40, "__index_level_1__": STEPS * 2}
    assert read("f.parquet", parquet(levels)) == [
        {"id": "7", "values": X, "timestamps": STEPS},
        {"id": "8", "values": Y, "timestamps": STEPS},
    ]


@pytest.mark.parametrize("head", [[None, None, "v"], [None, None, 0], ["id", "time", "v"]])
def test_an_index_of_two_levels_in_merged_cells(head):
    sheet = (book := openpyxl.Workbook()).active
    for row in [head, *zip(["a"] * 40 + ["b"] * 40, STEPS * 2, X + Y, strict=True)]:
        sheet.append(row)
    sheet.merge_cells("A2:A41")
    sheet.merge_cells("A42:A81")
    book.save(file := io.BytesIO())
    assert read("f.xlsx", file.getvalue()) == [
        {"id": "a", "values": X, "timestamps": STEPS},
        {"id": "b", "values": Y, "timestamps": STEPS},
    ]


@pytest.mark.parametrize("second", ["uv", "12"])
def test_an_index_of_two_levels_names_rows(second):
    head, cells = ",," + ",".join(f"t{at}" for at in STEPS), ",".join(map(str, X))
    series = read("f.csv", "\n".join([head, *(f"{one},{other},{cells}" for one in "ab" for other in second)]))
    assert series == [{"id": f"{one}/{other}", "values": X} for one in "ab" for other in second]


KEYED = [
    ("Store,Dept,Date,Sales", "1,1,{h},{x}", "1,2,{h},{y}", ["1/1", "1/2"]),
    ("subject,trial,value", "1,1,{x}", "1,2,{y}", ["1/1", "1/2"]),
    ("machine_id,sequence,value", "1,{n},{x}", "2,{n},{y}", ["1", "2"]),
    (",,0", "a,{n},{x}", "b,{n},{y}", ["a", "b"]),
    ("row_id,series_id,measurement_number,v", "0_{n},0,{n},{x}", "1_{n},1,{n},{y}", ["0", "1"]),
]


@pytest.mark.parametrize(("head", "first", "second", "ids"), KEYED)
def test_series_below_one_another_stay_apart(head, first, second, ids):
    series = read("f.csv", table(head, first) + "\n" + table("", second))
    assert [(one["id"], one["values"]) for one in series] == [*zip(ids, [X, Y], strict=True)]


def test_ids_and_gaps_of_wide_tables():
    assert read("f.csv", '"V1","V2","V3"\n"H1","1.5","2"\n"H2","3",\n') == [
        {"id": "H1", "values": [1.5, 2]},
        {"id": "H2", "values": [3]},
    ]
    series = read("f.csv", "Series Name,Country Name,2001,2002\nGDP,A,..,1\nGDP,B,:,2\nGDP,C,--,3\n")
    assert [(one["id"], one["values"]) for one in series] == [("A", [None, 1]), ("B", [None, 2]), ("C", [None, 3])]


DOUBTS = [
    ("T,RH", "{x},{y}", "column 'T' .* time_column", {"time_column": "none"}, [X, Y]),
    (
        "when,a,b",
        "{h} EST,{x},{y}",
        "line 2 has .* EST.* time_column",
        {"time_column": "none", "layout": "columns"},
        [X, Y],
    ),
    ("first,second", "{x},{y}", "column 'second' .* time_column", {"time_column": "none"}, [X, Y]),
    ("t,a,b,change", "{n},{x},{y},1%", "'1%'.* value_columns", {"value_columns": "a,b"}, [X, Y]),
    (
        "time heart rate skin label",
        "{n} {x} {y} 1",
        "line 1 names the column 'label'.* skip_rows to 1",
        {"header": False, "skip_rows": 1, "label_column": "4", "time_column": "1", "layout": "long"},
        [[X, Y]],
    ),
    ("AF3,F7,F3,O1,class", "{x},{y},{x},{y},{qn}", "'class'.* layout", {"layout": "long"}, [[X, Y, X, Y]]),
]


@pytest.mark.parametrize(("head", "row", "message", "options", "values"), DOUBTS)
def test_a_doubt_names_the_option_that_settles_it(head, row, message, options, values):
    with pytest.raises(Invalid, match=message):
        read("f.csv", table(head, row))
    assert [one["values"] for one in read("f.csv", table(head, row), **options)] == values


RANDOM = np.random.default_rng(0)
NOISY, RISING = (np.round(one, 2).tolist() for one in (RANDOM.normal(20, 3, 40), RANDOM.uniform(1, 9, 40).cumsum()))
COUNTS = [30 + at * at * 7 % 11 for at in STEPS]
# Each is a measurement, though its name and its numbers are a little like those of a time or an id.
LOOKALIKES = [
    ("epoch,a,epoch_loss", "{n},{x},{{}}", RISING[::-1]),
    ("date,a,full_time", "{h},{x},{{}}", RISING),
    ("date,a,year_to_date", "{h},{x},{{}}", [5 * at for at in STEPS]),
    ("a,lap_time", "{x},{{}}", RISING[::-1]),
    ("date,a,T", "{h},{x},{{}}", NOISY),
    ("time,a,T", "{n},{x},{{}}", RISING[::-1]),
    ("step,a,T", "{n},{x},{{}}", NOISY),
    ("date,a,week", "{h},{x},{{}}", NOISY),
    ("time,a,second", "{n},{x},{{}}", NOISY),
    *((f"date,a,{unit}", "{m},{x},{{}}", COUNTS) for unit in ("second", "seconds", "hour", "month", "step", "cycle")),
    ("yyyy,mm,dd,hh,a,mm", "{h:%Y,%m,%d,%H},{x},{{}}", NOISY),
    ("date,a,case_num", "{h},{x},{{}}", RANDOM.integers(100, 160, 40).tolist()),
]


@pytest.mark.parametrize(("head", "row", "values"), LOOKALIKES, ids=[one[0] for one in LOOKALIKES])
def test_a_measurement_stays_a_value(head, row, values):
    series = read("f.csv", table(head, row).format(*values))
    assert [(one["id"], one["values"]) for one in series] == [("a", X), (head.split(",")[-1], values)]


def test_whole_numbers_on_no_even_scale_are_not_taken_for_shuffled_times():
    text = "first,second\n1,520\n2,17\n3,9000\n4,260\n"
    with pytest.raises(Invalid, match=r"column 'second' .* time_column"):
        read("f.csv", text)
    assert [one["values"] for one in read("f.csv", text, time_column="none")] == [[1, 2, 3, 4], [520, 17, 9000, 260]]


@pytest.mark.parametrize(
    ("head", "row", "times"), [("second,a", "{n},{x}", STEPS), ("date,step,a", "{h},{n},{x}", HOURLY)]
)
def test_shuffled_times_are_no_measurements(head, row, times):
    lines = table("", row).splitlines()
    shuffled = "\n".join([head, *(lines[at * 17 % 40] for at in STEPS)])
    assert read("f.csv", shuffled) == [{"values": X, "timestamps": times}]


@pytest.mark.parametrize("parts", [["minute"], ["minute", "second"]])
def test_the_parts_of_uneven_times_are_no_measurements(parts):
    times = [hour + timedelta(seconds=at * at * 997 % 3600) for at, hour in enumerate(HOURS)]
    cells = [",".join(str(getattr(time, part)) for part in parts) for time in times]
    text = "\n".join([f"time,{','.join(parts)},a", *map("{},{},{}".format, times, cells, X)])
    assert read("f.csv", text) == [{"values": X, "timestamps": [time.isoformat() for time in times]}]


def test_the_ids_of_a_sparse_log_do_not_become_values():
    text = table("time,machine,a", "{h},{{}},{x}").format(*(machines := [at * 7 % 30 for at in STEPS]))
    with pytest.raises(Invalid, match=r"column 'machine' .* id_column"):
        read("f.csv", text)
    assert read("f.csv", text, id_column="machine")[0] == {"id": "0", "values": X[::30], "timestamps": HOURLY[::30]}
    assert [one["values"] for one in read("f.csv", text, id_column="none")] == [machines, X]


def test_a_first_column_that_rises_unevenly_is_a_time_only_by_its_name():
    assert read("f.csv", table("rel_time,a", "{{}},{x}").format(*RISING)) == [{"values": X, "timestamps": RISING}]
    assert [one["values"] for one in read("f.csv", table("index,a", "{{}},{x}").format(*RISING))] == [RISING, X]


def test_an_index_of_times_may_have_the_newest_first():
    assert read("f.csv", table(",a", "{{}},{x}").format(*UNIX[::-1])) == [{"values": X[::-1], "timestamps": UNIX}]


def test_quarters_with_no_header_are_not_months():
    series = read("f.txt", table("", "{q.year} {qn} {x}"))
    assert series[1] == {"id": "1991", "values": X[4:8], "timestamps": [1, 2, 3, 4]}


def test_weeks_that_are_not_isos_stay_numbers():
    series = read("f.csv", "year,week,v\n2014,52,1\n2014,53,2\n2015,1,3\n")
    assert series == [{"values": [1, 2, 3], "timestamps": [201452, 201453, 201501]}]


def test_minutes_and_seconds_hold_for_the_whole_column():
    assert read("f.csv", "time,v\n0:59.5,1\n1:00,2\n") == [{"values": [1, 2], "timestamps": [59.5, 60]}]


def test_codes_are_neither_months_nor_numbers():
    for ids in (["1001M1", "1002M2"], ["1D-1", "3D4"]):
        series = read("f.csv", "part,a,b\n{},1.5,2\n{},4,5.5\n".format(*ids))
        assert series == [{"id": ids[0], "values": [1.5, 2]}, {"id": ids[1], "values": [4, 5.5]}]


def test_points_that_count_from_t0_are_a_row_beside_a_date():
    head = "date," + ",".join(f"t{at}" for at in range(8))
    assert [one["values"] for one in read("f.csv", table(head, "{h}" + ",{x},{y}" * 4))] == [
        [x, y] * 4 for x, y in zip(X, Y, strict=True)
    ]


@pytest.mark.parametrize(
    ("head", "row", "values"),
    [
        (",,m1,,m2,,\nid,time,a,b,a,b,label", "p,{n},{x},{y},{y},{x},7", [X, Y, Y, X]),
        ("id,time,label,x,x\nno,s,code,V,A", "p,{n},7,{x},{y}", [X, Y]),
        ("id,time,a,,label\ntext,s,V,A,code", "p,{n},{x},{y},7", [X, Y]),
    ],
)
def test_a_second_row_of_names_takes_no_role_away(head, row, values):
    assert read("f.csv", table(head, row)) == [{"id": "p", "label": "7", "values": values, "timestamps": STEPS}]


@pytest.mark.parametrize("classes", ["low,high", "low,middle,high"])
def test_a_first_line_of_sizes_and_classes(classes):
    series = read("f.csv", table(f"40,4,{classes}", "{x},{y},{y},{x},{{}}").format(*[0, 1] * 20))
    assert series == [{"label": str(at % 2), "values": [X[at], Y[at], Y[at], X[at]]} for at in STEPS]


def test_exponents_as_fortran_writes_them():
    assert read("f.dat", " 1.5D+00  2.5D-01 1D+01\n 2.5D+00 -2.5d+01 3.5D+00\n") == [
        {"values": [1.5, 0.25, 10]},
        {"values": [2.5, -25, 3.5]},
    ]
    assert read("f.csv", "t;v\n0;1,5D+01\n1;1D-01\n") == [{"values": [15, 0.1], "timestamps": [0, 1]}]


def test_an_import_leaves_out_rows_with_an_id_and_no_values_with_a_note(tmp_path):
    rows = ["GDP,A,..,..", *(f"GDP,{name},1.5,2" for name in "BCDE"), "GDP,F,,", "Last Updated: today,,,"]
    (path := tmp_path / "f.csv").write_text("\n".join(["Series Name,Country Name,2001,2002", *rows]))
    [batch] = registry.read(file := Source(path, split_name(path.name), Importing(filename=path.name)))
    assert (batch.ids.to_pylist(), batch.values.points.tolist()) == ([*"BCDE"], [1.5, 2] * 4)
    assert file.report["notes"][-1] == "Left out for having no values: 3 rows, from line 2."


TALLIES = {
    "repeating": [at * at % 7 % 4 for at in STEPS],
    "cumulative": [at // 3 * 2 for at in STEPS],
    "few": [3, 9, 4],
}


@pytest.mark.parametrize("counts", TALLIES.values(), ids=TALLIES)
@pytest.mark.parametrize("states", [["a"], ["a", "b"]])
def test_a_count_of_cases_does_not_pass_for_an_id(counts, states):
    counts = [*counts[:-1], 0]
    rows = (f"{hour},{state},{count},{x}" for state in states for hour, count, x in zip(HOURS, counts, X, strict=False))
    text = "\n".join(["date,state,case_num,deaths", *rows])
    with pytest.raises(Invalid, match=r"column 'case_num' .* id_column"):
        read("f.csv", text)
    series = read("f.csv", text, id_column="state")
    assert [(one["id"], one["values"]) for one in series] == [(state, [counts, X[: len(counts)]]) for state in states]


@pytest.mark.parametrize(
    ("head", "row", "ids"),
    [
        ("time,patient_number,a", "{h},{{}},{x}", [(7, 3, 12, 5)[at % 4] for at in STEPS]),
        ("time,patient_number,a", "{h},{{}},{x}", [(7, 3, 12, 5)[at // 10] for at in STEPS]),
        ("patient_number,time,a", "{{}},{h},{x}", [(7, 3, 12, 5)[at * at % 11 % 4] for at in STEPS]),
    ],
)
def test_the_numbers_of_patients_stay_ids(head, row, ids):
    found = {one["id"]: one["values"] for one in read("f.csv", table(head, row).format(*ids))}
    assert found == {str(own): [x for x, one in zip(X, ids, strict=True) if one == own] for own in ids}


def ranged(columns, name, start, stop, step=1):
    """As pandas saves a table whose index counts evenly."""
    index = {"kind": "range", "name": name, "start": start, "stop": stop, "step": step}
    return pa.table(columns, metadata={"pandas": json.dumps({"index_columns": [index]})})


@pytest.mark.parametrize(("ending", "write"), [("parquet", parquet), ("arrow", arrow)])
def test_an_index_that_is_saved_as_a_range_is_not_lost(ending, write):
    def found(*table):
        return read(f"f.{ending}", write(ranged(*table)))

    for name in ("year", None):
        assert found({"value": X}, name, 1900, 2100, 5) == [{"values": X, "timestamps": [*range(1900, 2100, 5)]}]
    assert [one["id"] for one in found({"t0": X[:4], "t1": Y[:4]}, "id", 104, 100, -1)] == ["104", "103", "102", "101"]
    assert [one["id"] for one in found({"values": [X, Y]}, "id", 7, 9)] == ["7", "8"]
    for index in [(None, 0, 40), (None, 5, 45), ("year", 1900, 2000), ("year", 0, 40, 0), ("year", 2**63, 2**63 + 40)]:
        assert found({"value": X}, *index) == [{"values": X}]
