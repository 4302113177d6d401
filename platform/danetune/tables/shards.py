"""Typed shards: built at once from rows in memory, or on demand from a large Parquet input."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa

from danetune.settings import ReadOptions
from danetune.tables.dataset import FOLD, GROUP, ROW, Shard
from danetune.tables.fingerprints import digest
from danetune.tables.notation import Notation
from danetune.tables.readers.source import Part
from danetune.tables.roles import Roles
from danetune.tables.rows import InMemoryPart, Rows, take
from danetune.tables.schema import Column
from danetune.tables.splits import UNUSED
from danetune.tables.typed import InvalidCellCounts, type_columns

# A Parquet row group is often several shards long. This bounds the memory of reading them at once.
_READ_TOGETHER = 4


@dataclass(frozen=True)
class ReadyShard:
    table: pa.Table

    def __call__(self) -> pa.Table:
        return self.table


@dataclass(frozen=True)
class LazyShard:
    """The rows of a part from `offset` on, as many as `roles` has. `first` is ROW at `offset`."""

    part: Part
    offset: int
    first: int
    roles: Roles
    columns: tuple[Column, ...]

    def __call__(self) -> pa.Table:
        return self.load(Notation(None, ReadOptions(), self.columns))[0]

    def load(self, notation: Notation) -> tuple[pa.Table, InvalidCellCounts]:
        used = np.flatnonzero(self.roles[FOLD] != UNUSED)
        raw = take(self.part, [column.name for column in self.columns], self.offset + used)
        typed, counts = type_columns(raw, self.columns, notation)
        return join_columns(typed, role_table(self.roles, used, self.first)), counts


def neighbouring_shards(shards: Sequence[Shard]) -> Iterator[list[LazyShard]]:
    """Lazy shards in runs that `read_together` can load from one decoding of their part."""
    lazy = [shard for shard in shards if isinstance(shard, LazyShard)]
    for _, group in groupby(lazy, lambda shard: id(shard.part)):
        same_part = list(group)
        for start in range(0, len(same_part), _READ_TOGETHER):
            yield same_part[start : start + _READ_TOGETHER]


def read_together(shards: Sequence[LazyShard]) -> Iterator[pa.Table]:
    first, last = shards[0], shards[-1]
    if first is last:
        yield first()
        return
    rows = np.arange(first.offset, last.offset + len(last.roles[FOLD]))
    part = InMemoryPart(take(first.part, [column.name for column in first.columns], rows))
    for shard in shards:
        yield replace(shard, part=part, offset=shard.offset - first.offset)()


def join_columns(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table(left.columns + right.columns, left.column_names + right.column_names)


def role_table(roles: Roles, rows: np.ndarray, first: int = 0) -> pa.Table:
    columns = {ROW: first + rows} | {name: values[rows] for name, values in roles.items()}
    if GROUP in columns:
        columns[GROUP] = columns[GROUP].astype(np.int64)
    return pa.table(columns)


def cut_shards(rows: Rows, roles: Roles, columns: tuple[Column, ...]) -> Iterator[LazyShard]:
    start = 0
    for part in rows.parts:
        pieces = -(-part.rows // rows.shard_rows)
        edges = np.linspace(0, part.rows, pieces + 1).astype(int).tolist()
        for low, high in pairwise(edges):
            shard_roles = {
                name: values[start + low : start + high] for name, values in roles.items()
            }
            if (shard_roles[FOLD] != UNUSED).any():
                yield LazyShard(part, low, start + low, shard_roles, columns)
        start += part.rows


def load_shards(
    pending: list[LazyShard], notation: Notation
) -> tuple[list[Shard], InvalidCellCounts, bytes]:
    """Type the shards on all cores. Empties `pending`, so that raw rows are freed as it goes."""
    queue = dict(enumerate(pending))
    pending.clear()

    def load(position: int) -> tuple[Shard, InvalidCellCounts, bytes]:
        table, counts = queue.pop(position).load(notation)
        return ReadyShard(table), counts, digest(table)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        shards, counts, digests = zip(*pool.map(load, list(queue)), strict=True)
    return list(shards), sum(counts, InvalidCellCounts()), b"".join(digests)
