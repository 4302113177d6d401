import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from danetune.errors import InputError
from danetune.settings import ReadOptions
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
