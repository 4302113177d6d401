"""Tables in memory. Only one that is made of pandas' own types needs pandas."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from danetune.errors import InputError, suggest
from danetune.installation import require_extra
from danetune.tables.readers.cells import crashes_arrow, to_texts
from danetune.tables.readers.source import InMemory, Source, translating_read_errors

_BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def open_object(table: Any) -> Source:
    if (pandas := sys.modules.get("pandas")) and isinstance(table, pandas.DataFrame):
        from danetune.tables.readers.frames import open_frame

        return open_frame(table)
    title = f"the {type(table).__name__}"
    if hasattr(table, "__arrow_c_stream__"):
        with translating_read_errors(f"{title} as a table"):
            return InMemory(title, pa.table(table))
    if isinstance(table, Mapping):
        return _open_dict(table, title)
    if isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        labels = dict.fromkeys(label for row in table for label in row)
        return _open_columns({label: [row.get(label) for row in table] for label in labels}, title)
    raise InputError(
        "A table is a path, a frame with Arrow's stream interface (pandas, polars, DuckDB), a dict "
        f"of columns or a list of dicts, not this {type(table).__name__}."
        + (" Call its collect() first." if hasattr(table, "collect") else "")
    )


def open_bundled(name: str) -> Source:
    if name not in _BUNDLED:
        raise InputError(f"scikit-learn ships no table {name!r}. {suggest(name, _BUNDLED)}")
    require_extra("sklearn", f"Reading sklearn:{name}")
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    names = [*map(str, data.feature_names), "target"]
    return InMemory(name, pa.table([*data.data.T, data.target], names=names))


def column_name(label: object) -> str:
    levels = label if isinstance(label, tuple) else (label,)
    return "_".join(str(level) for level in levels if level is not None and str(level))


def _open_dict(table: Mapping[Any, Any], title: str) -> Source:
    if all(map(_is_cell, table.values())):
        return _open_columns({label: [cell] for label, cell in table.items()}, title)
    if all(map(_is_plain_column, table.values())):
        return _open_columns(table, title)
    # pandas aligns its series by their index, and repeats a single value down its column.
    require_extra("pandas", "A dict whose values are not all lists")
    from danetune.tables.readers.frames import open_dict

    return open_dict(table, title)


def _is_cell(value: object) -> bool:
    is_array_of_one = isinstance(value, np.ndarray) and value.ndim == 0
    return isinstance(value, str | bytes) or not isinstance(value, Iterable) or is_array_of_one


def _is_plain_column(value: object) -> bool:
    if type(value) is np.ndarray:
        return value.ndim == 1 and value.dtype.kind in "biufMOU"
    return isinstance(value, list | tuple)


def _open_columns(columns: Mapping[Any, Any], title: str) -> Source:
    with translating_read_errors(f"{title} as a table", ValueError, TypeError):
        if len(set(map(len, columns.values()))) > 1:
            raise ValueError("its columns must all have the same length")
        arrays = [_array(cells) for cells in columns.values()]
        table = pa.table(arrays, names=[column_name(label) for label in columns])
    return InMemory(title, table, values=list(columns.values()))


def _array(cells: Sequence[Any] | np.ndarray) -> pa.Array:
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
        with suppress(pa.ArrowException):
            return pa.array(cells, from_pandas=True)
    not_available = getattr(sys.modules.get("pandas"), "NA", None)
    values = [None if cell is not_available or _is_nan(cell) else cell for cell in cells]
    if crashes_arrow(values):
        return to_texts(values)
    # Arrow has no type for mixed values, and only an opaque one for a UUID.
    with suppress(pa.ArrowException, OverflowError, TypeError):
        if not isinstance((array := pa.array(values)).type, pa.BaseExtensionType):
            return array
    return to_texts(values)


def _is_nan(cell: Any) -> bool:
    """NaN and NaT, of any library, differ from themselves."""
    return (differs := cell != cell) is True or differs is np.True_
