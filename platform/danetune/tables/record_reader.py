"""The short path from a few dicts to typed cells. It leaves out the columns it is unsure of."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.readers.source import InMemory, Source
from danetune.tables.record_cells import CellReader, UnsureError, cell_reader
from danetune.tables.schema import Schema

Records = Sequence[Mapping[Any, Any]]

# So many orders of keys are remembered, each with up to so many characters beyond the features'.
_LAYOUTS, _EXTRA_CHARACTERS = 32, 20_000
_MAY_BE_THOUSANDS = re.compile(r"(?<!\d)[1-9]\d{0,2}\.\d{3}(?![.,]?\d)")
_MAY_SHOW_COMMA = re.compile(r",|\..*\.")


class Layout(NamedTuple):
    """`columns` has each needed feature's name, key and reader. `numbers` has all numbers' keys."""

    columns: list[tuple[str, str, CellReader]]
    numbers: list[str]
    notices: Sequence[str]


class RecordReader:
    """`match` gives a table's columns the model's names, as it does for any table."""

    def __init__(
        self, schema: Schema, needed: Sequence[str], match: Callable[[Source], Source]
    ) -> None:
        columns = {column.name: column for column in schema.columns}
        self._features = set(columns)
        self._numbers = {name for name, column in columns.items() if column.kind == "number"}
        self._readers = {name: cell_reader(columns[name]) for name in needed}
        self._match, self._layouts = match, lru_cache(_LAYOUTS)(self._layout)
        self._most_characters = len(" ".join(columns)) + _EXTRA_CHARACTERS

    def layout(self, title: str, records: Records) -> Layout | None:
        """None if the keys would cause an error, or are not all strings."""
        keys = tuple(records[0] if len(records) == 1 else dict.fromkeys(chain(*records)))
        try:
            is_small = len(" ".join(keys)) <= self._most_characters
        except TypeError:
            return None
        return (self._layouts if is_small else self._layout)(title, keys)

    def read(self, records: Records, layout: Layout, options: ReadOptions) -> dict[str, list[Any]]:
        """The typed cells of each needed feature in which it is sure of all of them."""
        cells, (first, *others) = {}, records
        for name, key, read in layout.columns:
            try:
                if others:
                    cells[name] = [read(row.get(key), options) for row in records]
                else:
                    cells[name] = [read(first[key], options)]
            except (UnsureError, ValueError, OverflowError):  # such as for 30 February
                continue
        if not options.decimal and _may_mix_marks(records, layout.numbers):
            return {name: own for name, own in cells.items() if name not in self._numbers}
        return cells

    def without_nested_extras(self, table: dict[Any, Any]) -> dict[Any, Any]:
        """A dict with one cell for each needed feature is one row, whatever else it holds."""
        nested = {key for key, cell in table.items() if is_nested(cell)}
        layout = self.layout("the dict", [table]) if 0 < len(nested) < len(table) else None
        if layout and nested.isdisjoint(key for _, key, _ in layout.columns):
            return table | dict.fromkeys(nested)
        return table

    def _layout(self, title: str, keys: tuple[str, ...]) -> Layout | None:
        """Open a table whose one row has each key's place, and see where the features land."""
        try:
            source = self._match(InMemory(title, pa.table([[n] for n in range(len(keys))], keys)))
        except (InputError, UnicodeError):
            return None
        (places,) = source.read(
            [name for name in source.columns if name in self._features]
        ).to_pylist()
        columns = [(name, keys[places[name]], read) for name, read in self._readers.items()]
        numbers = [keys[place] for name, place in places.items() if name in self._numbers]
        return Layout(columns, numbers, source.notices)


def is_nested(cell: object) -> bool:
    return isinstance(cell, Iterable) and not isinstance(cell, str | bytes)


def _may_mix_marks(records: Records, keys: Sequence[str]) -> bool:
    """Whether a cell such as 1.234 may stand beside one that has a point for thousands."""
    texts = [cell for row in records for cell in map(row.get, keys) if isinstance(cell, str)]
    if not texts:
        return False
    text = unicodedata.normalize("NFKC", "\n".join(texts))
    return bool(_MAY_SHOW_COMMA.search(text) and _MAY_BE_THOUSANDS.search(text))
