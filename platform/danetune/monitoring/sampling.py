"""Read a table of any size in one pass, and keep a uniform sample of its rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.numbers import read_numbers
from danetune.tables.cells.text import plain, readable
from danetune.tables.names import match_columns
from danetune.tables.readers import Source
from danetune.tables.readers.mixed import as_text, by_type
from danetune.tables.schema import Column, Schema
from danetune.tables.summaries.dependence import mean_size
from danetune.tables.typed import InvalidCellCounts, convert

# The summaries are of fewer rows than this, so more new rows would add little.
_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 5000, 50_000, 5_000_000


@dataclass(frozen=True)
class Sample:
    """Some of a table's `total` rows, `raw` and `typed`, with the features that it has.

    `group_rows` is the size of an average row's group among them.
    """

    columns: list[Column]
    raw: pa.Table
    typed: pa.Table
    invalid: InvalidCellCounts
    total: int
    group_rows: float
    notices: list[str]


def read_sample(source: Source, schema: Schema, options: ReadOptions, group_rows: float) -> Sample:
    """`group_rows` is the size of a group in training, for a table that does not name its own."""
    roles = [name for name in (schema.weight and schema.weight.name, schema.group) if name]
    source = match_columns(source, (), roles, schema.names())
    present = set(source.columns)
    columns = [column for column in schema.columns if column.name in present]
    names = [name for name in (*schema.names(), *roles) if name in present]
    size = int(np.clip(_MAX_CELLS // schema.width, _MIN_ROWS, _MAX_ROWS))
    raw, total = _reservoir((_counted(batch, schema) for batch in source.batches(names)), size)
    if not total:
        raise InputError(f"{source.name} has no rows to compare.")
    typed, invalid = convert(raw, schema, source, options, set(schema.names()) - present)
    notices = [*source.notices, *invalid.assumptions()]
    if schema.group in present:
        group_rows = mean_size(np.bincount(read_levels(as_text(raw[schema.group])).indices))
    else:
        group_rows = 1 + (min(group_rows, total) - 1) * len(raw) / total
        if schema.group:
            notices.append(
                f"The run grouped its rows by {schema.group!r}, which {source.name} lacks, so its "
                "groups are taken to be as large as those in training."
            )
    return Sample(columns, raw, typed, invalid, total, group_rows, notices)


def _counted(batch: pa.Table, schema: Schema) -> pa.Table:
    """Without the rows of weight 0 or exposure 0, which training left out too."""
    for column in filter(None, [schema.weight, schema.exposure]):
        if column.name in batch.column_names:
            # Zero is zero under either decimal mark.
            parts = (readable(part, column.name) for part in by_type(batch[column.name]))
            values = [read_numbers(part, lambda: ".")[0] for part in parts]
            batch = batch.filter(np.fmax.reduce(values) != 0)
    return batch


def _reservoir(batches: Iterable[pa.Table], size: int) -> tuple[pa.Table, int]:
    """The rows with the smallest random keys, and the number of all rows."""
    rng, total = np.random.default_rng(0), 0
    kept: list[pa.Table] = []
    keys, limit = np.empty(0), 1.0
    for batch in batches:
        total += len(batch)
        drawn = rng.random(len(batch))
        keys, batch = np.append(keys, drawn[drawn <= limit]), batch.filter(drawn <= limit)
        # Decoded, or each batch's whole dictionary would be kept.
        names = batch.column_names
        kept.append(pa.table({name: _decoded(batch[name], name) for name in names}))
        if len(keys) > size:
            limit = np.partition(keys, size - 1)[size - 1]
            keys, kept = keys[keys <= limit], [pa.concat_tables(kept).filter(keys <= limit)]
            kept = [kept[0].combine_chunks()]
    return pa.concat_tables(kept).combine_chunks(), total


def _decoded(column: pa.ChunkedArray, name: str) -> pa.Array:
    return plain(column) if len(by_type(column)) > 1 else readable(column, name)
