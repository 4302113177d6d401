"""The raw rows of one file, in memory or left in a large Parquet input, and a sample of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.tables.cells.text import Mask, plain, readable
from danetune.tables.readers.source import Part, Source

SHARD_BYTES = 64 * 2**20
LAZY_BYTES = 256 * 2**20
SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 2_000_000
# The most bytes that are decoded to sample a table that stays on disk.
_SAMPLE_BYTES = 2**30
_Column = TypeVar("_Column")


@dataclass(frozen=True)
class InMemoryPart:
    table: pa.Table

    @property
    def rows(self) -> int:
        return int(self.table.num_rows)

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self.table.select(columns)


class Rows:
    """Some columns of a source, as consecutive parts.

    `kept` marks the rows that inference may see, if not all. The others keep their row numbers.
    """

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self.source, self.names = source, list(dict.fromkeys(names))
        row_bytes = 8 * len(self.names)
        self.shard_rows = max(1, SHARD_BYTES // (row_bytes + 32))
        self.parts = [part for part in source.parts() or () if part.rows]
        self.lazy = row_bytes * sum(part.rows for part in self.parts) > LAZY_BYTES
        if not self.lazy:
            table, step = source.read(self.names), self.shard_rows
            self.parts = [
                InMemoryPart(table.slice(n, step)) for n in range(0, table.num_rows, step)
            ]
        self.count = sum(part.rows for part in self.parts)
        if not self.count:
            raise InputError(f"{source.name} has no rows.")
        self.kept: Mask | None = None
        self.kept_count = self.count

    def keep(self, rows: Mask) -> None:
        """Call this before the sample is drawn."""
        self.kept, self.kept_count = rows, int(rows.sum())

    def cells(self, name: str) -> Iterator[pa.Array]:
        """One whole column, a part at a time."""
        return (readable(part.read([name])[name], name) for part in self.parts)

    def kept_cells(self, name: str) -> Iterator[pa.Array]:
        """As `cells`, for the kept rows."""
        if self.kept is None:
            return self.cells(name)
        return map(pc.filter, self.cells(name), self._by_part(self.kept))

    def _by_part(self, rows: Mask) -> list[Mask]:
        return np.split(rows, np.cumsum([part.rows for part in self.parts])[:-1])

    @cached_property
    def sampled(self) -> np.ndarray:
        """The indices of the sampled rows. Random, because a fixed stride would miss repeats."""
        if self.kept is None:
            return self._draw(np.array([part.rows for part in self.parts]))
        sizes = np.array([piece.sum() for piece in self._by_part(self.kept)])
        return np.asarray(np.flatnonzero(self.kept)[self._draw(sizes[sizes > 0])])

    def _draw(self, sizes: np.ndarray) -> np.ndarray:
        """A sample of the positions in consecutive parts of these sizes."""
        part_count = len(sizes)
        if self.lazy:
            part_bytes = 8 * len(self.names) * max(part.rows for part in self.parts)
            part_count = min(part_count, max(3, _SAMPLE_BYTES // part_bytes))
        chosen = np.linspace(0, len(sizes) - 1, part_count).round().astype(int)
        ends = sizes[chosen].cumsum()
        size = min(sample_size(len(self.names)), ends[-1])
        # The schema must not depend on the run's seed.
        rng = np.random.default_rng(0)
        indices = np.sort(rng.choice(ends[-1], size, replace=False))
        skipped = sizes.cumsum()[chosen] - ends
        return np.asarray(indices + skipped[np.searchsorted(ends, indices, side="right")])

    @cached_property
    def sample(self) -> pa.Table:
        return self.take(self.names, self.sampled)

    def take(self, names: Sequence[str], rows: np.ndarray) -> pa.Table:
        """`rows` is ascending, and not empty."""
        tables, start = [], 0
        for part in self.parts:
            low, high = np.searchsorted(rows, [start, start + part.rows])
            if high > low:
                tables.append(take(part, names, rows[low:high] - start))
            start += part.rows
        return pa.concat_tables(tables).combine_chunks()

    def in_sampled_parts(self) -> Mask:
        """The rows of the parts that the sample reads, which are of a bounded size."""
        sizes = [part.rows for part in self.parts]
        sampled_parts = np.cumsum(sizes).searchsorted(self.sampled, side="right")
        return np.isin(np.arange(len(sizes)), sampled_parts).repeat(sizes)

    def informative_cells(self, name: str) -> pa.Array:
        """The column's sample and, if that is constant, some cells of other rows that differ."""
        cells = readable(self.sample[name], name)
        if len(cells) < self.kept_count and len(seen := pc.unique(cells)) == 1:
            for part_cells in self.kept_cells(name):
                if len(others := part_cells.filter(pc.invert(pc.is_in(part_cells, seen)))):
                    return pa.concat_arrays([cells, others[:SAMPLE_ROWS]])
        return cells


def sample_size(columns: int) -> int:
    """How many rows to sample from a table of this width."""
    return int(np.clip(_SAMPLE_CELLS // columns, SAMPLE_ROWS // 10, SAMPLE_ROWS))


def blocks(part: Part, columns: Sequence[_Column]) -> Iterator[Sequence[_Column]]:
    """The columns in blocks that fit in memory, however many rows the part has."""
    width = max(1, SHARD_BYTES // (8 * part.rows))
    return (columns[first : first + width] for first in range(0, len(columns), width))


def take(part: Part, names: Sequence[str], rows: np.ndarray) -> pa.Table:
    """The given rows of a part. `rows` is ascending."""
    columns, first, span = {}, int(rows[0]), int(rows[-1] + 1 - rows[0])
    offsets = pa.array(rows - first)
    for block in blocks(part, names):
        table = part.read(block)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if len(rows) == part.rows:
                columns[name] = plain(column)
            else:
                # Taking also copies, so that a slice does not keep the rest of its part alive.
                columns[name] = plain(column.slice(first, span)).take(offsets)
    return pa.table(columns)
