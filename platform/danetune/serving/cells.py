"""Type each cell as `predict` does in a table that has no other.

A file is read as a whole. A string among numbers makes their column text, and one cell's notation
decides that of `1,234` or `01/02/2024` in another. The rows of a request have nothing to do with
each other, so a column is split into groups of cells that cannot affect one another.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.serving.errors import RequestError
from danetune.serving.rows import Cell, Row
from danetune.settings import ReadOptions
from danetune.tables.few_rows import FewRows
from danetune.tables.notation import Notation
from danetune.tables.readers.cells import kinds_of, to_array
from danetune.tables.readers.source import InMemory
from danetune.tables.record_reader import RecordReader
from danetune.tables.schema import Column, Schema
from danetune.tables.typed import InvalidCellCounts, read_values, type_columns

# By a column's kind: the option that fixes its notation, the values of that, and a pattern that is
# found in every string whose reading may depend on it.
_NOTATIONS = {
    "number": ("decimal", (".", ","), re.compile(r"[.,\uff0c\uff0e]\d{3}(?!\d)")),
    "date": ("day_first", (True, False), re.compile(r"^\D*\d\d?[-/.] ?\d\d?[-/.]")),
}


class CellReader:
    """With `strict`, a cell that is unreadable or out of range is refused."""

    def __init__(
        self, schema: Schema, needed: Sequence[str], options: ReadOptions, *, strict: bool
    ) -> None:
        by_name = {column.name: column for column in schema.columns}
        self._columns = [by_name[name] for name in needed]
        self._separator, self._options, self._strict = schema.separator, options, strict
        self._kinds = {column.name: column.read_as for column in self._columns}
        self._records = RecordReader(schema, needed, lambda source: source)
        self._layout = self._records.layout("the request", [dict.fromkeys(needed)])
        self._patterns = {
            column.name: notation[2]
            for column in self._columns
            if (notation := _NOTATIONS.get(column.kind)) and getattr(options, notation[0]) is None
        }

    def table(self, rows: Sequence[Row], first: int) -> tuple[pa.Table, InvalidCellCounts]:
        """`first` is the index of the first row in its request."""
        counts: list[InvalidCellCounts] = []
        typed = {column.name: self._column(column, rows, first, counts) for column in self._columns}
        return pa.table(typed), sum(counts, InvalidCellCounts())

    def few_rows(self, rows: Sequence[Row]) -> tuple[FewRows, InvalidCellCounts]:
        """The short path for dicts reads each plain cell by itself, and leaves the rest."""
        counts: list[InvalidCellCounts] = []
        cells = self._records.read(rows, self._layout, self._options) if self._layout else {}
        for column in self._columns:
            if column.name not in cells:
                cells[column.name] = self._column(column, rows, 0, counts).to_pylist()
        return FewRows(cells, self._kinds, len(rows)), sum(counts, InvalidCellCounts())

    def _column(
        self, column: Column, rows: Sequence[Row], first: int, counts: list[InvalidCellCounts]
    ) -> pa.Array:
        cells = [row[column.name] for row in rows]
        try:
            return self._read(column, cells, counts)
        except InputError as error:
            row, refusal = self._first_refused(column, cells) or (0, error)
            raise RequestError(str(refusal), row=first + row, column=column.name) from None

    def _first_refused(self, column: Column, cells: list[Cell]) -> tuple[int, InputError] | None:
        """By bisection, since the readers take whole arrays."""
        try:
            self._read(column, cells, [])
        except InputError as error:
            if not (half := len(cells) // 2):
                return 0, error
            for start, part in ((0, cells[:half]), (half, cells[half:])):
                if found := self._first_refused(column, part):
                    return start + found[0], found[1]
        return None

    def _has_notation(self, name: str, cells: Iterable[Cell]) -> bool:
        pattern = self._patterns.get(name)
        return bool(pattern and any(type(cell) is str and pattern.search(cell) for cell in cells))

    def _read(self, column: Column, cells: list[Cell], counts: list[InvalidCellCounts]) -> pa.Array:
        parts, order = [], []
        for rows in _grouped(range(len(cells)), map(_type, cells)).values():
            groups, own = [(rows, self._options)], [cells[row] for row in rows]
            if self._has_notation(column.name, own):
                groups = self._by_notation(column, rows, list(map(str, own)))
            for group, options in groups:
                parts.append(self._typed(column, [cells[row] for row in group], options, counts))
                order += group
        return pa.concat_arrays(parts).take(np.argsort(order)) if len(parts) > 1 else parts[0]

    def _by_notation(
        self, column: Column, rows: list[int], strings: list[str]
    ) -> list[tuple[list[int], ReadOptions]]:
        """Group strings by how they read in each notation, with the options for each group."""
        option, values, _ = _NOTATIONS[column.kind]
        fixed = [self._options.model_copy(update={option: value}) for value in values]
        # Neither a zone nor a percent sign bears on the notation, and either could be refused.
        bare = column.model_copy(update={"timezone": "UTC", "sizes": None})
        one, other = (
            read_values(pa.array(strings), bare, Notation(None, options, ()), InvalidCellCounts())
            for options in fixed
        )
        blank = np.isnan(one), np.isnan(other)
        alike = ((one == other) | (blank[0] & blank[1])).tolist()
        forms = zip(*(mask.tolist() for mask in blank), ("," in s for s in strings), strict=True)
        groups = _grouped(rows, (same or form for same, form in zip(alike, forms, strict=True)))
        return [(own, fixed[0] if key is True else self._options) for key, own in groups.items()]

    def _typed(
        self,
        column: Column,
        cells: list[Cell],
        options: ReadOptions,
        counts: list[InvalidCellCounts],
    ) -> pa.Array:
        array = to_array(cells, kinds_of(cells))
        raw = pa.table({column.name: array})
        has_marks = column.name in self._patterns and pa.types.is_string(array.type)
        source = InMemory("the request", raw) if has_marks else None
        notation = Notation(source, options, [column], self._separator)
        typed, found = type_columns(raw, [column], notation)
        if self._strict and (found.unreadable or found.out_of_range):
            fault = f"cannot be read as a {column.kind}" if found.unreadable else "is out of range"
            raise InputError(f"The cell {fault}. Send null for a missing value.")
        if any(vars(found).values()):
            counts.append(found)
        return typed.column(0).chunk(0)


def _type(cell: Cell) -> object:
    """Among other numbers, an integer that no float holds would turn them all into text."""
    return (int, abs(cell) < 2**63) if type(cell) is int and abs(cell) > 2**53 else type(cell)


def _grouped(rows: Iterable[int], keys: Iterable[object]) -> dict[object, list[int]]:
    groups = defaultdict(list)
    for row, key in zip(rows, keys, strict=True):
        groups[key].append(row)
    return groups
