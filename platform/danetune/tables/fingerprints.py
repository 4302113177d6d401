"""Hashes that tell whether a table has changed."""

import hashlib
from collections.abc import Iterable

import pyarrow as pa

from danetune.tables.readers.files import File
from danetune.tables.text_columns import as_levels


def digest(typed: pa.Table) -> bytes:
    """A hash of a typed table's values."""
    hasher = hashlib.sha256()
    for column in typed.columns:
        for values in as_levels(column).chunks:
            if pa.types.is_dictionary(values.type):
                hasher.update(repr(values.dictionary.to_pylist()).encode())
                hasher.update(values.indices.to_numpy())
            else:
                hasher.update(values.to_numpy())
    return hasher.digest()


def digest_footers(files: Iterable[File]) -> bytes:
    """A hash of Parquet footers, which hold the size and the range of each column's chunks."""
    hasher = hashlib.sha256()
    for file in files:
        with file.open() as stream:
            length = int.from_bytes(stream.read_at(4, file.size - 8), "little")
            hasher.update(stream.read_at(length, file.size - 8 - length))
    return hasher.digest()
