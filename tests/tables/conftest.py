"""Small files, and a short way from a table to its prepared rows."""

import itertools

import pyarrow as pa
import pytest

from danetune.settings import ReadOptions, TableSettings
from danetune.tables.prepare import prepare
from danetune.tables.readers import open_table
from danetune.tables.typed import InvalidCellCounts, convert


@pytest.fixture
def csv_of(tmp_path):
    """Write columns of cells exactly as given."""
    numbers = itertools.count()

    def write(columns, separator=",", name=None):
        def line(cells):
            return separator.join(f'"{c}"' if separator in c else c for c in map(str, cells))

        path = tmp_path / (name or f"table{next(numbers)}.csv")
        rows = [columns, *zip(*columns.values(), strict=True)]
        path.write_text("".join(f"{line(row)}\n" for row in rows), encoding="utf-8")
        return path

    return write


@pytest.fixture
def prepared():
    """A dataset's info, and all its shards as one table."""

    def run(table, target="y", seed=0, task_hint=None, **keys):
        settings = TableSettings(table=table, target=target, **keys)
        dataset = prepare(settings, seed=seed, task_hint=task_hint)
        return dataset.info, pa.concat_tables(shard() for shard in dataset.shards)

    return run


@pytest.fixture
def converted():
    """Type a file batch by batch, as `predict` does."""

    def run(table, schema, rows=1000, **keys):
        options = ReadOptions(**keys)
        source = open_table(table, options, expected=schema.names())
        raw = source.read()
        starts = range(0, len(raw), rows)
        batches = [convert(raw.slice(n, rows), schema, source, options) for n in starts]
        typed, counts = zip(*batches, strict=True)
        return pa.concat_tables(typed), sum(counts, InvalidCellCounts())

    return run
