"""The readers' kernels, each against a plain reading."""

import calendar
import csv
import io
import itertools
import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from app.errors import Invalid
from app.formats import cells, delimited, grouping, held, literals, marks, regular, source
from app.formats.lexicon import Lexicon
from app.formats.options import Reading
from tests.reading import read


def split(text, width=1, delimiter=";"):
    return regular.Splitter().split([memoryview(text.encode())], delimiter, width)


def mutated(random, text, letters):
    at = random.integers(len(text) + 1)
    return text[:at] + random.choice(["", *letters]) + text[at + random.integers(2) :]


def spellings(random):
    for _ in range(4000):
        value = float(random.normal() * 10.0 ** random.choice([0, 0, 3, -4, random.integers(-320, 300)]))
        digits = random.integers(21)
        yield from (repr(value), f"{value:.{digits}E}", f"{value % 1e9:.{digits}f}", str(int(value % 1e21)))
        halfway = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        yield from (f"{halfway:.{random.integers(16, 19)}e}", str(2 ** int(random.integers(53, 64)) + int(digits)))
    for before, after in itertools.product(range(10), range(11)):
        digits = "".join(random.choice([*"0123456789"], 20))
        yield from (f"{sign}{digits[:before] or 0}.{digits[10 : 10 + after]}".rstrip(".") for sign in ("", "-"))
    yield from ["-0", "-0.0", "0e999", ".5", "5.", "  1", "0." + "0" * 40 + "7", "1e23", "1e-400", "1e400", "0" * 25]


@pytest.mark.parametrize("decimal", ".,")
def test_numbers_have_the_bits_that_python_gives(decimal):
    texts = [*spellings(np.random.default_rng(0))]
    numbers, _ = regular.numbers(split("\n".join(texts).replace(".", decimal)), [0], decimal)
    assert numbers[:, 0].view(np.int64).tolist() == np.array([*map(float, texts)]).view(np.int64).tolist()


def test_the_kernel_takes_usual_numbers_and_nothing_that_is_no_number():
    random, usual = (
        np.random.default_rng(1),
        ["-12.5", "1e-05", "0.1234567890123456789", "7", "123456.1234567", "-1234567.12345678"],
    )
    texts = usual + [mutated(random, random.choice(usual), "-+.eE 0x/:,é") for _ in range(20_000)]
    regular._read_numbers(split("\n".join(texts) + "\n"), np.array([0]), ord("."), numbers := np.empty((len(texts), 1)))
    assert not np.isnan(numbers[: len(usual)]).any()
    assert all(math.isnan(number) or number == float(text) for number, text in zip(numbers[:, 0], texts, strict=True))


def test_whole_times_are_exact():
    texts = ["0", "-17", "1700000000123456789", str(2**63 - 1)]
    assert regular.times(split("\n".join(texts)), 0, pa.int64(), None).to_pylist() == [*map(int, texts)]
    for text in (str(2**63), str(2**64 + 1), "1.5", "-", "1e3"):
        assert regular.times(split(text), 0, pa.int64(), None).to_pylist() == [text]


@pytest.mark.parametrize("zone", ["", "Z", "+05:30", "-11:00"])
def test_timestamps_are_pythons(zone):
    random, ticks, epoch = np.random.default_rng(2), np.empty(1, np.int64), datetime(1970, 1, 1, tzinfo=UTC)
    for _ in range(2000):
        moment = datetime(1600, 1, 1) + timedelta(seconds=random.uniform(0, 2.5e10))
        sizes = [19, 19, 21, 23, 26] + [10] * (not zone)
        sound = moment.isoformat(random.choice([*" T"]), "microseconds")[: random.choice(sizes)] + zone
        for text in (sound, mutated(random, sound, "0123469-: TZ./é")):
            if regular._read_timestamps(split(text), 0, bool(zone), ticks):
                expected = datetime.fromisoformat(text)
                assert bool(expected.tzinfo) == bool(zone)
                assert epoch + timedelta(microseconds=int(ticks[0])) == (
                    expected if zone else expected.replace(tzinfo=UTC)
                )
            else:
                assert text != sound


def test_every_day_of_the_calendar_is_read_and_no_other():
    days = np.arange("1600-01-01", "2400-01-01", dtype="M8[D]")
    ticks = np.empty(len(days), np.int64)
    assert regular._read_timestamps(split("\n".join(days.astype(str))), 0, False, ticks)
    assert np.array_equal(ticks, days.astype("M8[us]").view(np.int64))
    for year, month in itertools.product((1900, 2000, 2023, 2024), range(1, 13)):
        for day in (0, calendar.monthrange(year, month)[1] + 1):
            assert not regular._read_timestamps(split(f"{year}-{month:02}-{day:02}"), 0, False, ticks[:1])


def test_cells_are_those_of_pythons_reader():
    random, letters = np.random.default_rng(3), [*"aab1 ;\"'\r\né", "a long stretch of text, " * 2]
    for _ in range(1500):
        width, end = int(random.integers(2, 5)), random.choice(["\n", "\r\n"])
        words = ["".join(random.choice(letters, random.integers(4))) for _ in range(4)]
        writer = csv.writer(file := io.StringIO(), delimiter=";", quoting=int(random.integers(2)))
        writer.writerows(random.choice(words, (random.integers(1, 9), width)).tolist())
        sound = file.getvalue().replace("\r\n", end).removesuffix(random.choice([end, ""]))
        for text in (sound, mutated(random, sound, ';"\n\r a')):
            if not (table := split(text, width)):
                assert text != sound
                continue
            rows = csv.reader(io.StringIO(text, ""), delimiter=";", strict=True)
            for at, column in enumerate(zip(*rows, strict=True)):
                assert regular.texts(table, at).to_pylist() == marks.unmarked(cells.strings(column)).to_pylist()


def test_bytes_are_counted_as_python_counts_them():
    text = np.random.default_rng(5).choice([*b'"!#\xa2'], 200).astype(np.uint8).tobytes()
    for size in range(200):
        assert literals.count_of(np.frombuffer(text, np.uint8, size), ord('"')) == text[:size].count(b'"')


def test_a_lexicon_is_a_dict():
    random, lexicon, known = np.random.default_rng(4), Lexicon(), {}
    for size in (0, 1, 5, 300, 7, 5000, 5000):
        texts = ["".join(random.choice(["a", "\0", "é", "1234567"], random.integers(7)).tolist()) for _ in range(size)]
        codes = lexicon.codes(cells.strings(["before", *texts])[1:])
        assert codes.tolist() == [known.setdefault(text, len(known)) for text in texts]
    assert lexicon.texts().to_pylist() == [*known]


TICKS = {
    "even": lambda random, count: random.permutation(count),
    "rising": lambda _, count: np.arange(count, dtype=np.uint8 if count < 256 else np.int32),
    "repeated": lambda random, count: random.integers(count, size=count),
    "equal": lambda _, count: np.zeros(count),
    "crowded": lambda random, count: random.lognormal(0, 9, count),
    "finer than floats": lambda random, count: 2**62 + random.permutation(count),
    "extreme": lambda random, count: random.choice([-np.inf, -1e308, 5e-324, 0, 1, 1e308, np.inf], count),
}


@pytest.mark.parametrize("kind", TICKS)
def test_rows_are_grouped_as_a_stable_sort_does(kind):
    random = np.random.default_rng(5)
    for count, series in [(1, 1), (2, 1), *random.integers(1, (900, 40), (60, 2)).tolist(), (70_000, 1)]:
        codes, ticks = random.integers(series, size=count), TICKS[kind](random, count)
        codes = np.sort(codes) if count % 3 == 0 else codes
        groups, order = grouping.grouped(codes, ticks), np.lexsort((ticks, codes))
        assert groups.rows(np.arange(count)).tolist() == order.tolist()
        assert np.diff(groups.offsets).tolist() == np.unique(codes, return_counts=True)[1].tolist()
        twice = (codes[order][1:] == codes[order][:-1]) & (ticks[order][1:] == ticks[order][:-1])
        assert groups.repeat == (twice.argmax() + 1 if twice.any() else None)


def test_blocks_that_are_roughly_in_order_are_grouped_as_a_stable_sort_does():
    random = np.random.default_rng(7)
    blocks = [random.integers(series, size=9000) for series in (300, 1000, 5000, 5000, 70_000, 70_000)]
    codes = np.concatenate([block[grouping.rough_order(grouping.coarse(block))] for block in blocks])
    assert grouping.grouped(codes, None).order.tolist() == np.argsort(codes, kind="stable").tolist()


def test_moving_mixed_rows_together_changes_neither_series_nor_line_numbers(monkeypatch):
    rows = [f"s{at % 600},{at // 600},{at}.5,c{at % 3}" for at in np.random.default_rng(6).permutation(3000)]
    text = "\n".join(["id,time,value,label", *rows, ""])
    expected = read("f.csv", text)
    assert all(one["values"] == [int(one["id"][1:]) + 600 * at + 0.5 for at in range(5)] for one in expected)
    monkeypatch.setattr(held, "MANY", 2)
    monkeypatch.setattr(source, "CHUNK", 9000)
    assert read("f.csv", text) == expected
    with pytest.raises(Invalid, match=r"line 3002 has the time .*, as line 1502 "):
        read("f.csv", text + rows[1500])


@pytest.mark.parametrize("last", ["2024-01-31 00:00:00", "31 Jan 2024", "2024-01-31T00:00"])
def test_times_may_change_their_spelling_after_the_first_chunks(monkeypatch, last):
    monkeypatch.setattr(source, "CHUNK", 100)
    monkeypatch.setattr(delimited, "SAMPLE", 20)
    days = [datetime(2023, 1, 1) + timedelta(at) for at in range(60)]
    text = "time,value\n" + "".join(f"{day},1\n" + "\n" * (day.day == 20) for day in days) + f"{last},2\n"
    assert read("f.csv", text)[0]["timestamps"] == [day.isoformat() for day in [*days, datetime(2024, 1, 31)]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_chunks_end_with_lines_that_are_outside_quotes(tmp_path, encoding):
    random = np.random.default_rng(7)
    for size in range(1, 60):
        text = "".join(random.choice([*'aaé"\n\r'], 200))
        (tmp_path / "f").write_bytes(text.encode(encoding))
        file = source.Source(tmp_path / "f", source.split_name("f"), Reading(encoding=encoding))
        chunks = [*map(source.decoded, file.raw_chunks(size, quoted=True))]
        assert "".join(chunks) == text
        assert all(chunk.count('"') % 2 == 0 for chunk in chunks[:-1])
        assert all(re.match(r"\n|\r[^\n]", one[-1] + other) for one, other in pairwise(chunks))
