import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from danetune.settings import TableSettings
from danetune.tables import rows as rows_module
from danetune.tables.dataset import FOLD, GROUP, LABEL, ROW, TIME, TRAIN, WEIGHT, TableInfo
from danetune.tables.prepare import prepare
from danetune.tables.readers import parquet
from danetune.tables.shards import neighbouring_shards, read_together

ROWS = 3000


def columns():
    rng = np.random.default_rng(0)
    return {
        "id": np.arange(ROWS),
        "x": rng.normal(size=ROWS),
        "late": np.arange(ROWS) == 1234,
        "c": rng.choice(["a", "b", "c"], ROWS),
        "g": np.arange(ROWS) // 10,
        "t": [f"{1 + n % 28}/01/{2000 + n // 28}" for n in range(ROWS)],
        "w": rng.random(ROWS),
        "y": pa.array(rng.integers(3, size=ROWS), mask=np.arange(ROWS) % 500 == 7),
    }


def dataset_of(table, **keys):
    settings = TableSettings(table=table, target="y", group="g", time="t", weight="w", **keys)
    return prepare(settings, seed=0)


@pytest.fixture
def path(tmp_path):
    pq.write_table(pa.table(columns()), tmp_path / "big.parquet", row_group_size=400)
    return tmp_path / "big.parquet"


def make_large(monkeypatch):
    monkeypatch.setattr(parquet, "PART_BYTES", 1)
    limits = {"LAZY_BYTES": 1, "SHARD_BYTES": 12_000, "SAMPLE_ROWS": 500, "_SAMPLE_BYTES": 1}
    for name, value in limits.items():
        monkeypatch.setattr(rows_module, name, value)


def test_shards_have_the_features_and_the_roles(path):
    dataset = dataset_of(path)
    (shard,) = (pickle.loads(pickle.dumps(shard))() for shard in dataset.shards)
    number, text = pa.float64(), pa.dictionary(pa.int32(), pa.string())
    assert dict(zip(shard.column_names, shard.schema.types, strict=True)) == {
        **dict.fromkeys(["x", "late", "t", LABEL, WEIGHT, TIME], number),
        "c": text,
        ROW: pa.int64(),
        GROUP: pa.int64(),
        FOLD: pa.int8(),
    }
    held = shard.filter(shard[FOLD].to_numpy() != TRAIN)
    assert dataset.held_out == held.select(dataset.held_out.column_names)
    assert (dataset.lazy, dataset.local) == (False, False)
    assert TableInfo.model_validate_json(dataset.info.model_dump_json()) == dataset.info


def test_lazy_shards_give_the_rows_of_ready_ones(path, monkeypatch):
    ready = dataset_of(path)
    make_large(monkeypatch)
    lazy = dataset_of(path)
    tables = [pickle.loads(pickle.dumps(shard))() for shard in lazy.shards]
    assert (lazy.lazy, lazy.local) == (True, True)
    assert lazy.info.features.columns == ready.info.features.columns
    assert lazy.held_out == ready.held_out
    assert max(table.nbytes for table in tables) <= 12_000
    assert {column.num_chunks for table in tables for column in table.columns} == {1}
    whole = ready.shards[0]()
    for name in whole.column_names:
        assert_array_equal(pa.concat_tables(tables)[name].to_pylist(), whole[name].to_pylist())


@pytest.mark.parametrize(
    ("name", "value"), [("x", 9.0), ("c", "d"), ("y", 5), ("w", 2.0), ("g", 999), ("t", "1/1/1999")]
)
def test_the_fingerprint_changes_with_any_used_cell(name, value):
    changed = pa.table(columns()).to_pydict()
    changed[name][100] = value
    before, again, after = (
        dataset_of(pa.table(table)).info.fingerprint for table in (columns(), columns(), changed)
    )
    assert before == again != after


def test_a_lazy_fingerprint_sees_the_footer_and_not_the_path(path, monkeypatch):
    make_large(monkeypatch)
    before = dataset_of(path).info.fingerprint
    moved = path.rename(path.with_name("moved.parquet"))
    assert dataset_of(moved).info.fingerprint == before
    changed = columns()
    changed["x"][500] = 9.0
    pq.write_table(pa.table(changed), moved, row_group_size=400)
    assert dataset_of(moved).info.fingerprint != before


def test_the_name_is_the_given_one_or_the_stem(path):
    assert dataset_of(path).info.name == "big"
    assert dataset_of(path, name="sales").info.name == "sales"
    assert dataset_of(pa.table(columns())).info.name == "table"


def test_shards_of_one_row_group_are_decoded_together(tmp_path, monkeypatch):
    monkeypatch.setattr("danetune.tables.rows.LAZY_BYTES", 0)
    monkeypatch.setattr("danetune.tables.rows.SHARD_BYTES", 4000)
    n = np.arange(400)
    table = pa.table({"x": n / 8, "c": np.array(["a", "b", "c"])[n % 3], "y": n % 2})
    pq.write_table(table, tmp_path / "t.parquet")
    settings = TableSettings(table=tmp_path / "t.parquet", target="y", max_rows=200)
    shards = prepare(settings, seed=0).shards
    runs = list(neighbouring_shards(shards))
    assert list(map(len, runs)) == [4, 2]
    assert [rows for run in runs for rows in read_together(run)] == [shard() for shard in shards]
