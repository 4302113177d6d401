"""pandas' frames, and the dicts that only pandas can make into one."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from danetune.tables.readers.cells import crashes_arrow, to_texts
from danetune.tables.readers.objects import column_name
from danetune.tables.readers.source import InMemory, Source, translating_read_errors


def open_dict(table: Mapping[Any, Any], title: str) -> Source:
    with translating_read_errors(f"{title} as a table", ValueError, TypeError):
        frame = pd.DataFrame(dict(table))
    return open_frame(frame, title)


def open_frame(frame: pd.DataFrame, title: str = "the DataFrame") -> Source:
    """A named index is a column, as in the frame's CSV. An unnamed one only numbers the rows."""
    columns: list[tuple[object, Any]] = list(frame.items())
    columns[:0] = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    names = [column_name(label) for label, _ in columns]
    with translating_read_errors(title):
        table = pa.table([_array(series) for _, series in columns], names=names)
    return InMemory(title, table, values=[_objects(series) for _, series in columns])


def _objects(series: Any) -> Collection[object]:
    cells = getattr(series.dtype, "categories", series)
    return cells.to_numpy() if cells.dtype == object else ()


def _array(series: Any) -> pa.Array:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    cells = getattr(series.dtype, "categories", series)
    if cells.dtype == object and crashes_arrow(cells.to_numpy()) and crashes_arrow(cells.dropna()):
        return _texts(series)
    # Arrow has no type for mixed values, and only an opaque one for the intervals of pd.cut.
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(_unwrapped(series), from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    return _texts(series)


def _texts(series: Any) -> pa.Array:
    return to_texts(None if gap else v for v, gap in zip(series, series.isna(), strict=True))


def _unwrapped(series: Any) -> object:
    """The array inside a series: for one row, Arrow converts it several times as fast."""
    if isinstance(dtype := series.dtype, pd.StringDtype):
        return series.array
    return series.to_numpy() if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else series
