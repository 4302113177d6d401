import numpy as np
import pyarrow as pa
import pytest

from danetune.tables.dataset import FOLD, LABEL, ROW, TEST
from danetune.tables.outliers import wild_values

HONEST = {
    "normal": lambda rng, n: rng.normal(50, 20, n),
    "lognormal": lambda rng, n: rng.lognormal(5, 1, n),
    "wide lognormal": lambda rng, n: rng.lognormal(5, 2.5, n),
    "pareto": lambda rng, n: rng.pareto(1.1, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "claims": lambda rng, n: rng.pareto(1.5, n) * (rng.random(n) < 0.05),
    "counts": lambda rng, n: rng.poisson(0.1, n).astype(float),
    "zipf": lambda rng, n: rng.zipf(2.2, n).astype(float),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_tails_stay_whole(name):
    rng = np.random.default_rng(0)
    flagged = [wild_values(HONEST[name](rng, n)).any() for n in (30, 300, 3000, 20_000) * 50]
    assert sum(flagged) <= 1


@pytest.mark.parametrize(
    ("name", "rows", "count", "spoil"),
    [
        ("lognormal", 20_000, 10, lambda y: y * 10_000),
        ("lognormal", 200, 2, lambda y: y * 0 + 999_999_999),
        ("normal", 2000, 15, lambda y: y * 0 - 9999),
        ("normal", 2000, 1, lambda y: y * 1000),
        ("counts", 5000, 3, lambda y: y * 0 - 999),
    ],
)
def test_slips_and_placeholders_are_wild(name, rows, count, spoil):
    values = HONEST[name](np.random.default_rng(0), rows)
    values[:count] = spoil(values[:count])
    assert np.flatnonzero(wild_values(values)).tolist() == list(range(count))


def test_wild_rows_are_named_and_only_test_rows_keep_them(prepared):
    x = np.random.default_rng(0).normal(size=2000)
    _, clean = prepared(pa.table({"x": x, "y": x + 9}))
    fold = clean[FOLD].to_numpy()
    trained, validated, tested = (int((fold == side).argmax()) for side in (1, 0, TEST))
    y = x + 9
    y[[trained, validated, tested]] *= 10_000
    info, rows = prepared(table := pa.table({"x": x, "y": y}))
    assert set(range(2000)) - set(rows[ROW].to_pylist()) == {trained, validated}
    assert rows[LABEL].to_pylist() == y[rows[ROW].to_numpy()].tolist()
    (caution,) = info.cautions
    first, second = sorted([trained + 1, validated + 1])
    assert caution.code == "outliers"
    assert f"validation: data rows {first} and {second} of" in caution.message
    assert f"dominate: data row {tested + 1} of" in caution.message
    info, rows = prepared(table, keep_outliers=True)
    assert (len(rows), info.cautions) == (2000, ())
