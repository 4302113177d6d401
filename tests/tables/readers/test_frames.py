import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.cells.text import plain
from danetune.tables.readers import open_table


def read(table):
    return open_table(table, ReadOptions()).read().to_pydict()


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (pd.array([1, None], dtype="Int64"), [1, None]),
        ([1.5, np.nan], [1.5, None]),
        (["007", None], ["007", None]),
        ([1, "two", np.nan], ["1", "two", None]),
        ([2**70, 1], [str(2**70), "1"]),
        (pd.Categorical(["b", None]), ["b", None]),
        (pd.Categorical([1, "a"]), ["1", "a"]),
        (np.array([np.datetime64("2020-01-01"), np.int8(3)], object), ["2020-01-01", "3"]),
        (pd.cut([1, 3], [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
        (pd.arrays.SparseArray([0, 2]), [0, 2]),
        (pd.period_range("2024-03", periods=1, freq="M"), [pd.Timestamp("2024-03-01")]),
    ],
)
def test_columns(values, cells):
    assert read(pd.DataFrame({"x": values})) == {"x": cells}


def test_a_categorical_of_numbers_stays_one():
    source = open_table(pd.DataFrame({"x": pd.Categorical([1, 2])}), ReadOptions())
    assert source.declared
    assert pa.types.is_dictionary(source.read()["x"].type)


def test_names_become_trimmed_text():
    assert list(read(pd.DataFrame([[1, 2, 3]], columns=[0, " b ", ""]))) == ["0", "b", "column_3"]
    levels = pd.MultiIndex.from_tuples([("fee", "mean"), ("id", "")])
    assert list(read(pd.DataFrame([[1, 2]], columns=levels))) == ["fee_mean", "id"]
    assert read(pa.table({" a": [1]})) == {"a": [1]}
    with pytest.raises(InputError, match="named '1'"):
        read(pd.DataFrame([[1, 2]], columns=[1, "1"]))


def test_only_a_named_index_is_a_column():
    frame = pd.DataFrame({"id": ["a", "b"], "x": [1, 2]}, index=[7, 3])
    both = {"id": ["a", "b"], "x": [1, 2]}
    assert read(frame) == read(frame.set_index("id")) == both
    assert read(frame.set_index("id", drop=False)) == both


def test_a_frame_without_columns():
    with pytest.raises(InputError, match="no columns"):
        read(pd.DataFrame())


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("breast_cancer", (569, 31)),
        ("diabetes", (442, 11)),
        ("digits", (1797, 65)),
        ("iris", (150, 5)),
        ("wine", (178, 14)),
    ],
)
def test_tables_inside_scikit_learn(name, shape):
    source = open_table(f"sklearn:{name}", ReadOptions())
    assert (source.name, source.read().shape, source.columns[-1]) == (name, shape, "target")


def test_an_unknown_scikit_learn_table():
    with pytest.raises(InputError, match="Did you mean 'iris'"):
        read("sklearn:irs")


class Stream:
    """A frame of a library that danetune has never heard of."""

    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def test_streams_dicts_and_records():
    columns = {"n": [2**60 + 1, None], "plan": ["007", None], "mixed": ["1", "a"]}
    records = [{"n": 2**60 + 1, "plan": "007", "mixed": 1}, {"mixed": "a"}]
    table = pa.table(columns)
    for given in (Stream(table), table.to_reader(), columns, records, tuple(records)):
        assert read(given) == columns
    assert read({"n": np.arange(2), "plan": ["a", None]}) == {"n": [0, 1], "plan": ["a", None]}
    assert read({"n": 1, "plan": "plus"}) == {"n": [1], "plan": ["plus"]}


def test_in_a_dict_every_kind_of_gap_is_missing_and_mixed_cells_are_text():
    gaps = [np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")]
    assert read({"n": [7, *gaps]}) == {"n": [7, *[None] * len(gaps)]}
    assert read({"n": [np.datetime64("2020-01-01"), np.int8(3)]}) == {"n": ["2020-01-01", "3"]}
    assert read({"n": pd.Series([1, 2]), "plan": "plus"}) == {"n": [1, 2], "plan": ["plus"] * 2}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "Cannot read the dict as a table: .* same length"),
        ([], "the list has no columns"),
        ([[1, 2]], "a list of dicts, not this list"),
        (np.ones((2, 2)), "not this ndarray"),
        (pd.Series([1]), "Series"),
        (type("LazyFrame", (), {"collect": None})(), r"Call its collect\(\) first"),
    ],
)
def test_what_is_not_a_table(given, message):
    with pytest.raises(InputError, match=message):
        read(given)


def test_text_as_polars_stores_it(tmp_path):
    views = pa.array(["basic", "plus"], pa.string_view())
    levels = pa.DictionaryArray.from_arrays(pa.array([1, None], pa.uint32()), views)
    table = pa.table({"text": views, "level": levels})
    with pa.ipc.new_file(tmp_path / "t", table.schema) as writer:
        writer.write(table)
    for given in (Stream(table), tmp_path / "t"):
        rows = open_table(given, ReadOptions()).read().filter([True, False])
        assert pa.types.is_dictionary(rows["level"].type)
        assert [plain(column).to_pylist() for column in rows] == [["basic"], ["plus"]]
