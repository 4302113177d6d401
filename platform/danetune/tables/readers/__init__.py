"""Readers: any table becomes named Arrow columns. What a column means is decided elsewhere."""

import os
from collections.abc import Sequence

import pyarrow as pa

from danetune.settings import ReadOptions
from danetune.tables.readers.formats import open_location
from danetune.tables.readers.objects import open_bundled, open_object
from danetune.tables.readers.row_rules import RowRules
from danetune.tables.readers.source import InMemory, Part, Source, translating_read_errors

__all__ = ["Part", "Source", "open_table"]


def open_table(
    table: object,
    options: ReadOptions,
    *,
    expected: Sequence[str] = (),
    keep_blank: bool = False,
    legacy: bool = False,
) -> Source:
    """Open a path, a URI, `sklearn:NAME`, or a table in memory.

    `expected` are column names that should be there. They help to detect the separator, the sheet
    and the header, and give a LIBSVM file its width. The caller reports any that are missing.
    `keep_blank` and `legacy` are as in `RowRules`.
    """
    if isinstance(table, Source):
        return table
    if isinstance(table, pa.Table | pa.RecordBatch):
        return InMemory("the Arrow table", pa.table(table))
    if isinstance(table, str | os.PathLike):
        location = os.fsdecode(table)
        if location.startswith("sklearn:"):
            return open_bundled(location.removeprefix("sklearn:"))
        with translating_read_errors(location):
            return open_location(location, options, expected, RowRules(keep_blank, legacy))
    return open_object(table)
