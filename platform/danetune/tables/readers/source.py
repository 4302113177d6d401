"""What every reader returns: named columns, and rows that can be streamed or read whole."""

import lzma
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Protocol

import numpy as np
import pyarrow as pa

from danetune.errors import InputError, suggest
from danetune.tables.readers.limits import check_width

BATCH_BYTES = 16 * 2**20
FRACTIONAL = (float, np.floating, Decimal)

_LIBRARY_ERRORS = (
    pa.ArrowException,
    OSError,
    EOFError,
    UnicodeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


class Part(Protocol):
    """A run of rows that can be pickled, and read in another process without the rest."""

    @property
    def rows(self) -> int: ...

    def read(self, columns: Sequence[str] | None = None) -> pa.Table: ...

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]: ...


class Source(ABC):
    """An opened table. If `declared`, the format stores types, so strings are always text.

    `notices` is complete once the rows have been read: only then is a CSV's last row known.
    `unnamed` are the columns that the header leaves blank before its first name, as pandas and R
    do for a frame's index. `first_row` is where an excerpt starts in its table.
    """

    declared = True
    first_row = 0
    separator: str | None = None
    unnamed: tuple[str, ...] = ()

    def __init__(self, name: str, names: Sequence[str], notices: Sequence[str] = ()) -> None:
        self.name = name
        self.columns = column_names(name, names)
        self.unnamed = self.columns[: next((n for n, name in enumerate(names) if name.strip()), 0)]
        self.notices = tuple(notices)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The rows in order, 16 to 32 MB at a time. A table with no rows gives one empty batch."""
        pending: list[pa.Table] = []
        size = 0
        for piece in self._checked(columns):
            piece_bytes = piece.nbytes
            step = max(1, piece.num_rows * BATCH_BYTES // max(piece_bytes, BATCH_BYTES))
            for start in range(0, max(piece.num_rows, 1), step):
                if size >= BATCH_BYTES:
                    yield _joined(pending)
                    pending, size = [], 0
                rows = min(step, piece.num_rows - start)
                pending.append(piece.slice(start, rows))
                size += piece_bytes * rows // max(piece.num_rows, 1)
        yield _joined(pending)

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return _joined(list(self._checked(columns)))

    def parts(self) -> Sequence[Part] | None:
        """The table as parts that can be read independently, if its format allows that."""
        return None

    def mixed_values(self) -> Iterator[tuple[str, Collection[object]]]:
        """The stored values of each column that is given as text though it has `FRACTIONAL` ones.

        A column may come in several pieces.
        """
        return iter(())

    @abstractmethod
    def _pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        """One or more tables of just these columns, all with the same schema."""

    def _checked(self, columns: Sequence[str] | None) -> Iterator[pa.Table]:
        chosen = list(dict.fromkeys(self.columns if columns is None else columns))
        known = set(self.columns)
        for column in chosen:
            if column not in known:
                hint = suggest(column, self.columns)
                raise InputError(f"{self.name} has no column {column!r}. {hint}")
        with translating_read_errors(self.name):
            yield from map(_without_views, self._pieces(chosen))


class InMemory(Source):
    """`values` has the Python values that each column was made from, or is empty for it."""

    def __init__(
        self,
        name: str,
        table: pa.Table,
        notices: Sequence[str] = (),
        *,
        declared: bool = True,
        values: Sequence[Collection[object]] = (),
    ) -> None:
        super().__init__(name, table.column_names, notices)
        self.declared = declared
        self._table = table.rename_columns(self.columns).replace_schema_metadata()
        self._values = {
            name: cells
            for name, kind, cells in zip(self.columns, table.schema.types, values, strict=False)
            if pa.types.is_string(kind)
        }

    def mixed_values(self) -> Iterator[tuple[str, Collection[object]]]:
        for name, cells in self._values.items():
            if any(isinstance(cell, FRACTIONAL) and cell == cell for cell in cells):
                yield name, cells

    def _pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        yield self._table.select(columns)


def column_names(table: str, written: Sequence[str]) -> tuple[str, ...]:
    """Trim the names, and number the blank ones."""
    if not written:
        raise InputError(f"{table} has no columns.")
    check_width(table, len(written))
    names = tuple(name.strip() or f"column_{n}" for n, name in enumerate(written, 1))
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{table} has more than one column named {' and '.join(map(repr, duplicates[:5]))}. "
            "Give each column its own name."
        )
    return names


@contextmanager
def translating_read_errors(
    name: str, *errors: type[BaseException], advice: str = ""
) -> Iterator[None]:
    """Turn what the libraries raise for a damaged or unreachable file into one message."""
    caught: tuple[type[BaseException], ...] = (*_LIBRARY_ERRORS, *errors)
    try:
        yield
    except MemoryError:  # Arrow's is an ArrowException too, but is no fault of the file
        raise
    except caught as error:
        reason = " ".join(str(error).split())[:300].rstrip(".") or "it is incomplete"
        raise InputError(f"Cannot read {name}: {reason}. {advice}".rstrip()) from error


def _without_views(table: pa.Table) -> pa.Table:
    """polars keeps text as string views, which Arrow can neither filter nor decode."""
    for n, kind in enumerate(table.schema.types):
        if pa.types.is_string_view(kind):
            plain = pa.large_string()
        elif pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
            plain = pa.dictionary(kind.index_type, pa.large_string())
        else:
            continue
        table = table.set_column(n, table.field(n).name, table[n].cast(plain))
    return table


def _joined(tables: list[pa.Table]) -> pa.Table:
    # Unlike concat_tables, this keeps the number of rows when no column was asked for.
    batches = [batch for table in tables for batch in table.to_batches()]
    return pa.Table.from_batches(batches, tables[0].schema)
