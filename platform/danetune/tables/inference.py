"""Schema inference: each column's kind, or the reason to leave it out of the features."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.settings import ReadOptions, TableSettings
from danetune.tables.cautions import Caution
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.text import Floats, is_readable, plain
from danetune.tables.centuries import with_century
from danetune.tables.kinds import DATES_AS_TEXT, MIXED, find_kind
from danetune.tables.measures import MIXED_UNITS, refined, with_sizes
from danetune.tables.names import is_key_name, is_unnamed_index
from danetune.tables.notation import Notation
from danetune.tables.personal import PERSONAL, may_be_personal, personal_kind
from danetune.tables.rows import Rows
from danetune.tables.schema import Column, LeftOut, Schema
from danetune.tables.text_columns import SENTENCES, text_reason
from danetune.tables.typed import InvalidCellCounts, read_values
from danetune.tables.wording import listed

MAX_LEVELS = 1_000_000
CONSTANT, EMPTY = "the same in every row", "empty"
# In fewer rows, any column may have no repeats by chance.
_MIN_ID_ROWS = 20
_MIN_PERSONAL_LENGTH = len("a@b.cd")
_DEFAULTS = ReadOptions()
_ID = "an id: nearly every row has its own value"
_INDEX = "a frame's index: whole numbers with no name"
_FREE_TEXT = "free text"
_UNREADABLE = "cells of the type"
# What to do about a column that was left out, and may have been worth learning from.
_ADVICE = {
    _FREE_TEXT: "To learn from it, pass --text",
    _UNREADABLE: "Give each of its values a column",
    MIXED: "Blank the other text",
    MIXED_UNITS: "Convert it to one unit",
    DATES_AS_TEXT: "Give it a date type",
} | dict.fromkeys(PERSONAL, "To use it, and store its values in the model, pass --categorical")


def infer_schema(
    rows: Rows,
    settings: TableSettings,
    categorical: Collection[str],
    excluded: Mapping[str, str],
    *,
    legacy: bool = False,
    text: Collection[str] = (),
) -> Schema:
    """`excluded` gives the reason for each column that the settings keep out of the features."""
    inferred = [
        LeftOut(name=name, reason=excluded[name])
        if name in excluded
        else Column(name=name, kind="category", text=True, reason="named by --text")
        if name in text
        else _exposure_column(rows, name, settings)
        if name == settings.exposure
        else _infer_column(rows, name, settings, forced=name in categorical, legacy=legacy)
        for name in rows.source.columns
        if name != settings.target
    ]
    return Schema(
        columns=tuple(item for item in inferred if isinstance(item, Column)),
        left_out=tuple(item for item in inferred if isinstance(item, LeftOut)),
        separator=rows.source.separator,
    )


def schema_notices(schema: Schema) -> list[str]:
    by_reason = defaultdict(list)
    for column in schema.left_out:
        by_reason[column.reason].append(repr(column.name))
    notices = [f"Left out {listed(names)} ({reason})." for reason, names in by_reason.items()]
    columns: list[Column | LeftOut] = [*schema.columns, *schema.left_out]
    if texts := [repr(column.name) for column in columns if column.reason == DATES_AS_TEXT]:
        notices.append(f"The dates in {listed(texts)} are stored as text. Give them a date type.")
    for reason, text in product((MIXED, MIXED_UNITS), (False, True)):
        if mixed := [repr(c.name) for c in schema.columns if (c.reason, c.text) == (reason, text)]:
            notices.append(
                f"Took {listed(mixed)} as {'text' if text else 'categories'} ({reason})."
            )
    return notices


def left_out_cautions(schema: Schema) -> list[Caution]:
    """For the columns that may have been useful, unlike ids, constants and those the user named."""
    cautions = []
    for reason, advice in _ADVICE.items():
        columns = [column for column in schema.left_out if column.reason.startswith(reason)]
        if columns:
            names = listed(repr(column.name) for column in columns)
            why = "lists, records or bytes" if reason == _UNREADABLE else reason
            message = (
                f"The model cannot learn from {names} ({why}). {advice}. "
                "If it does not matter, name it in --ignore."
            )
            cautions.append(Caution(code="column_left_out", message=message))
    return cautions


def _infer_column(
    rows: Rows, name: str, settings: TableSettings, *, forced: bool, legacy: bool
) -> Column | LeftOut:
    sampled, is_time = rows.sample[name], name == settings.time
    kind = (sampled if is_readable(sampled.type) else plain(sampled[:0])).type
    if not is_readable(kind):
        return LeftOut(name=name, reason=f"{_UNREADABLE} {kind}")
    cells = rows.informative_cells(name)
    column = find_kind(name, cells, declared=rows.source.declared and not is_time)
    column = column if legacy else refined(column, cells, settings)
    if forced:
        codes = column.codes or column.kind == "number"
        column = Column(name=name, kind="category", reason="named by --categorical", codes=codes)
    may_identify = False
    if column.kind == "category":
        levels = read_levels(cells, codes=column.codes)
        if not (forced or legacy) and (text := _as_text(column, levels.dictionary)):
            return text
        may_identify = pc.binary_length(levels.dictionary).to_numpy().max() >= _MIN_PERSONAL_LENGTH
        drop_reason = _reason_to_drop_levels(levels, rows, name, forced)
        if drop_reason == _ID and column.reason in (DATES_AS_TEXT, MIXED, MIXED_UNITS):
            drop_reason = column.reason
    elif column.kind == "date":
        drop_reason = CONSTANT if len(pc.unique(cells)) == 1 else None
        column = column if legacy else with_century(column, cells)
    else:
        # Use the default notation. Either reading of an ambiguous cell keeps distinct values
        # distinct, and an ambiguity must not raise here, since the column may still be left out.
        values = read_values(cells, column, Notation(None, _DEFAULTS, ()), InvalidCellCounts())
        is_id = column.kind == "number" and not is_time and _is_id(name, values, rows)
        drop_reason = _ID if is_id else _reason_to_drop_values(values)
        if column.kind == "number" and not (is_time or legacy) and _is_index(name, values, rows):
            drop_reason = drop_reason or _INDEX
        may_identify = may_be_personal(values)
        column = column if legacy else with_sizes(column, cells, values)
    if may_identify and drop_reason != CONSTANT and not (forced or is_time or legacy):
        drop_reason = personal_kind(name, cells) or drop_reason
    return LeftOut(name=name, reason=drop_reason) if drop_reason else column


def _exposure_column(rows: Rows, name: str, settings: TableSettings) -> Column:
    """It is kept even if it is constant, since new rows may have another."""
    cells = rows.informative_cells(name)
    column = refined(find_kind(name, cells, declared=False), cells, settings)
    if column.codes or column.kind == "boolean":
        column = Column(name=name, kind="number", syntax=2)
    if column.kind != "number":
        raise InputError(
            f"--exposure needs numbers, but column {name!r} of {rows.source.name} holds "
            f"{column.reason}."
        )
    changes = {"exposure": True, "reason": "named by --exposure"}
    return with_sizes(column, cells).model_copy(update=changes)


def _as_text(column: Column, levels: pa.Array) -> Column | None:
    """Sentences may mention an address. Short strings that hold addresses are personal data."""
    if column.reason not in ("text", MIXED, MIXED_UNITS) or not (reason := text_reason(levels)):
        return None
    if reason != SENTENCES:
        if personal_kind(column.name, levels):
            return None
        # These may be amounts that could be mended, so they keep their notice.
        reason = reason if column.reason == "text" else column.reason
    return Column(name=column.name, kind="category", text=True, reason=reason)


def _reason_to_drop_values(values: Floats) -> str | None:
    if np.isnan(values).all():
        return EMPTY
    return CONSTANT if (values == values[0]).all() else None


def _is_index(name: str, values: Floats, rows: Rows) -> bool:
    """It gives away the rows' order, even if filtering left gaps or concatenation repeats."""
    return is_unnamed_index(name, rows.source) and bool((values == np.round(values)).all())


def _is_id(name: str, values: Floats, rows: Rows) -> bool:
    """Unique integers are an id only if the name suggests a key, or if they count the rows."""
    if len(values) < _MIN_ID_ROWS or not (values == np.round(values)).all():
        return False
    _, sizes = np.unique(values, return_counts=True)
    if is_key_name(name):
        return _estimate_level_count(sizes, rows.kept_count) >= 0.9 * rows.kept_count
    low, span = values.min(), np.ptp(values) + 1
    # A short range that does not start at 0 or 1 may be years or ages.
    counts_rows = 0.99 * rows.kept_count <= span <= rows.count and (
        low in (0, 1) or rows.count > 500
    )
    return bool(counts_rows and sizes.max() == 1)


def _reason_to_drop_levels(
    levels: pa.DictionaryArray, rows: Rows, name: str, forced: bool
) -> str | None:
    names = levels.dictionary
    if len(names) == 1:
        return CONSTANT if names[0].as_py() else EMPTY
    filled = pc.binary_length(names).to_numpy() > 0
    sizes = np.bincount(levels.indices.to_numpy())[filled]
    cells = rows.kept_count * sizes.sum() / len(levels)
    expected = _estimate_level_count(sizes, cells)
    if not forced and sizes.sum() >= _MIN_ID_ROWS and expected >= 0.5 * cells:
        words = pc.mean(pc.count_substring(names.filter(filled), " ")).as_py() + 1
        if words >= 5:
            return _FREE_TEXT
        if expected >= 0.9 * cells:
            return _ID
    if expected > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} of {rows.source.name} has about {expected:,.0f} levels, "
            f"and the limit is {MAX_LEVELS:,}. Leave it out with --ignore."
        )
    return None


def _estimate_level_count(sizes: np.ndarray, cells: float) -> float:
    """Estimate the distinct levels among all `cells`, from their `sizes` in a sample.

    This is Chao and Lin's estimator for sampling without replacement. Counting is not enough: the
    levels of a real category may hardly repeat in a sample of a long table.
    """
    share = sizes.sum() / cells
    once, twice = int((sizes == 1).sum()), int((sizes == 2).sum())
    if share >= 1 or not once:
        return len(sizes)
    return float(len(sizes) + once**2 / (2 * twice + once * share / (1 - share)))
