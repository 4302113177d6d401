import numpy as np
import pytest

from danetune.tables.outliers import wild_values

PRICES = np.exp(np.random.default_rng(0).normal(5, 1, 5000)).round(2)
CLAIMS = np.where(np.arange(5000) % 20, 0, PRICES)


@pytest.mark.parametrize("honest", [PRICES, CLAIMS], ids=["prices", "claims"])
@pytest.mark.parametrize("marks", [[-999], [999_999], [-9999, 999_999, 999_999_999]], ids=str)
@pytest.mark.parametrize("count", [3, 40, 300])
def test_nines_far_beyond_a_heavy_tail_are_wild(honest, marks, count):
    values = np.concatenate([np.resize(marks, count), honest])
    assert np.flatnonzero(wild_values(values)).tolist() == list(range(count))


def test_they_hide_no_slip_of_the_unit():
    values = np.concatenate([np.full(200, 999_999_999), [2e6, 3e6, 4e6], PRICES])
    assert np.flatnonzero(wild_values(values)).tolist() == list(range(203))


@pytest.mark.parametrize(
    "values",
    [
        np.minimum(PRICES * 10, 9999),
        np.append(PRICES, np.full(100, 9999)),
        np.append(PRICES - 300, np.full(100, -999)),
        np.append(PRICES, np.full(2000, -999)),
    ],
    ids=["a cap", "a high price", "a loss among others", "a common value"],
)
def test_other_nines_stay(values):
    assert not wild_values(values).any()
