"""From scikit-learn's X to named and typed columns."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import check_array

from danetune.errors import InputError
from danetune.settings import IN_MEMORY, TableSettings
from danetune.tables.cells.text import plain
from danetune.tables.inference import infer_schema, schema_notices
from danetune.tables.names import require_columns
from danetune.tables.notation import Notation
from danetune.tables.personal import PERSONAL
from danetune.tables.readers import Source
from danetune.tables.readers.frames import open_frame
from danetune.tables.readers.source import InMemory
from danetune.tables.rows import Rows
from danetune.tables.schema import Column, Schema
from danetune.tables.typed import type_columns
from danetune.tables.wording import listed

NAME = "X"


def as_source(X: Any) -> Source:
    """An array's columns are named as those of a file with no header."""
    if isinstance(X, pd.DataFrame):
        # Elsewhere a named index is a column. Here the columns are those that scikit-learn counts.
        return InMemory(NAME, open_frame(X.reset_index(drop=True)).read())
    # A series has the same Arrow interface as a table.
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        return InMemory(NAME, pa.table(X))
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name=NAME)
    source = as_source(pd.DataFrame(array, columns=[""] * array.shape[1], copy=False))
    # An array has one type for all columns, so its text may well be numbers.
    source.declared = False
    return source


def take_rows(source: Source, rows: np.ndarray) -> Source:
    """Only the rows of this mask."""
    if rows.all():
        return source
    raw = source.read()
    taken = InMemory(NAME, pa.table({name: _filtered(raw[name], rows) for name in source.columns}))
    taken.declared = source.declared
    return taken


def _filtered(column: pa.ChunkedArray, rows: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """Arrow cannot filter string views, and a dictionary's type says that it holds codes."""
    return (column if pa.types.is_dictionary(column.type) else plain(column)).filter(rows)


def type_features(
    source: Source, categorical: Any, text: Any = None, timezone: str | None = None
) -> tuple[pa.Table, Schema]:
    """The columns to learn from. Warns of those left out, and of cells taken as missing."""
    raw, settings = source.read(), TableSettings(table=IN_MEMORY, target="", timezone=timezone)
    codes = category_names(source, categorical)
    texts = selected_names(text, source.columns, "text_features")
    inferred = infer_schema(Rows(source, source.columns), settings, codes, {}, text=texts)
    if unclear := _ambiguous_dates(source, settings, inferred):
        codes.update(unclear)
        inferred = infer_schema(Rows(source, source.columns), settings, codes, {}, text=texts)
        warnings.warn(
            f"Took {listed(map(repr, unclear))} as categories, since day and month cannot be told "
            "apart there. Convert dates with pandas.to_datetime.",
            stacklevel=3,
        )
    personal = {column.name for column in inferred.left_out if column.reason in PERSONAL}
    # The caller chose these columns, so a numeric one is kept even if it looks like an id.
    kept = {
        name: Column(name=name, kind="number", reason="numbers")
        for name in source.columns
        if name not in codes and name not in personal and _is_numeric(plain(raw[name][:0]).type)
    } | {column.name: column for column in inferred.columns}
    schema = Schema(
        columns=tuple(kept[name] for name in source.columns if name in kept),
        left_out=tuple(column for column in inferred.left_out if column.name not in kept),
    )
    notices = schema_notices(schema)
    if not schema.columns:
        raise InputError(f"{NAME} has no column to learn from. {' '.join(notices)}")
    notation = Notation(source, settings, schema.columns)
    rows, counts = type_columns(raw, schema.columns, notation)
    for notice in (*notices, *counts.notices()):
        warnings.warn(notice, stacklevel=3)
    return rows, notation.resolved_schema(schema)


def category_names(source: Source, chosen: Any) -> set[str]:
    """The columns of pandas' `category` type, and those that `categorical_features` chooses."""
    typed = {field.name for field in source.read().schema if pa.types.is_dictionary(field.type)}
    return typed.union(selected_names(chosen, source.columns, "categorical_features"))


def _ambiguous_dates(source: Source, settings: TableSettings, schema: Schema) -> list[str]:
    """An estimator has no option that gives the order of day and month."""
    notation, names = Notation(source, settings, schema.columns), []
    for column in schema.columns:
        try:
            if column.kind == "date":
                type_columns(source.read([column.name]), [column], notation)
        except InputError:
            names.append(column.name)
    return names


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def selected_names(chosen: Any, names: tuple[str, ...], parameter: str) -> list[str]:
    """The columns meant by names, by positions or by a mask."""
    entries = [] if chosen is None else np.atleast_1d(np.array(chosen, object)).tolist()
    if all(isinstance(entry, str) for entry in entries):
        require_columns(NAME, names, stripped := [entry.strip() for entry in entries])
        return stripped
    try:
        return list(np.array(names, object)[entries])
    except IndexError as error:
        raise InputError(
            f"{parameter} cannot be {chosen!r}: give the names, the positions or a mask "
            f"of some of the {len(names)} columns."
        ) from error
