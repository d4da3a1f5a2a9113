import numpy as np
import pytest

from app.index import sax
from app.index.calibration import overlapping
from app.index.summaries import paa
from app.index.tree import leaves_of
from app.kernels.rows import shape_of


@pytest.mark.parametrize("length", [3, 16, 37, 160])
def test_paa_is_the_mean_of_each_sixteenth(length):
    shape, series = shape_of(1, length, zscore=False), np.random.default_rng(length).normal(size=length)
    padded = np.pad(series, (0, shape.stride - length))[None].astype(np.float32)
    np.testing.assert_allclose(paa(shape)(padded)[0], series.repeat(16).reshape(16, -1).mean(axis=1), atol=1e-5)


def test_inverse_sax_interleaves_bits_from_the_most_significant():
    words = np.random.default_rng(0).integers(0, 256, (500, 16), np.uint8)
    words[:250] &= 0x87  # so that the late bits decide too
    words[:250, 2:] = 0

    def key(row):
        return [words[row, dimension] >> bit & 1 for bit in range(7, -1, -1) for dimension in range(16)]

    assert sax.inverse_sax_order(words).tolist() == sorted(range(500), key=key)


def test_seasam_takes_each_cluster_in_proportion_up_to_the_top_of_the_order():
    rng = np.random.default_rng(0)
    sizes = [500, 300, 199]
    summaries = (np.repeat([-5, 0, 5], sizes)[:, None] + 0.01 * rng.normal(size=(999, 16))).astype(np.float32)
    sample = sax.seasam(summaries, 600)
    assert len(set(sample)) == 600
    np.testing.assert_allclose(np.histogram(sample, [0, 500, 800, 999])[0], np.array(sizes) * 600 / 999, atol=1)


def test_each_leaf_has_a_word_prefix_of_its_own():
    summaries = np.random.default_rng(0).normal(size=(1000, 16)).astype(np.float32)
    order, cuts = leaves_of(summaries, 40)
    assert sorted(order) == list(range(1000))
    words = sax.symbols(summaries)
    for members in np.split(order, cuts[1:-1]):
        free_bits = np.frexp(np.bitwise_or.reduce(words[members] ^ words[members[0]]))[1]
        sharing = (words >> free_bits == words[members[0]] >> free_bits).all(axis=1)
        assert 0 < len(members) <= 40
        assert sharing.sum() == len(members)


def test_overlapping_windows_are_known_by_their_shapes():
    signal = np.random.default_rng(0).normal(size=2000).cumsum()
    others = np.array([3 * signal[start : start + 100] + 7 for start in (499, 501, 560, 440, 900, 1500)])
    assert overlapping(signal[500:600], others).tolist() == [True] * 4 + [False] * 2
