"""Keep a column's Python values apart by type, so that each is read as it would be alone.

One Arrow array has one type. Made into text, the float 1.234 would need a decimal mark and True
would be no number. Among dates a datetime would lose its hours, and one zone would serve for all.
"""

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.settings import ReadOptions
from danetune.tables.cells.text import is_readable, plain
from danetune.tables.readers import open_table
from danetune.tables.readers.cells import to_texts
from danetune.tables.readers.source import InMemory, Source

# A mixed column is a struct with a field for each type, which is null in the other types' rows.
_FIELD = " type "
_OBJECT = np.dtype(object)


def with_types_apart(table: object, source: Source, names: Collection[str]) -> Source:
    """`source` is that table, opened. Only the columns with these names may change."""
    columns = dict(zip(reversed(source.columns), reversed(_object_columns(table)), strict=False))
    mixed = {n: apart for n, cells in columns.items() if n in names and (apart := _apart(cells))}
    if not mixed:
        return source
    opened, values = source.read(), [columns.get(name, ()) for name in source.columns]
    rows = pa.table({name: mixed.get(name, opened[name]) for name in source.columns})
    return InMemory(source.name, rows, values=values)


def by_type(column: pa.Array | pa.ChunkedArray) -> list[pa.Array | pa.ChunkedArray]:
    """The parts of a mixed column, or else just the column."""
    kind = column.type
    is_mixed = pa.types.is_struct(kind) and kind.num_fields and kind[0].name.startswith(_FIELD)
    return list(column.flatten()) if is_mixed else [column]


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Each cell of a column that may be mixed."""
    return plain(pc.coalesce(*(plain(part).cast(pa.string()) for part in by_type(column))))


def _object_columns(table: Any) -> list[Sequence[Any]]:
    """The table's last columns. One that does not hold Python's values is empty."""
    if (pandas := sys.modules.get("pandas")) and isinstance(table, pandas.DataFrame):
        kinds = enumerate(table.dtypes.tolist())
        return [table.iloc[:, n].tolist() if kind == _OBJECT else () for n, kind in kinds]
    if isinstance(table, Mapping):
        # Series are aligned by their indexes, and so may not be in the table's order.
        has_series = any(hasattr(cells, "reindex") for cells in table.values())
        return [] if has_series else [_objects(cells) for cells in table.values()]
    if isinstance(table, list | tuple):
        labels = dict.fromkeys(label for row in table for label in row)
        return [[row.get(label) for row in table] for label in labels]
    return []


def _objects(cells: Any) -> Sequence[Any]:
    if isinstance(cells, list | tuple):
        return cells
    holds_objects = getattr(cells, "dtype", None) == _OBJECT and np.ndim(cells) == 1
    return list(cells.tolist()) if holds_objects else ()


def _apart(cells: Sequence[Any]) -> pa.StructArray | None:
    """None if one array can hold the cells as they are."""
    types = set(map(type, cells)) - {type(None)}
    if len(types) < 2 and not any(issubclass(each, datetime) for each in types):
        return None
    groups: dict[object, list[int]] = defaultdict(list)
    for row, cell in enumerate(cells):
        zone = cell.tzinfo if isinstance(cell, datetime) else None
        groups[type(cell), zone and repr(zone)].append(row)
    parts = []
    for rows in groups.values():
        if (part := _array([cells[row] for row in rows])).null_count < len(part):
            places = np.full(len(cells), -1)
            places[rows] = np.arange(len(rows))
            parts.append(part.take(pa.array(places, mask=places < 0)))
    names = [f"{_FIELD}{n}" for n in range(len(parts))]
    return pa.StructArray.from_arrays(parts, names) if len(parts) > 1 else None


def _array(cells: list[Any]) -> pa.Array:
    array = plain(open_table({"cells": cells}, ReadOptions()).read()[0])
    return array if is_readable(array.type) else to_texts(cells)
