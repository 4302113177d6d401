import numpy as np
import pyarrow as pa
import pytest

from danetune.settings import TableSettings
from danetune.tables.inspection import inspect_table

ROWS = 1200
RNG = np.random.default_rng(0)
X = RNG.normal(size=ROWS)
Y = (X + RNG.normal(size=ROWS) > 0).astype(int)


def inspected(table, target="y", **keys):
    return inspect_table(TableSettings(table=table, target=target, **keys), seed=0)


def warnings_of(columns, **keys):
    table = pa.table({"x": X, "y": Y} | columns)
    return " ".join(inspected(table, **keys).warnings)


def test_a_table_without_a_target(csv_of):
    columns = {
        "id": range(ROWS),
        "age": ["", "NA", 30, 40] * 300,
        "city": ["Oslo", "", "Rome"] * 400,
        "zip": [501, 502, 503] * 400,
        "role": [117_961, 290_919, 118_343] * 400,
        "price": [1000, 25_000, 90_000] * 400,
    }
    summary = inspected(csv_of(columns, name="t.csv"), target="")
    assert (summary.name, summary.rows, summary.target) == ("t.csv", ROWS, None)
    assert summary.missing == {"age": 600, "city": 400, "zip": 0, "role": 0, "price": 0}
    assert summary.codes == ("zip", "role")
    assert [column.name for column in summary.features.left_out] == ["id"]


def test_inspect_shows_what_prepare_does(prepared):
    table = pa.table({"x": X, "copy": Y * 5, "y": Y})
    summary, (info, _) = inspected(table), prepared(table)
    assert summary.features == info.features.model_copy(update={"background": None})
    assert summary.target == info.target
    assert summary.target.counts == tuple(np.bincount(Y))
    assert summary.warnings == info.notices != ()


@pytest.mark.parametrize(
    "columns",
    [
        {"leak": np.where(Y, "paid", "open")},
        {"leak": np.where(Y, X, np.nan)},
        {"leak": Y + RNG.random(ROWS) / 2},
        {"leak": np.exp(X), "x": Y, "y": X},
    ],
)
def test_a_column_that_leaks_the_target(columns):
    assert "'leak' alone gives the target away" in warnings_of(columns)


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"y": np.sort(Y), "flag": np.arange(ROWS) == 5},
        {"x": RNG.integers(3, size=ROWS), "z": RNG.integers(3, size=ROWS)},
        {"y": X + RNG.normal(size=ROWS) / 2},
    ],
)
def test_a_table_without_leaks_gets_no_warning(columns):
    assert warnings_of(columns) == ""


def test_a_likely_group():
    customer = np.arange(ROWS) // 12
    columns = {"who": [f"c{n}" for n in customer], "y": Y[customer]}
    assert "grouped by 'who', whose" in warnings_of(columns)
    assert warnings_of(columns, group="who") == ""
    assert "grouped by 'store_id', whose" in warnings_of({"store_id": customer})


def test_a_likely_time():
    columns = {"day": np.datetime64("2024-01-01") + np.arange(ROWS)}
    assert "--time" in warnings_of(columns)
    assert warnings_of(columns, time="day") == ""
