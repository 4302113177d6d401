"""pandas frames, and the tables that ship inside scikit-learn."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from danetune.errors import InputError, suggest
from danetune.tables.readers.cells import to_texts
from danetune.tables.readers.source import InMemory, Source, column_names, translating_read_errors

_NAME = "the DataFrame"
_BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def open_frame(frame: pd.DataFrame) -> Source:
    """A named index is a column, as in the frame's CSV. An unnamed one only numbers the rows."""
    columns: list[tuple[object, Any]] = list(frame.items())
    columns[:0] = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    names = column_names(_NAME, [_name(label) for label, _ in columns])
    with translating_read_errors(_NAME):
        return InMemory(_NAME, pa.table([_array(series) for _, series in columns], names=names))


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
