"""JSON Lines: one object a line.

Python's parser is used, because Arrow's refuses a column of mixed types and rewrites dates and long
ids. Opening reads the whole file once, since any line may add a key or a type of value.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from danetune.errors import InputError
from danetune.tables.readers.cells import kinds_of, to_array
from danetune.tables.readers.files import File
from danetune.tables.readers.limits import check_width
from danetune.tables.readers.source import (
    BATCH_BYTES,
    Source,
    column_names,
    translating_read_errors,
)
from danetune.tables.readers.text import blocks, shown


class JsonLines(Source):
    declared = False

    def __init__(self, file: File, encoding: str) -> None:
        self._file = file
        self._encoding = encoding
        self._kinds: dict[str, set[type]] = {}
        for records in self._records():
            by_key: dict[str, list[Any]] = {}
            for record in records:
                for key, value in record.items():
                    by_key.setdefault(key, []).append(value)
            for key, values in by_key.items():
                self._kinds.setdefault(key, set()).update(kinds_of(values))
            check_width(file.name, len(self._kinds))
        super().__init__(file.name, list(self._kinds))

    def mixed_values(self) -> Iterator[tuple[str, Collection[object]]]:
        keys = {
            name: key
            for name, (key, kinds) in zip(self.columns, self._kinds.items(), strict=True)
            if float in kinds and not kinds <= {int, float}
        }
        with translating_read_errors(self.name):
            for records in self._records() if keys else ():
                for name, key in keys.items():
                    yield name, [record.get(key) for record in records]

    def _pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        keys = dict(zip(self.columns, self._kinds, strict=True))
        step = max(1, BATCH_BYTES // (8 * len(columns) + 1))  # sparse records make wide batches
        for records in self._records():
            for start in range(0, len(records), step):
                rows = records[start : start + step]
                arrays = {
                    name: to_array([row.get(keys[name]) for row in rows], self._kinds[keys[name]])
                    for name in columns
                }
                yield pa.table(arrays or {"": pa.nulls(len(rows))}).select(columns)

    def _records(self) -> Iterator[list[dict[str, Any]]]:
        decode = json.JSONDecoder(object_pairs_hook=self._object).decode
        for first, block in blocks(self._file, self._encoding):
            records = []
            for line, text in enumerate(block.split("\n"), first):
                if not text.strip():
                    continue
                try:
                    record = decode(text)
                except InputError:
                    raise
                except (ValueError, RecursionError) as error:
                    raise self._invalid_line(line, text) from error
                if not isinstance(record, dict):
                    raise self._invalid_line(line, text)
                records.append(record)
            yield records

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            column_names(self._file.name, [key for key, _ in pairs])
        return record

    def _invalid_line(self, line: int, text: str) -> InputError:
        return InputError(
            f"Line {line} of {self._file.name} ({shown(text)}) is not a JSON object. "
            "JSON Lines has one whole object on each line."
        )
