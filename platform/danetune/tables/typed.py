"""From raw columns to the typed table that a schema describes, at fit and at predict alike."""

import sys
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.settings import ReadOptions
from danetune.tables.cells.amounts import read_amounts
from danetune.tables.cells.booleans import read_booleans
from danetune.tables.cells.dates import EARLIEST, LATEST, read_dates
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.numbers import LARGEST, read_numbers
from danetune.tables.cells.percents import rescale
from danetune.tables.cells.text import Floats, readable
from danetune.tables.cells.zones import to_local
from danetune.tables.names import require_columns
from danetune.tables.notation import Notation
from danetune.tables.readers import Source
from danetune.tables.readers.mixed import by_type
from danetune.tables.schema import Column, Kind, Schema
from danetune.tables.text_columns import read_text
from danetune.tables.wording import counted, listed


@dataclass(frozen=True)
class InvalidCellCounts:
    """By column, how many non-blank cells were not read as written. Instances can be added.

    `guessed` has the columns of `Notation.guessed`.
    """

    unreadable: Counter[str] = field(default_factory=Counter)
    out_of_range: Counter[str] = field(default_factory=Counter)
    rescaled: Counter[str] = field(default_factory=Counter)
    guessed: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "InvalidCellCounts") -> "InvalidCellCounts":
        return InvalidCellCounts(*map(add, vars(self).values(), vars(other).values()))

    def only(self, names: Iterable[str]) -> "InvalidCellCounts":
        kept = Counter(dict.fromkeys(names, sys.maxsize))
        return InvalidCellCounts(*(counts & kept for counts in vars(self).values()))

    def notices(self) -> list[str]:
        missing = [
            _by_column(cells, f"{problem}, and taken as missing")
            for cells, problem in (
                (self.unreadable, "found unreadable"),
                (self.out_of_range, "found infinite or out of range"),
            )
            if cells
        ]
        return missing + self.assumptions()

    def assumptions(self) -> list[str]:
        notices = []
        if self.rescaled:
            what = "found with a percent sign added or lost, and rescaled to fit the training rows"
            notices.append(_by_column(self.rescaled, what))
        if self.guessed:
            notices.append(
                f"In {listed(map(repr, self.guessed))}, a cell such as 1,234 was read as 1234. "
                "If that comma is the decimal mark, give --decimal ,"
            )
        return notices


def _by_column(cells: Counter[str], what: str) -> str:
    where = listed(f"{n:,} in {name!r}" for name, n in cells.most_common())
    return f"{counted(cells.total(), 'cell')} {what}: {where}."


def convert(
    raw: pa.Table,
    schema: Schema,
    source: Source,
    options: ReadOptions,
    unread: Set[str] = frozenset(),
) -> tuple[pa.Table, InvalidCellCounts]:
    """Type some rows of `source`. Columns are matched by name, and others are ignored.

    The `unread` features may be absent. If present, they help to resolve the file's notation.
    """
    columns = [column for column in schema.columns if column.name not in unread]
    require_columns(source.name, raw.column_names, (column.name for column in columns))
    available = set(source.columns)
    present = [column for column in schema.columns if column.name in available]
    return type_columns(raw, columns, Notation(source, options, present, schema.separator))


def type_columns(
    raw: pa.Table, columns: Iterable[Column], notation: Notation
) -> tuple[pa.Table, InvalidCellCounts]:
    typed, counts = {}, InvalidCellCounts()
    for column in columns:
        parts = [
            _type_cells(readable(cells, column.name), column, notation, counts)
            for cells in by_type(raw[column.name])
        ]
        typed[column.name] = parts[0] if len(parts) == 1 else _merged(parts, column)
    return pa.table(typed), counts


def _type_cells(
    cells: pa.Array, column: Column, notation: Notation, counts: InvalidCellCounts
) -> pa.Array:
    if column.text:
        return read_text(cells)
    if column.kind == "category":
        return read_levels(cells, codes=column.codes)
    return pa.array(read_values(cells, column, notation, counts))


def _merged(parts: list[pa.Array], column: Column) -> pa.Array:
    """In each row, all the parts but one are missing."""
    if column.kind != "category":
        return pa.array(np.fmax.reduce([part.to_numpy() for part in parts]))
    text = pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "")
    return text if column.text else text.dictionary_encode()


def limits(kind: Kind) -> tuple[float, float]:
    """A value outside these is taken as missing, or as the limit if its column is constrained."""
    return (EARLIEST, LATEST) if kind == "date" else (-LARGEST, LARGEST)


def read_values(
    cells: pa.Array, column: Column, notation: Notation, counts: InvalidCellCounts
) -> Floats:
    """The values of a column that is not a category. Adds to `counts`."""
    low, high = limits(column.kind)
    if column.kind == "number":
        cells = notation.disambiguated(cells, column)
    if column.kind == "date":
        values, unreadable = read_dates(
            cells, lambda: notation.day_first(column), column.last_year, periods=column.syntax > 1
        )
        values = to_local(values, cells, column, notation.timezone)
    elif column.kind == "boolean":
        values, unreadable = read_booleans(cells)
    elif column.syntax == 1:
        values, unreadable = read_numbers(cells, lambda: notation.decimal(column))
    else:
        values, unreadable = read_amounts(cells, lambda: notation.decimal(column), column.unit)
        if rescaled := rescale(values, cells, column):
            counts.rescaled[column.name] += rescaled
        if column.name in notation.guessed:
            counts.guessed[column.name] = 1
    if unreadable:
        counts.unreadable[column.name] += unreadable
    if column.monotone:
        return values.clip(low, high)
    outside = (values < low) | (values > high)
    if beyond := int(np.count_nonzero(outside)):
        values[outside] = np.nan
        counts.out_of_range[column.name] += beyond
    return values
