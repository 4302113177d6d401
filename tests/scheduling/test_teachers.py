from types import SimpleNamespace

import pytest

from danetune.scheduling.teachers import quick_enough


def fit_of(rows_per_second):
    return SimpleNamespace(model=SimpleNamespace(rows_per_second=rows_per_second))


@pytest.mark.parametrize(
    ("weights", "kept"),
    [
        pytest.param({100: 0.5, 90: 0.3, 1: 0.2}, {100: 0.625, 90: 0.375}, id="a slow one leaves"),
        pytest.param({100: 0.4, 90: 0.4, 2: 0.1, 1: 0.1}, {100: 0.5, 90: 0.5}, id="so do two"),
        pytest.param({100: 0.5, 90: 0.3, 20: 0.2}, None, id="they are quick enough"),
        pytest.param({100: 0.3, 90: 0.3, 1: 0.4}, None, id="the slow one weighs too much"),
        pytest.param({100: 0.8, 1: 0.2}, None, id="one would be left alone"),
    ],
)
def test_who_teaches_a_pupil_of_100_rows_a_second(weights, kept):
    blend = [(SimpleNamespace(lead=fit_of(rate)), weight) for rate, weight in weights.items()]
    found = {bag.base.model.rows_per_second: w for bag, w in quick_enough(blend, fit_of(100))}
    assert found == pytest.approx(kept or weights)
