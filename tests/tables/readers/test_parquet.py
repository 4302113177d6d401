import pickle
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.readers import open_table

TYPED = pa.table(
    {
        " n ": pa.array([1, None, 3], pa.int8()),
        "fee": [Decimal("1.50"), None, Decimal("2.25")],
        "code": pa.array(["007", "7", None]).dictionary_encode(),
        "a.b": [True, None, False],
    }
)


def source_of(location):
    return open_table(location, ReadOptions())


def write_feather(table, path):
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


@pytest.mark.parametrize("write", [pq.write_table, write_feather])
def test_declared_types_are_kept(tmp_path, write):
    write(TYPED, tmp_path / "t")
    source = source_of(tmp_path / "t")
    assert source.declared
    assert source.read() == TYPED.rename_columns(["n", "fee", "code", "a.b"])
    assert source.read(["a.b", "n"]).to_pydict() == {"a.b": [True, None, False], "n": [1, None, 3]}
    assert source.read([]).num_rows == 3


@pytest.mark.parametrize("write", [pq.write_table, write_feather])
def test_no_rows_equal_names_and_damage(tmp_path, write):
    path = tmp_path / "t"
    write(TYPED.slice(0, 0), path)
    assert [batch.shape for batch in source_of(path).batches()] == [(0, 4)]
    write(pa.table([[1], [2]], names=["a", "a "]), path)
    with pytest.raises(InputError, match="named 'a'"):
        source_of(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="Cannot read"):
        source_of(path)


def test_the_row_numbers_of_pandas_are_no_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3]}, index=[9, 2, 5]).to_parquet(tmp_path / "t")
    assert source_of(tmp_path / "t").read().to_pydict() == {"a": [1, 2, 3]}


def test_folders_and_globs_in_natural_order(tmp_path):
    pq.write_table(pa.table({"n": [10.5], "s": ["x"]}), tmp_path / "part-10.parquet")
    pq.write_table(pa.table({"s": [None], "n": [2]}), tmp_path / "part-2.parquet")
    (tmp_path / "_SUCCESS").touch()
    for location in (tmp_path, tmp_path / "part-*.parquet", tmp_path / "**" / "*.parquet"):
        assert source_of(location).read().to_pydict() == {"s": [None, "x"], "n": [2, 10.5]}


def test_hive_folders_are_columns(tmp_path):
    table = pa.table({"n": [1, 2], "year": [2023, 2024], "code": ["007", None], "at": ["a/b", "c"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "code", "at"])
    assert source_of(tmp_path).read() == table
    assert source_of(tmp_path).read(["year"]) == table.select(["year"])
    assert source_of(tmp_path / "*" / "*" / "*" / "*.parquet").read() == table


def test_files_that_are_not_one_table(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"a": [1], "b": [2]}), tmp_path / "2.parquet")
    with pytest.raises(InputError, match="only one of them has the column 'b'"):
        source_of(tmp_path)
    pq.write_table(pa.table({"a": ["x"]}), tmp_path / "2.parquet")
    with pytest.raises(InputError, match="incompatible types"):
        source_of(tmp_path)
    (tmp_path / "2.parquet").write_text("a\n1\n")
    with pytest.raises(InputError, match=r"Cannot read 2\.parquet as Parquet"):
        source_of(tmp_path)


def test_a_folder_of_other_files_is_refused_as_what_it_is(tmp_path):
    for name in ("april.csv", "may.csv"):
        (tmp_path / name).write_text("a\n1\n")
    with pytest.raises(InputError, match=r"april\.csv is not Parquet.*Name one file"):
        source_of(tmp_path)
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(InputError, match="is a run or a model, and not a table"):
        source_of(tmp_path)


def test_parts_are_whole_row_groups_that_read_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("danetune.tables.readers.parquet.PART_BYTES", 50_000)
    table = pa.table({"n": range(10_000), "zero": [0] * 10_000})
    pq.write_table(table, tmp_path / "t", row_group_size=1000)
    parts = pickle.loads(pickle.dumps(source_of(tmp_path / "t").parts()))
    assert [part.rows for part in parts] == [3000, 3000, 3000, 1000]
    assert pa.concat_tables(part.read(["n"]) for part in parts) == table.select(["n"])


def test_small_files_share_a_part(tmp_path):
    for n in range(3):
        pq.write_table(pa.table({"n": [n]}), tmp_path / f"{n}.parquet")
    (part,) = source_of(tmp_path).parts()
    assert part.read().to_pydict() == {"n": [0, 1, 2]}
