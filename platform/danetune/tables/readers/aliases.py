"""A table in which some columns also answer to a second name."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from danetune.tables.readers.source import Part, Source


class Aliased(Source):
    """`written` has the source's name for each new one."""

    def __init__(self, source: Source, written: Mapping[str, str], notice: str) -> None:
        self._source, self._written, self._notice = source, dict(written), notice
        self.name, self.columns = source.name, (*source.columns, *written)
        self.declared, self.separator = source.declared, source.separator
        self.notices = (*source.notices, notice)

    def parts(self) -> Sequence[Part] | None:
        parts = self._source.parts()
        return parts and [_AliasedPart(part, self._written, self.columns) for part in parts]

    def mixed_values(self) -> Iterator[tuple[str, Collection[object]]]:
        for written, cells in self._source.mixed_values():
            aliases = (name for name, own in self._written.items() if own == written)
            yield from ((name, cells) for name in (written, *aliases))

    def _pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        written = [self._written.get(name, name) for name in columns]
        for batch in self._source.batches(written):
            yield _renamed(batch, written, columns)
        self.notices = (*self._source.notices, self._notice)


def respelled(source: Source) -> set[str]:
    """The names, as the table has them, of the columns that answer to a second."""
    return set(source._written.values()) if isinstance(source, Aliased) else set()


@dataclass(frozen=True)
class _AliasedPart:
    part: Part
    written: dict[str, str]
    columns: tuple[str, ...]

    @property
    def rows(self) -> int:
        return self.part.rows

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        names = self.columns if columns is None else columns
        written = [self.written.get(name, name) for name in names]
        return _renamed(self.part.read(written), written, names)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        written = [self.written.get(name, name) for name in columns]
        return (_renamed(batch, written, columns) for batch in self.part.batches(written))


def _renamed(table: pa.Table, written: Sequence[str], names: Sequence[str]) -> pa.Table:
    return table.select(written).rename_columns(list(names)) if names else table
