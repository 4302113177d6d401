"""Find the rows whose typed features and label are equal, by 64-bit hashes."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from danetune.settings import ReadOptions
from danetune.tables.cells.text import Floats, Mask
from danetune.tables.dataset import LABEL
from danetune.tables.input_file import InputFile
from danetune.tables.notation import Notation
from danetune.tables.rows import blocks, take
from danetune.tables.schema import Schema
from danetune.tables.text_columns import as_levels
from danetune.tables.typed import type_columns

_FIRST_COLUMNS, _RANKED_COLUMNS = 4, 1000
_SORTED_AT_ONCE = 2**21
_MAX_THREADS = 4


def cell_keys(column: pa.ChunkedArray | Floats) -> np.ndarray:
    """A uint64 for each typed cell. Within one process, equal cells have equal keys."""
    if isinstance(column, pa.ChunkedArray) and not pa.types.is_floating(column.type):
        cells = as_levels(column).combine_chunks()
        levels = np.fromiter(map(hash, cells.dictionary.to_pylist()), np.int64)
        return np.asarray(levels.view(np.uint64)[cells.indices.to_numpy()])
    # Adding zero turns -0.0 into 0.0.
    numbers = np.asarray(column, np.float64) + 0.0
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint64)


def add_keys(hashes: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Mix each column's keys into the rows' hashes, in place."""
    for keys in columns:
        hashes ^= keys
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            hashes *= np.uint64(factor)
            hashes ^= hashes >> np.uint64(32)
    return hashes


def label_hashes(labels: Floats) -> np.ndarray:
    """The hashes that the rows start with."""
    return add_keys(np.zeros(len(labels), np.uint64), [cell_keys(labels)])


def row_hashes(features: pa.Table, labels: Floats) -> np.ndarray:
    return add_keys(label_hashes(labels), map(cell_keys, features.columns))


def first_equal(hashes: np.ndarray, pool: Mask) -> tuple[np.ndarray, Mask]:
    """For each row, the first row of the pool with its hash. Also which rows share a hash.

    Rows are sorted in buckets, by a byte of their hash, to bound the memory that sorting takes.
    """
    first = np.arange(len(hashes), dtype=np.int32 if len(hashes) < 2**31 else np.int64)
    repeated = np.zeros(len(hashes), bool)
    count = min(1 + int(pool.sum()) // _SORTED_AT_ONCE, 255)
    buckets = hashes.view(np.uint8)[::8] % np.uint8(count)
    for bucket in range(count):
        rows = np.flatnonzero(pool & (buckets == bucket))
        ordered = np.sort(own := hashes[rows])
        differs = ordered[1:] != ordered[:-1]
        if differs.all():
            continue
        rows, starts = rows[own.argsort()], np.flatnonzero(np.append(True, differs))
        sizes = np.diff(starts, append=len(rows))
        first[rows] = np.minimum.reduceat(rows, starts).repeat(sizes)
        repeated[rows] = (sizes > 1).repeat(sizes)
    return first, repeated


def find_equal_rows(files: Sequence[InputFile], schema: Schema) -> np.ndarray | None:
    """For each row of the files, end to end, the first labelled row that equals it.

    None if no row repeats. The most varied columns are hashed first, and further ones are read
    only for the rows that still have a match. Most tables need only the first few.
    """
    pool = np.concatenate([~np.isnan(file.roles[LABEL]) for file in files])
    hashes = np.concatenate([label_hashes(file.roles[LABEL]) for file in files])
    edges = np.cumsum([file.rows.count for file in files])[:-1]
    probe = files[0].sample[:1000]
    names = schema.names()
    names[:_RANKED_COLUMNS] = sorted(
        names[:_RANKED_COLUMNS], key=lambda name: -len(probe[name].unique())
    )
    start, width = 0, _FIRST_COLUMNS
    while True:
        views = zip(files, np.split(hashes, edges), np.split(pool, edges), strict=True)
        for file, file_hashes, file_pool in views:
            _add_columns(file, schema, names[start : start + width], file_hashes, file_pool)
        first, pool = first_equal(hashes, pool)
        if not pool.any():
            return None
        start, width = start + width, 4 * width
        if start >= len(names):
            return first


def _add_columns(
    file: InputFile, schema: Schema, names: list[str], hashes: np.ndarray, pool: Mask
) -> None:
    notation, parts = file.notation, file.rows.parts
    if file.rows.lazy:  # read the cells as the workers will
        schema, notation = notation.resolved_schema(schema), Notation(None, ReadOptions(), ())
    by_name = {column.name: column for column in schema.columns}
    offsets = np.cumsum([0, *(part.rows for part in parts)])

    def add(index: int) -> None:
        part, span = parts[index], slice(offsets[index], offsets[index + 1])
        if not len(rows := np.flatnonzero(pool[span])):
            return
        own = hashes[span][rows]
        for block in blocks(part, names):
            typed, _ = type_columns(
                take(part, block, rows), map(by_name.__getitem__, block), notation
            )
            add_keys(own, map(cell_keys, typed.columns))
        hashes[span][rows] = own

    with ThreadPoolExecutor(min(pa.cpu_count(), _MAX_THREADS)) as threads:
        list(threads.map(add, range(len(parts))))
