"""Resolve a file's decimal mark and date order, for ambiguous cells: 1,234 and 01/02/2024."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.cells.text import is_text
from danetune.tables.evidence import Evidence, Scan, mixed_columns, shared_scan
from danetune.tables.readers import Source
from danetune.tables.schema import Column, Kind, Mark, Schema


class Notation:
    """Resolves the notation of `columns` in one file, and records the results for the schema.

    `separator` is that of the training file. With no source, the notation stored in each column
    applies. `guessed` names the columns in which a comma was taken for thousands with no evidence.
    """

    def __init__(
        self,
        source: Source | None,
        options: ReadOptions,
        columns: Sequence[Column],
        separator: str | None = None,
    ) -> None:
        self._source, self._options, self._separator = source, options, separator
        self._names = {
            kind: dict.fromkeys(c.name for c in columns if c.kind == kind)
            for kind in ("number", "date")
        }
        self._scanned: dict[Kind, Scan] = {}
        self._resolved: dict[str, dict[str, object]] = {}
        self.guessed: set[str] = set()
        self.timezone = options.timezone

    def decimal(self, column: Column) -> Mark:
        mark = self._options.decimal or self._find_decimal(column)
        self._resolved[column.name] = {"decimal": mark}
        return mark

    def disambiguated(self, cells: pa.Array, column: Column) -> pa.Array:
        """A float that a mixed column gives as 1.234 becomes 1.2340, which has no thousands."""
        if self._source is None or not is_text(cells):
            return cells
        if not (stored := mixed_columns(self._source).get(column.name, Evidence()).stored):
            return cells
        padded = pc.replace_substring_regex(cells, r"\.\d{3}", r"\00")
        return pc.if_else(pc.is_in(cells, pa.array(list(stored))), padded, cells)

    def day_first(self, column: Column) -> bool:
        option = self._options.day_first
        first = self._find_order(column) if option is None else option
        self._resolved[column.name] = {"day_first": first}
        return bool(first)

    def resolved(self, column: Column) -> Column:
        """The column, with the decimal mark or date order that was used to read it."""
        found = self._resolved.get(column.name)
        return column.model_copy(update=found) if found else column

    def resolved_schema(self, schema: Schema) -> Schema:
        return schema.model_copy(update={"columns": tuple(map(self.resolved, schema.columns))})

    def _find_decimal(self, column: Column) -> Mark:
        # The decimal mark is part of a file's dialect, so this file overrides the training table.
        in_column, in_file = self._evidence(column)
        mark: Mark | None = in_column.consensus if in_column.votes else in_file.consensus
        if mark or not in_column.ambiguous or self._source is None:
            return mark or column.decimal or "."
        separator = self._source.separator
        if not in_column.votes:
            if column.decimal and separator == self._separator:
                return column.decimal
            has_point, is_stored = "." in in_column.ambiguous, self._source.declared
            # Beside the training file's 1.234,5 it would be 1234, and beside 1.5 it would not.
            was_thousands = is_stored and column.syntax > 1 and column.decimal == ","
            if separator == "," or (separator is None and has_point and not was_thousands):
                return "."
            if separator == ";" and "," in in_column.ambiguous:
                return ","
            # Such text is what a reader of comma-separated files could not parse.
            unparsed = column.syntax > 1 and bool(is_stored or column.unit)
            unparsed |= column.name in mixed_columns(self._source)
            if unparsed and not (separator or has_point):
                if column.decimal != ",":
                    self.guessed.add(column.name)
                return column.decimal or "."
        raise InputError(
            f"{self._source.name} has {in_column.ambiguous!r} in column {column.name!r}, and "
            "does not show whether that mark is for decimals or thousands. "
            "Give the decimal mark with --decimal . or --decimal ,"
        )

    def _find_order(self, column: Column) -> bool | None:
        """None if it makes no difference, as in a column of New Year's Days."""
        if self._source is None:
            return column.day_first
        in_column, in_file = self._evidence(column)
        where = f"column {column.name!r} of {self._source.name}"
        if column.day_first is not None:
            if in_column.consensus in (None, column.day_first):
                return column.day_first
            raise InputError(
                f"The dates in {where} have day and month the other way round from the training "
                "table. If that is meant, give "
                f"--{'day' if in_column.consensus else 'month'}-first."
            )
        first: bool | None = in_column.consensus if in_column.votes else in_file.consensus
        if first is None and in_column.ambiguous:
            raise InputError(
                f"Day and month cannot be told apart in {where}, as in {in_column.ambiguous!r}. "
                "Give --day-first or --month-first."
            )
        if first is None and in_column.votes:
            raise InputError(
                f"Some dates in {where} put the day first and others the month. "
                "Give --day-first or --month-first."
            )
        return first

    def _evidence(self, column: Column) -> tuple[Evidence, Evidence]:
        """The evidence from this column, and from all columns of its kind in the file."""
        if self._source is None:
            return Evidence(), Evidence()
        same_kind = self._names[column.kind]
        if column.name not in same_kind:
            by_name, in_file = shared_scan(self._source, [*same_kind, column.name], column.kind)
        else:
            if column.kind not in self._scanned:
                self._scanned[column.kind] = shared_scan(self._source, [*same_kind], column.kind)
            by_name, in_file = self._scanned[column.kind]
        return by_name[column.name], in_file
