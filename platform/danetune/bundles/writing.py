"""Write predictions as they come, as CSV or Parquet."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv, parquet

from danetune.errors import InputError
from danetune.storage import Folder


def write_predictions(tables: Iterator[pa.Table], out: str | None) -> None:
    """CSV goes to standard output without `out`. A file is replaced only once it is whole."""
    first = next(tables)
    if out is None:
        _write(csv.CSVWriter(sys.stdout.buffer, first.schema), first, tables)
        return
    file = Folder.at(out)
    writer = parquet.ParquetWriter if file.path.endswith((".parquet", ".pq")) else csv.CSVWriter
    draft = str(Path(file.path).with_name(f".draft.{Path(file.path).name}"))
    try:
        if file.local:
            Path(draft).parent.mkdir(parents=True, exist_ok=True)
        with file.system.open_output_stream(draft) as stream:
            _write(writer(stream, first.schema), first, tables)
        file.system.move(draft, file.path)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from error
    finally:
        if file.system.get_file_info(draft).is_file:
            file.system.delete_file(draft)


def _write(writer: Any, first: pa.Table, rest: Iterator[pa.Table]) -> None:
    with writer:
        for table in chain([first], rest):
            writer.write_table(table)
