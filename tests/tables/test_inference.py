import numpy as np
import pyarrow as pa
import pytest

from danetune.errors import InputError
from danetune.estimators.columns import as_source, type_features
from danetune.settings import TableSettings
from danetune.tables import inference
from danetune.tables import rows as rows_module
from danetune.tables.prepare import prepare

ROWS = 600
RNG = np.random.default_rng(0)


def with_target(**columns):
    length = len(next(iter(columns.values())))
    return columns | {"other": np.arange(length) % 7, "y": np.arange(length) % 2}


def inferred(info, name):
    kinds = {column.name: column.kind for column in info.features.columns}
    return (kinds | {column.name: column.reason for column in info.features.left_out})[name]


@pytest.mark.parametrize(
    ("cells", "kind", "first"),
    [
        (["None", "NA", "Minor"], "category", ["None", "NA", "Minor"]),
        (["007", "07", "7"], "category", ["007", "07", "7"]),
        (["1", "2", "many"], "category", ["1", "2", "many"]),
        (["a b", "a\N{NO-BREAK SPACE}b", "c"], "category", ["a b", "a b", "c"]),
        (["yes", "no", ""], "category", ["yes", "no", ""]),
        (["1.2.10", "1.3.11", "2.1.12"], "category", ["1.2.10", "1.3.11", "2.1.12"]),
        (["4", "NA", "?"], "number", [4, np.nan, np.nan]),
        (["01.5", "02", "10.25"], "number", [1.5, 2, 10.25]),
        (["$1,200.00", "$3.50", ""], "number", [1200, 3.5, np.nan]),
        (["True", "false", "NA"], "boolean", [1, 0, np.nan]),
        (["2 Jan 1970", "1970-01-01", "null"], "date", [86400, 0, np.nan]),
    ],
)
def test_the_kind_of_text(csv_of, prepared, cells, kind, first):
    info, rows = prepared(csv_of(with_target(x=cells * 10)))
    assert inferred(info, "x") == kind
    np.testing.assert_array_equal(rows["x"][:3].to_pylist(), first)


@pytest.mark.parametrize("repeats", [1, 2])
def test_numbers_with_many_words_get_a_notice(csv_of, prepared, repeats):
    cells = [n / 8 for n in range(90)] + [f"about {n}" for n in range(10)]
    info, _ = prepared(csv_of(with_target(x=cells + cells[: 30 * (repeats - 1)])))
    assert any("'x'" in notice and "over 5%" in notice for notice in info.notices)
    assert ("x" in info.features.names("category")) == (repeats == 2)


def test_declared_digits_are_text(prepared):
    info, _ = prepared(pa.table(with_target(n=["1", "2"] * 10, d=["20240101", "20240102"] * 10)))
    assert info.features.names("category") == ["n", "d"]


@pytest.mark.parametrize("form", ["2021-03-{:02}", "{:02}/03/2021", "{} Mar 2021 10:30"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_declared_text_is_dates_as_in_its_csv(csv_of, prepared, converted, form, repeats):
    columns = with_target(d=[*map(form.format, range(1, 30)), ""] * repeats)
    info, rows = prepared(pa.table(columns))
    assert info.features.names("date") == ["d"]
    np.testing.assert_array_equal(rows["d"], prepared(csv_of(columns))[1]["d"])
    np.testing.assert_array_equal(rows["d"], converted(pa.table(columns), info.features)[0]["d"])
    assert prepared(pa.table(columns), categorical="d")[0].features.names("category") == ["d"]


def test_a_run_of_format_1_keeps_declared_dates_as_categories():
    table = pa.table(with_target(d=["2024-01-01", "2024-01-02"] * 10))
    info = prepare(TableSettings(table=table, target="y"), seed=0, legacy=True).info
    assert info.features.names("category") == ["d"]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", np.arange(ROWS), "an id"),
        ("x", RNG.permutation(ROWS) + 70_000, "an id"),
        ("CustomerID", RNG.choice(10**9, ROWS, replace=False), "an id"),
        ("x", [f"u{n}" for n in range(ROWS)], "an id"),
        ("x", [f"{n % 400} 17 {n % 400 + 5} 8 9" for n in range(ROWS)], "free text"),
        ("x", [7] * ROWS, "the same"),
        ("x", ["a"] * ROWS, "the same"),
        ("x", pa.nulls(ROWS), "empty"),
        ("x", [np.nan] * ROWS, "empty"),
        ("x", [[1]] * ROWS, "cells of the type list"),
        ("x", np.sort(RNG.normal(size=ROWS)), "number"),
        ("income", np.sort(RNG.choice(10**6, ROWS, replace=False)), "number"),
        ("year", np.arange(1950, 2020), "number"),
        ("store_id", np.arange(ROWS) % 50, "number"),
        ("x", [None, None] + [7] * ROWS, "number"),
        ("x", [f"u{n // 2}" for n in range(ROWS)], "category"),
        ("x", [f"I do not agree with point {n % 5}" for n in range(ROWS)], "category"),
    ],
)
def test_what_is_left_out(prepared, name, cells, expected):
    info, rows = prepared(pa.table(with_target(**{name: cells})))
    assert inferred(info, name).startswith(expected)
    kept = expected in ("number", "category")
    assert (name in rows.column_names) == kept
    assert any(f"Left out {name!r}" in notice for notice in info.notices) != kept


def test_a_long_table_is_judged_beyond_its_sample(prepared):
    row = np.arange(200_000)
    late = row == row[-1]
    columns = with_target(
        ticket=pa.array(row * 7919).cast(pa.string()),
        customer=pa.array(row // 2).cast(pa.string()),
        flag=late,
        remark=pa.array(np.where(late, "late", "")),
        amount=pa.array(row / 2, mask=~late),
        zero=row * 0,
    )
    info, _ = prepared(pa.table(columns))
    assert [column.name for column in info.features.left_out] == ["ticket", "zero"]


def test_a_kind_shows_in_the_only_filled_cells(csv_of, prepared, monkeypatch):
    monkeypatch.setattr(rows_module, "SAMPLE_ROWS", 20)
    info, rows = prepared(csv_of(with_target(x=[""] * 998 + ["1.5", "2.5"])))
    assert inferred(info, "x") == "number"
    assert rows["x"][-1].as_py() == 2.5


def test_names_with_commas_and_lists_of_names(csv_of, prepared):
    cells = [1, 2, 3] * 10
    path = csv_of(with_target(**dict.fromkeys(["a", "b", "a,b", "fee[eur]", "fee:eur"], cells)))
    info, _ = prepared(path, categorical="a,b", ignore="b, fee:eur")
    assert info.features.names("category") == ["a,b"]
    assert info.features.names("number") == ["a", "fee[eur]", "other"]


def test_categorical_keeps_what_looks_like_an_id(prepared):
    info, _ = prepared(pa.table(with_target(x=np.arange(50))), categorical="x")
    assert inferred(info, "x") == "category"


def test_too_many_levels_are_refused(prepared, monkeypatch):
    monkeypatch.setattr(inference, "MAX_LEVELS", 100)
    with pytest.raises(InputError, match=r"'x'.*about 150 levels.*limit is 100.*--ignore"):
        prepared(pa.table(with_target(x=[f"v{n % 150}" for n in range(ROWS)])))


def test_a_table_with_no_feature_says_why(prepared):
    with pytest.raises(InputError, match=r"no column to learn from.*'x' \(the same"):
        prepared(pa.table({"x": [1] * 20, "y": [0, 1] * 10}))


def test_an_estimator_reads_text_as_dates_unless_day_and_month_are_unclear():
    days = np.arange(48) % 12 + 1
    X = pa.table({"a": [f"2021-03-{n:02}" for n in days], "b": [f"01/{n:02}/2021" for n in days]})
    with pytest.warns(UserWarning, match="Took 'b' as categories"):
        _, schema = type_features(as_source(X), None)
    assert [column.kind for column in schema.columns] == ["date", "category"]
