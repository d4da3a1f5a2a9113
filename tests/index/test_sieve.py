import numpy as np
import pytest

from app.index.sieve import Sieve, Within, if_few

NUMBERS = [-np.inf, -1e300, -7, -0.0, 1e-300, 0.1, 0.1 + 1e-12, float(np.float32(0.1)), 2**24, 2**24 + 1, 1e300, np.inf]
CODES = [0, 1, 2, 127, 128, 255, 256, 257, 2**15, 2**16 - 1, 2**16 + 1, 2**31 - 1]


def random_test(rng, count):
    """A test, and the values that it is of."""
    kind = rng.choice(["rows", "bool", "uint8", "uint16", "uint32", "int32", "float32", "float64"])
    pool = range(-1, count + 1) if kind == "rows" else NUMBERS if "float" in kind else CODES
    low, high = sorted(rng.choice(pool, 2)) if rng.random() < 0.7 else [rng.choice(pool)] * 2
    with np.errstate(over="ignore"):
        values = rng.choice([*pool, np.nan] if "float" in kind else pool, count)
        values = np.arange(count) if kind == "rows" else values.astype(kind)
        column = None if kind == "rows" else values.astype(np.float32) if kind == "float64" else values
    test = Within(column, low, high, values if kind == "float64" else None, negated=rng.random() < 0.3)
    return test, ((low <= values.astype(float)) & (values.astype(float) <= high)) != test.negated


@pytest.mark.parametrize("count", [0, 1, 63, 64, 65, 1000, 64 * 64, 9001])
def test_a_sieve_equals_plain_comparisons(count):
    rng = np.random.default_rng(count)
    for _ in range(150):
        clauses = [
            [random_test(rng, count) for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))] for _ in range(rng.integers(1, 4))
        ]
        expected = np.all([np.any([np.zeros(count), *(mask for _, mask in clause)], 0) for clause in clauses], 0)
        sieve = Sieve(rng.random(count) < 0.9, tuple([test for test, _ in clause] for clause in clauses))
        assert np.array_equal(sieve.mask(), expected & sieve.alive)
        assert np.array_equal(if_few(sieve.tests(), count, 1.0), np.flatnonzero(expected))


@pytest.mark.parametrize("period", [2, 10, 20, 32, 100, 128, 1000])
def test_few_rows_are_listed_whatever_their_pattern(period):
    for column in (np.arange(64_000) % period, np.arange(64_000) * period // 64_000):
        sieve = Sieve(np.ones(64_000, bool), ([Within(column.astype(np.uint16), 0, 0)],))
        rows = if_few(sieve.tests(), 64_000, 0.04)
        assert rows is None if period < 25 else np.array_equal(rows, np.flatnonzero(column == 0))
