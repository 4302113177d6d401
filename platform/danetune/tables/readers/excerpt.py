"""Some rows of a table, in a process that has none of the others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from danetune.tables.readers.source import InMemory


@dataclass(frozen=True)
class Outline:
    """What an excerpt must know of its whole table, to be read as it would be there.

    `scans` has the table's evidence of its decimal mark and date order, as far as it was needed.
    """

    name: str
    columns: tuple[str, ...]
    scans: Mapping[tuple[str, ...], Any] = field(default_factory=dict)


class UnscannedError(Exception):
    """An excerpt needs a scan that its outline lacks. `args` are the kind and the columns."""


class Excerpt(InMemory):
    """`rows` need have only the columns that will be read."""

    def __init__(self, outline: Outline, rows: pa.Table, first_row: int) -> None:
        super().__init__(outline.name, rows)
        self.columns, self.first_row, self._scans = outline.columns, first_row, outline.scans

    def scan(self, key: tuple[str, ...]) -> Any:
        if key not in self._scans:
            raise UnscannedError(*key)
        return self._scans[key]
