import numpy as np
import pytest

from app.kernels import pool
from app.kernels.ids import IdTable, texts_of
from app.kernels.memory import Growing
from app.kernels.rows import originals, prepared, shape_of, unpadded
from tests import naive, samples


def prepare(values, length, **options):
    shape = shape_of(values.shape[1], length, **options)
    return unpadded(shape, prepared(shape, samples.places(values)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", samples.KINDS)
@pytest.mark.parametrize("length", [1, 2, 16, 45])
def test_zscore_equals_the_naive_one(dtype, kind, length):
    values = samples.series(np.random.default_rng(length), kind, 9, length, 2).astype(dtype)
    np.testing.assert_allclose(
        prepare(values, length, zscore=True), [*map(naive.normalised, values)], atol=1e-4 if kind == "mixed" else 1e-7
    )
    assert (originals(samples.places(values), 2)[0] == values.ravel()).all()


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e100])
def test_zscore_has_no_absolute_threshold(scale):
    assert prepare(np.array([[[scale, -scale] * 3]]), 6, zscore=True).ravel() == pytest.approx([1, -1] * 3)


def test_a_flat_series_is_zeros_even_where_its_mean_rounds():
    assert not prepare(np.full((1, 1, 7), 0.1), 7, zscore=True).any()


@pytest.mark.parametrize("seed", range(20))
def test_gaps_are_interpolated_and_then_the_series_is_resampled(seed):
    rng = np.random.default_rng(seed)
    own, length = rng.integers(1, 40, 2).tolist()
    values, known = rng.normal(size=(1, 1, own)), (rng.random(own) < 0.6) | (np.arange(own) == seed % own)
    values[..., ~known] = np.nan
    filled = np.interp(np.arange(own), np.flatnonzero(known), values[0, 0, known])
    expected = np.interp(np.linspace(0, own - 1, length), np.arange(own), filled)
    np.testing.assert_allclose(prepare(values, length, zscore=False, gaps=True)[0, 0], expected, atol=1e-12)


def test_id_table_behaves_as_a_dict():
    rng, table, newest = np.random.default_rng(0), IdTable(), {}
    every = [f"é{number}"[: 2 + number % 5] for number in range(3000)]
    row = 0
    for size in (1, 5, 700, 1, 2000):
        ids = rng.choice(every, size).tolist()
        for key, earlier in zip(ids, table.add(texts_of(ids)), strict=True):
            assert earlier == newest.get(key, -1)
            newest[key], row = row, row + 1
        assert table.find(texts_of(every)).tolist() == [newest.get(key, -1) for key in every]


def test_arrays_handed_out_earlier_do_not_change():
    column = Growing(np.int64)
    column.extend(np.arange(3))
    before = column.array
    column.extend(np.arange(100))
    column.assign(np.array([0]), 9)
    assert (before.tolist(), column.array[:5].tolist()) == ([0, 1, 2], [9, 1, 2, 0, 1])


def test_spread_covers_every_item_once_and_passes_errors_on():
    counts = np.zeros(1001, int)
    pool.spread(lambda part: np.add(counts[part], 1, out=counts[part]), 1001, 7)
    assert (counts == 1).all()
    with pytest.raises(ZeroDivisionError):
        pool.spread(lambda part: 1 / (part.start - 700), 1001, 7)
