"""From raw columns to the typed table that a schema describes, at fit and at predict alike."""

import sys
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from danetune.settings import ReadOptions
from danetune.tables.cells.booleans import read_booleans
from danetune.tables.cells.dates import EARLIEST, LATEST, read_dates
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.numbers import LARGEST, read_numbers
from danetune.tables.cells.text import Floats, readable
from danetune.tables.names import require_columns
from danetune.tables.notation import Notation
from danetune.tables.readers import Source
from danetune.tables.schema import Column, Kind, Schema
from danetune.tables.wording import counted, listed


@dataclass(frozen=True)
class InvalidCellCounts:
    """By column, how many non-blank cells were taken as missing. Instances can be added."""

    unreadable: Counter[str] = field(default_factory=Counter)
    out_of_range: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "InvalidCellCounts") -> "InvalidCellCounts":
        return InvalidCellCounts(
            self.unreadable + other.unreadable, self.out_of_range + other.out_of_range
        )

    def only(self, names: Iterable[str]) -> "InvalidCellCounts":
        kept = Counter(dict.fromkeys(names, sys.maxsize))
        return InvalidCellCounts(self.unreadable & kept, self.out_of_range & kept)

    def notices(self) -> list[str]:
        return [
            f"{counted(cells.total(), 'cell')} {problem}, and taken as missing: "
            f"{listed(f'{n:,} in {name!r}' for name, n in cells.most_common())}."
            for cells, problem in (
                (self.unreadable, "found unreadable"),
                (self.out_of_range, "found infinite or out of range"),
            )
            if cells
        ]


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
        cells = readable(raw[column.name], column.name)
        if column.kind == "category":
            typed[column.name] = read_levels(cells, codes=column.codes)
        else:
            typed[column.name] = pa.array(read_values(cells, column, notation, counts))
    return pa.table(typed), counts


def limits(kind: Kind) -> tuple[float, float]:
    """A value outside these is taken as missing."""
    return (EARLIEST, LATEST) if kind == "date" else (-LARGEST, LARGEST)


def read_values(
    cells: pa.Array, column: Column, notation: Notation, counts: InvalidCellCounts
) -> Floats:
    """The values of a column that is not a category. Adds to `counts`."""
    low, high = limits(column.kind)
    if column.kind == "date":
        values, unreadable = read_dates(cells, lambda: notation.day_first(column), column.last_year)
    elif column.kind == "boolean":
        values, unreadable = read_booleans(cells)
    else:
        values, unreadable = read_numbers(cells, lambda: notation.decimal(column))
    outside = (values < low) | (values > high)
    if beyond := int(np.count_nonzero(outside)):
        values[outside] = np.nan
        counts.out_of_range[column.name] += beyond
    if unreadable:
        counts.unreadable[column.name] += unreadable
    return values
