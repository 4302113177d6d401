"""The background data for explanations: a few training rows that are saved with every model."""

from base64 import b64decode, b64encode
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from danetune.errors import InputError
from danetune.tables.cells.text import plain
from danetune.tables.dataset import FOLD, LABEL, TRAIN, WEIGHT
from danetune.tables.schema import Schema

# An explanation's cost grows with the background rows and with the square of the columns.
_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 16, 64, 8192


def with_background(schema: Schema, sample: pa.Table) -> Schema:
    """Add background rows, chosen from `sample`, which has the columns of a shard.

    This is systematic sampling by weight, over rows sorted by label. A simple random sample this
    small would often miss a rare class, and its mean prediction would be far from the table's.
    """
    weights = sample[WEIGHT].to_numpy() if WEIGHT in sample.column_names else np.ones(len(sample))
    rows = np.flatnonzero((sample[FOLD].to_numpy() == TRAIN) & (weights > 0))
    if not len(rows):
        return schema
    # Shuffle first: in a sorted or periodic file, even steps could always hit the same kind of row.
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[sample[LABEL].to_numpy()[rows].argsort(kind="stable")]
    count = min(len(rows), np.clip(_MAX_CELLS // len(schema.columns), _MIN_ROWS, _MAX_ROWS))
    ends = weights[rows].cumsum()
    chosen = sample.take(rows[ends.searchsorted((np.arange(count) + 0.5) / count * ends[-1])])
    # Decode the categories: a dictionary would also store the levels of all the other rows.
    table = pa.table({name: plain(chosen[name]) for name in schema.names()})
    sink = pa.BufferOutputStream()
    parquet.write_table(
        table, sink, use_dictionary=False, write_statistics=False, store_schema=False
    )
    return schema.model_copy(update={"background": b64encode(sink.getvalue()).decode()})


def read_background(schema: Schema, names: Sequence[str]) -> pa.Table | None:
    """The named background columns, with categories as plain text. None if the schema has none."""
    if schema.background is None:
        return None
    categories = set(schema.names("category"))
    arrow_schema = pa.schema(
        (name, pa.string() if name in categories else pa.float64()) for name in names
    )
    try:
        saved = parquet.ParquetFile(pa.BufferReader(b64decode(schema.background))).read()
        rows = saved.select(names).cast(arrow_schema)
        if not len(rows) or any(cells.null_count for cells in rows.columns):
            raise ValueError("A background has rows, and no nulls.")
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError("The model is damaged: its background does not fit it.") from error
    return rows
