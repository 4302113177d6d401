import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.names import match_columns, require_columns
from danetune.tables.readers import open_table


def source(*names):
    return open_table(pa.table({name: [n] for n, name in enumerate(names)}), ReadOptions())


def refusal(names, *arguments, **keys):
    with pytest.raises(InputError) as error:
        match_columns(source(*names), *arguments, **keys)
    return str(error.value).removeprefix("the Arrow table has no ")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("AGE", "age"), ("Net  Fee", "net_fee"), ("GRÖSSE", "größe"), ("cafe\u0301", "café")],
)
def test_capitals_and_spacing_are_matched_with_a_notice(theirs, ours):
    matched = match_columns(source("x", theirs), [ours, "x"])
    assert matched.read([ours, "x", theirs]).to_pydict() == {ours: [1], "x": [0], theirs: [1]}
    assert matched.notices == (f"In the Arrow table: Read {theirs!r} as {ours!r}.",)


def test_an_exact_name_wins():
    assert match_columns(source("AGE", "age"), ["age"]).read(["age"])["age"].to_pylist() == [1]


def test_nothing_is_matched_unless_only_one_name_fits():
    assert refusal(["AGE", "Age"], ["age"]).startswith("column 'age'. Did you mean 'AGE' or 'Age'?")
    assert refusal(["AGE"], ["age", "Age"]).startswith("columns 'age' and 'Age'.")
    assert refusal(["AGE"], ["age"], known=["Age"]).startswith("column 'age'.")


def test_a_column_that_the_fit_knew_is_neither_matched_nor_suggested():
    assert refusal(["Y", "x"], ["y", "x"], known=["Y"]) == "column 'y'."
    assert refusal(["fee_2", "y"], ["fee_1"], wanted=["fee_2"], known=["y"]) == "column 'fee_1'."


def test_each_missing_column_gets_its_own_suggestion():
    assert refusal(["agee", "note", "incom"], ["age", "income", "plan"]) == (
        "columns 'age', 'income' and 'plan'. Did you mean 'agee' for 'age' and 'incom' for "
        "'income'? If so, rename it in the table."
    )


def test_a_name_that_the_user_gave_may_be_any_column():
    with pytest.raises(InputError, match=r"'MARIAGE'\. Did you mean 'MARRIAGE'"):
        require_columns("t", ["AGE", "MARRIAGE"], ["MARRIAGE", "MARIAGE"])


def test_matched_parquet_is_still_read_in_parts(tmp_path):
    pd.DataFrame({"AGE": [41, 7]}).to_parquet(tmp_path / "t")
    (part,) = match_columns(open_table(tmp_path / "t", ReadOptions()), ["age"]).parts()
    assert pickle.loads(pickle.dumps(part)).read(["age"]).to_pydict() == {"age": [41, 7]}


def test_late_notices_survive_matching(csv_of):
    table = csv_of({"WHO": ["a", "b", "Total"], "N": [1, 2, 3]})
    matched = match_columns(open_table(table, ReadOptions(), expected=["n"]), ["n"])
    assert matched.read(["n"]).to_pydict() == {"n": ["1", "2"]}
    assert "row of totals" in matched.notices[0]


def rows(count=200):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=count), "y": rng.normal(size=count)})


def test_a_test_file_is_matched_too(prepared):
    plain, _ = prepared(rows(), test=rows(50))
    shouted, _ = prepared(rows(), test=rows(50).rename(columns=str.upper))
    assert shouted.fingerprint == plain.fingerprint


@pytest.mark.parametrize(
    "frame",
    [
        rows(600).sample(200, random_state=0),
        pd.concat([rows(70)] * 3).assign(x=rows(210).x.to_numpy()),
        pd.concat([rows(100), rows(200)[100:]], keys=[0, 1]),
    ],
    ids=["sampled", "concatenated", "two levels"],
)
def test_a_nameless_index_is_left_out(prepared, tmp_path, frame):
    frame.to_csv(csv := tmp_path / "t.csv")
    for table in (csv, pa.Table.from_pandas(frame)):
        assert prepared(table)[0].features.names() == ["x"]


def test_so_is_one_that_was_saved_in_a_sheet_or_read_back(prepared, tmp_path):
    frame = rows().set_axis(np.arange(200) % 70 * 3)
    frame.to_excel(sheet := tmp_path / "t.xlsx")
    for table in (sheet, frame.reset_index(names="Unnamed: 0")):
        assert prepared(table)[0].features.names() == ["x"]


def test_other_nameless_columns_are_features(prepared, tmp_path):
    path, counts = tmp_path / "t.csv", np.arange(200) * 7
    for index in (pd.date_range("2024-01-01", periods=200), counts / 2):
        rows().set_axis(index).to_csv(path)
        assert prepared(path)[0].features.names() == ["column_1", "x"]
    rows().set_axis(counts).to_csv(path)
    assert "column_1" in prepared(path, time="column_1")[0].features.names()
    rows().set_axis(counts).to_csv(path, header=False)
    assert prepared(path, "column_3")[0].features.names() == ["column_1", "column_2"]
