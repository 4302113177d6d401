"""Frames of any library, dicts and records, and the tables that ship inside scikit-learn."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from danetune.errors import InputError, suggest
from danetune.tables.readers.cells import to_texts
from danetune.tables.readers.source import InMemory, Source, translating_read_errors

_BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def open_object(table: object) -> Source:
    if isinstance(table, pd.DataFrame):
        return open_frame(table)
    kind = type(table).__name__
    if hasattr(table, "__arrow_c_stream__"):
        with translating_read_errors(f"the {kind} as a table"):
            return InMemory(f"the {kind}", pa.table(table))
    if isinstance(table, Mapping) or _are_records(table):
        with translating_read_errors(f"the {kind} as a table", ValueError, TypeError):
            frame = _to_frame(table)
        return open_frame(frame, f"the {kind}")
    raise InputError(
        "A table is a path, a frame with Arrow's stream interface (pandas, polars, DuckDB), a dict "
        f"of columns or a list of dicts, not this {kind}."
        + (" Call its collect() first." if hasattr(table, "collect") else "")
    )


def _are_records(table: object) -> bool:
    return isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table)


def _to_frame(table: Any) -> pd.DataFrame:
    """Python's values stay objects, since pandas would turn integers beside a None into floats."""
    if not isinstance(table, Mapping):
        return pd.DataFrame([dict(row) for row in table], dtype=object)
    if not any(map(pd.api.types.is_list_like, table.values())):
        return _to_frame([table])
    untyped = all(isinstance(column, list | tuple) for column in table.values())
    return pd.DataFrame(dict(table), dtype=object if untyped else None)


def open_frame(frame: pd.DataFrame, title: str = "the DataFrame") -> Source:
    """A named index is a column, as in the frame's CSV. An unnamed one only numbers the rows."""
    columns: list[tuple[object, Any]] = list(frame.items())
    columns[:0] = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    names = [_name(label) for label, _ in columns]
    with translating_read_errors(title):
        return InMemory(title, pa.table([_array(series) for _, series in columns], names=names))


def open_bundled(name: str) -> Source:
    if name not in _BUNDLED:
        raise InputError(f"scikit-learn ships no table {name!r}. {suggest(name, _BUNDLED)}")
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    names = [*map(str, data.feature_names), "target"]
    return InMemory(name, pa.table([*data.data.T, data.target], names=names))


def _name(label: object) -> str:
    levels = label if isinstance(label, tuple) else (label,)
    return "_".join(str(level) for level in levels if level is not None and str(level))


def _array(series: Any) -> pa.Array:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    # Arrow has no type for mixed values, and only an opaque one for the intervals of pd.cut.
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(_unwrapped(series), from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    return to_texts(None if gap else v for v, gap in zip(series, series.isna(), strict=True))


def _unwrapped(series: Any) -> object:
    """The array inside a series: for one row, Arrow converts it several times as fast."""
    if isinstance(dtype := series.dtype, pd.StringDtype):
        return series.array
    return series.to_numpy() if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else series
