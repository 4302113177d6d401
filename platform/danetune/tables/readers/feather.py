"""Feather, which is Arrow's own file format."""

from collections.abc import Iterator

import pyarrow as pa

from danetune.tables.readers.files import File
from danetune.tables.readers.parquet import stored_columns
from danetune.tables.readers.source import Source


class Feather(Source):
    def __init__(self, file: File) -> None:
        with file.open() as stream:
            self._stored = stored_columns(file.name, pa.ipc.open_file(stream).schema)
        super().__init__(file.name, list(self._stored))
        self._file = file

    def _pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        schema = pa.schema([self._stored[name].with_name(name) for name in columns])
        yield pa.Table.from_batches([], schema)
        with self._file.open() as stream:
            reader = pa.ipc.open_file(stream)
            for n in range(reader.num_record_batches):
                batch = reader.get_batch(n).select([self._stored[name].name for name in columns])
                batch.validate(full=True)  # Arrow trusts a file's offsets, and would crash later
                yield pa.Table.from_batches([batch.rename_columns(columns) if columns else batch])
