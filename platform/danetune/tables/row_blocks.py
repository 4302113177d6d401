"""Cut a Parquet table into numbered blocks of rows, by its footers alone, and stream them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa

from danetune.errors import InputError
from danetune.tables.readers import Part

# A block has at least half as many, which is enough to tell that a column has gone blank.
MIN_BLOCK_ROWS = 100


@dataclass(frozen=True)
class Block:
    number: int
    first_row: int
    rows: int


@dataclass(frozen=True)
class ReadTask:
    """Consecutive parts that start at `first_row`, and the blocks to take from them.

    Parquet cannot seek inside a row group, so one task decodes all of a group, however long.
    """

    table: str
    parts: tuple[Part, ...]
    columns: tuple[str, ...]
    first_row: int
    blocks: tuple[Block, ...]

    def read(self) -> Iterator[tuple[Block, pa.Table]]:
        """It holds about one block at a time."""
        batches = (batch for part in self.parts for batch in part.batches(self.columns))
        held, start = next(batches), self.first_row
        for block in self.blocks:
            while True:
                skipped = min(block.first_row - start, len(held))
                held, start = held.slice(skipped), start + skipped
                if len(held) >= block.rows:
                    break
                if (batch := next(batches, None)) is None:
                    raise InputError(f"{self.table} lost rows while it was being read.")
                held = pa.concat_tables([held, batch]) if len(held) else batch
            yield block, held.slice(0, block.rows)


def plan_reads(
    table: str, parts: Sequence[Part], columns: Sequence[str], block_rows: int
) -> list[ReadTask]:
    """Every row is in one block of at most `block_rows`. Blocks are numbered in the rows' order."""
    tasks, start, number = [], 0, 0
    for group in _groups(parts):
        rows = sum(part.rows for part in group)
        count = -(-rows // block_rows)
        edges = pairwise(start + rows * n // count for n in range(count + 1))
        blocks = tuple(Block(n, low, high - low) for n, (low, high) in enumerate(edges, number))
        tasks.append(ReadTask(table, tuple(group), tuple(columns), start, blocks))
        start, number = start + rows, number + count
    return tasks


def _groups(parts: Sequence[Part]) -> list[list[Part]]:
    """Each part by itself, except that one too short for a block joins its neighbour."""
    groups: list[list[Part]] = []
    rows = 0
    for part in (part for part in parts if part.rows):
        if not groups or min(rows, part.rows) >= MIN_BLOCK_ROWS:
            groups.append([])
            rows = 0
        groups[-1].append(part)
        rows += part.rows
    return groups
