"""Parquet: one file, or many with the same columns and perhaps Hive's key=value folders."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from danetune.errors import InputError
from danetune.tables.readers.files import File
from danetune.tables.readers.source import (
    BATCH_BYTES,
    Part,
    Source,
    column_names,
    translating_read_errors,
)

PART_BYTES = 64 * 2**20
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _Span:
    """Consecutive row groups of one file. `keys` are the values in its folders' names."""

    file: File
    keys: dict[str, pa.Scalar]
    groups: tuple[int, ...]
    rows: int
    size: int

    def pieces(self, schema: pa.Schema) -> Iterator[pa.Table]:
        with translating_read_errors(self.file.name), self.file.open() as stream:
            reader = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            stored = stored_columns(self.file.name, reader.schema_arrow)
            stored_names = [stored[name].name for name in schema.names if name in stored]
            rows = max(1, self.rows * BATCH_BYTES // max(self.size, BATCH_BYTES))
            for batch in reader.iter_batches(rows, self.groups, stored_names):
                batch.validate(full=True)
                arrays = [
                    batch[stored[name].name] if name in stored else pa.repeat(key, batch.num_rows)
                    for name, key in ((name, self.keys.get(name)) for name in schema.names)
                ]
                yield pa.table(arrays, schema=schema) if arrays else pa.table(batch.select([]))


@dataclass(frozen=True)
class _Part:
    spans: tuple[_Span, ...]
    schema: pa.Schema

    @property
    def rows(self) -> int:
        return sum(span.rows for span in self.spans)

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self._source().read(columns)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return self._source().batches(columns)

    def _source(self) -> Source:
        return Parquet(self.spans[0].file.name, self.spans, self.schema)


class Parquet(Source):
    def __init__(self, name: str, spans: Sequence[_Span], schema: pa.Schema) -> None:
        super().__init__(name, schema.names)
        self._spans = spans
        self._schema = schema

    def parts(self) -> Sequence[Part]:
        runs = _runs([span.size for span in self._spans])
        return [_Part(tuple(self._spans[n] for n in run), self._schema) for run in runs]

    def _pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        schema = pa.schema([self._schema.field(name) for name in columns])
        yield pa.Table.from_batches([], schema)
        for span in self._spans:
            yield from span.pieces(schema)


def open_parquet(name: str, files: Sequence[File]) -> Source:
    keys = _partition_keys(files)
    spans: list[_Span] = []
    schemas: list[pa.Schema] = []
    for n, file in enumerate(files):
        with translating_read_errors(f"{file.name} as Parquet"), file.open() as stream:
            reader = pq.ParquetFile(stream)
            stored = stored_columns(file.name, reader.schema_arrow)
            spans += _spans(file, {key: keys[key][n] for key in keys}, reader.metadata)
        types = {column: field.type for column, field in stored.items()}
        schemas.append(pa.schema(types | {key: keys[key].type for key in keys if key not in types}))
        if mismatched := set(schemas[0].names) ^ set(schemas[-1].names):
            raise InputError(
                f"{files[0].name} and {file.name} are not parts of one table: only one of them "
                f"has the column {min(mismatched)!r}."
            )
    with translating_read_errors(name):
        return Parquet(name, spans, pa.unify_schemas(schemas, promote_options="permissive"))


def stored_columns(table: str, schema: pa.Schema) -> dict[str, pa.Field]:
    """Each column's field by its trimmed name, without the index columns that pandas saves."""
    fields = [field for field in schema if not re.fullmatch(r"__index_level_\d+__", field.name)]
    return dict(zip(column_names(table, [field.name for field in fields]), fields, strict=True))


def _spans(file: File, keys: dict[str, pa.Scalar], metadata: pq.FileMetaData) -> list[_Span]:
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    rows = [group.num_rows for group in groups]
    # The stated size is of encoded pages, where a repeated value takes next to no room.
    sizes = [max(g.total_byte_size, 8 * g.num_rows * g.num_columns) for g in groups]
    return [
        _Span(file, keys, tuple(run), sum(rows[n] for n in run), sum(sizes[n] for n in run))
        for run in _runs(sizes)
    ]


def _runs(sizes: Sequence[int]) -> list[list[int]]:
    """Gather consecutive positions until their sizes would pass PART_BYTES."""
    runs: list[list[int]] = []
    total = 0
    for n, size in enumerate(sizes):
        if not runs or total + size > PART_BYTES:
            runs.append([])
            total = 0
        runs[-1].append(n)
        total += size
    return runs


def _partition_keys(files: Sequence[File]) -> dict[str, pa.Array]:
    """Each key's value for each file."""
    per_file = [
        {
            unquote(key).strip(): None if value == _HIVE_NULL else unquote(value)
            for key, sign, value in (folder.partition("=") for folder in file.folders)
            if key and sign
        }
        for file in files
    ]
    keys = dict.fromkeys(key for pairs in per_file for key in pairs)
    return {
        key: _typed(pa.array([pairs.get(key) for pairs in per_file], pa.string())) for key in keys
    }


def _typed(texts: pa.Array) -> pa.Array:
    """A folder's name declares no type, so take one only if it loses nothing: 007 stays text."""
    for kind in (pa.int64(), pa.float64(), pa.bool_(), pa.date32()):
        with suppress(pa.ArrowInvalid):
            if texts.cast(kind).cast(pa.string()).equals(texts):
                return texts.cast(kind)
    return texts
