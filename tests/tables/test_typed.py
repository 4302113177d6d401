from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.readers import open_table
from danetune.tables.schema import Column, Schema
from danetune.tables.typed import convert

NAN = np.nan


def schema_of(**kinds):
    return Schema(columns=tuple(Column(name=name, kind=kind) for name, kind in kinds.items()))


def same(left, right):
    assert left.schema == right.schema
    for name in left.column_names:
        assert_array_equal(left[name].to_pylist(), right[name].to_pylist(), name)


def test_parquet_gives_what_its_csv_twin_gives(csv_of, prepared, tmp_path):
    noon = datetime(2024, 3, 5, 12, tzinfo=UTC)
    columns = {
        "count": (pa.array([1, None, 3], pa.int16()), ["1", "NA", "3"]),
        "price": ([Decimal("1.10"), Decimal("2.35"), None], ["1.10", "2.35", ""]),
        "city": (pa.array(["Oslo", None, "NA"]).dictionary_encode(), [" Oslo", "", "NA"]),
        "note": (pa.array(["a", "b", ""], pa.large_string()), ["a", "b", ""]),
        "paid": ([True, None, False], ["TRUE", "", "False"]),
        "day": ([date(2024, 3, 5), None, date(1960, 1, 1)], ["2024-03-05", "", "1960-01-01"]),
        "seen": ([noon, noon, None], ["2024-03-05 13:00+01:00", "2024-03-05 12:00", ""]),
        "code": (["10", "20", None], ["10.0", "20.0", "NA"]),
        "y": ([0, 1, 1], ["0", "1", "1"]),
    }
    typed = pa.table({name: values for name, (values, _) in columns.items()})
    pq.write_table(pa.concat_tables([typed] * 10), tmp_path / "twin.parquet")
    text = csv_of({name: cells * 10 for name, (_, cells) in columns.items()})
    info, rows = prepared(tmp_path / "twin.parquet")
    twin_info, twin_rows = prepared(text, categorical="code")
    kinds = ["number", "number", "category", "category", "boolean", "date", "date", "category"]
    assert [column.kind for column in info.features.columns] == kinds
    assert [column.kind for column in twin_info.features.columns] == kinds
    same(rows, twin_rows)
    assert (info.target, info.fingerprint) == (twin_info.target, twin_info.fingerprint)
    assert rows["city"][:3].to_pylist() == ["Oslo", "", "NA"]
    assert not any(column.null_count for column in rows.columns)


def test_a_frame_gives_what_its_export_gives(prepared, tmp_path):
    frame = pd.DataFrame(
        {
            "size": pd.array([1, None, 3] * 10, "Int64"),
            "kind": pd.Categorical(["a", "b", None] * 10),
            "flag": pd.array([True, None, False] * 10, "boolean"),
            "at": pd.date_range("2024-01-01", periods=30, freq="7h", tz="Asia/Tokyo"),
            "y": np.linspace(0, 1, 30),
        }
    )
    frame.to_csv(tmp_path / "frame.csv", index=False)
    same(prepared(frame)[1], prepared(tmp_path / "frame.csv")[1])


def test_infinite_and_huge_values_are_missing_and_counted_at_fit_and_predict(
    csv_of, prepared, converted
):
    path = csv_of({"x": ["inf", "-1e300", "3e38", "oops", *range(36)], "y": [0, 1] * 20})
    info, rows = prepared(path)
    typed, counts = converted(path, info.features, rows=3)
    assert_array_equal(rows["x"][:5], [NAN, NAN, 3e38, NAN, 0])
    assert_array_equal(typed["x"], rows["x"])
    assert (counts.out_of_range, counts.unreadable) == ({"x": 2}, {"x": 1})
    assert counts.notices() == [
        "1 cell found unreadable, and taken as missing: 1 in 'x'.",
        "2 cells found infinite or out of range, and taken as missing: 2 in 'x'.",
    ]
    assert all(any(notice in notices for notices in info.notices) for notice in counts.notices())


def test_dates_with_offsets_blanks_and_placeholders(csv_of, prepared):
    cells = ["1970-01-02T01:00:00+01:00", "1970-01-03 00:00:00", "", "9999-12-31", "0001-01-01"]
    info, rows = prepared(csv_of({"at": cells * 4, "y": [0, 1] * 10}))
    assert_array_equal(rows["at"][:5], [86400, 172800, NAN, NAN, NAN])
    assert any("out of range" in notice and "8 in 'at'" in notice for notice in info.notices)


def test_columns_are_matched_by_name(csv_of, converted):
    schema = schema_of(a="number", b="category", c="number")
    typed, _ = converted(csv_of({"c": [3], "more": ["?"], "b": ["x"], "a": [1]}), schema)
    assert typed.to_pylist() == [{"a": 1, "b": "x", "c": 3}]
    assert typed.column_names == ["a", "b", "c"]
    with pytest.raises(InputError, match="has no columns 'a' and 'c'"):
        converted(csv_of({"b": ["x"], "more": [1]}), schema)


@pytest.mark.parametrize(
    "cells",
    [
        ["10", "12345678901", ""],
        ["10.0", "12345678901.0", None],
        [10, 12345678901, None],
        [10.0, 12345678901.0, NAN],
        [Decimal("10.000"), Decimal("12345678901.000"), None],
    ],
)
def test_whole_codes_are_the_same_levels_however_they_arrive(converted, cells):
    typed, _ = converted(pa.table({"code": cells}), schema_of(code="category"))
    assert typed["code"].to_pylist() == ["10", "12345678901", ""]


@pytest.mark.parametrize("cells", [["Yes", "n", ""], [1, 0, None], ["1.0", "0.0", "NA"]])
def test_booleans_may_be_spelled_otherwise_later(converted, cells):
    typed, counts = converted(pa.table({"flag": cells}), schema_of(flag="boolean"))
    assert_array_equal(typed["flag"], [1, 0, NAN])
    assert not counts.notices()


@pytest.mark.parametrize("blank", [pa.nulls(1), pa.array([NAN]), pa.array([""])])
def test_a_row_of_blanks_of_any_type_is_missing(converted, blank):
    schema = schema_of(n="number", c="category", b="boolean", d="date")
    typed, counts = converted(pa.table(dict.fromkeys("ncbd", blank)), schema)
    assert np.isnan([typed[name][0].as_py() for name in "nbd"]).all()
    assert typed["c"].to_pylist() == [""]
    assert not counts.notices()


def test_a_row_converts_the_same_alone_as_in_a_batch(csv_of, converted):
    columns = {"n": ["1.234", "2,5", "", "x"], "c": ["007", "7.0", "NA", ""]}
    columns["d"] = ["01/02/2024", "13/02/2024", "", "2024-02-01"]
    path, schema = csv_of(columns, ";"), schema_of(n="number", c="category", d="date")
    alone, counts = converted(path, schema, rows=1)
    same(alone, converted(path, schema)[0])
    assert_array_equal(alone["n"], [1234, 2.5, NAN, NAN])
    assert alone["d"][0] == alone["d"][3]
    assert counts.unreadable == {"n": 1}


def test_no_rows_convert_to_no_rows():
    raw = pa.table(dict.fromkeys("ncbd", pa.array([], pa.string())))
    schema = schema_of(n="number", c="category", b="boolean", d="date")
    typed, _ = convert(raw, schema, open_table(raw, ReadOptions()), ReadOptions())
    assert typed.shape == (0, 4)


def test_lists_are_refused_by_name(converted):
    with pytest.raises(InputError, match="'x' holds list"):
        converted(pa.table({"x": [[1]]}), schema_of(x="number"))
