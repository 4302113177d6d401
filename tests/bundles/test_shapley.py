from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest

from danetune.bundles import shapley
from danetune.bundles.shapley import Shapley
from support.tables import typed


def table(rows, seed):
    rng = np.random.default_rng(seed)
    a, b, idle = rng.normal(size=(3, rows))
    b = np.where(rng.random(rows) < 0.3, np.nan, b)
    return typed({"a": a, "idle": idle, "b": b, "kind": rng.choice(["x", "y", ""], rows)})


def cells(rows):
    kind = rows["kind"].cast(pa.string()).to_numpy() == "x"
    return rows["a"].to_numpy(), np.nan_to_num(rows["b"].to_numpy(), nan=2), kind


def pairwise(rows):
    a, b, kind = cells(rows)
    return (a * b + 3 * kind * np.sin(a) + b**2)[:, None]


def tangled(rows):
    a, b, kind = cells(rows)
    return np.tanh(a + b + kind)[:, None]


def sampled(function, background, rows, max_rows=10**6):
    explain = Shapley(function, background, max_rows)
    return explain(rows, np.zeros(len(rows), int), function(rows)[:, 0])


def by_definition(function, background, row):
    orders, values = list(permutations(range(4))), np.zeros(4)
    for order in orders:
        mixed = background
        for place in order:
            before, cell = function(mixed).mean(), row.column(place).take([0] * len(background))
            mixed = mixed.set_column(place, row.column_names[place], cell)
            values[place] += function(mixed).mean() - before
    return values / len(orders)


@pytest.mark.parametrize(("function", "tolerance"), [(pairwise, 1e-12), (tangled, 0.03)])
def test_values_are_exact_for_pairs_and_near_for_more(function, tolerance):
    background, rows = table(64, 0), table(4, 1)
    values = sampled(function, background, rows)
    wanted = [by_definition(function, background, rows[n : n + 1]) for n in range(4)]
    np.testing.assert_allclose(values, wanted, atol=tolerance)
    np.testing.assert_allclose(values.sum(1), function(rows)[:, 0] - function(background).mean())
    assert not values[:, 1].any()


def test_batches_are_bounded_and_do_not_change_the_values(monkeypatch):
    background, rows, sizes = table(5, 0), table(9, 1), []
    whole = sampled(tangled, background, rows)
    monkeypatch.setattr(shapley, "_MAX_CELLS", 90)

    def watched(some):
        sizes.append(len(some))
        return tangled(some)

    np.testing.assert_allclose(sampled(watched, background, rows, 9), whole, atol=1e-15)
    assert max(sizes) == 9


def test_a_row_that_is_the_background_has_no_effects():
    assert sampled(tangled, table(1, 0), table(1, 0)).tolist() == [[0, 0, 0, 0]]
