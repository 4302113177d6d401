"""Write predictions as they come, as CSV or Parquet."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv, fs, parquet

from danetune.errors import InputError
from danetune.storage import Folder

Writer = Callable[[Any, pa.Schema], Any]

_WRITERS: dict[str, Writer] = {
    ".parquet": parquet.ParquetWriter,
    ".pq": parquet.ParquetWriter,
    ".tsv": partial(csv.CSVWriter, write_options=csv.WriteOptions(delimiter="\t")),
}
# Arrow compresses a stream according to its file suffix.
_COMPRESSED = (".gz", ".bz2")
# Refused, because CSV written under one of these suffixes would not open.
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".zip", ".xz")


def write_predictions(tables: Iterator[pa.Table], out: str | None, *, source: str) -> None:
    """CSV goes to standard output without `out`. A file is replaced only once it is whole.

    `source` is where the rows come from, which `out` must leave as it is.
    """
    if out is None or out == "-":
        _write(csv.CSVWriter, sys.stdout.buffer, tables)
        return
    system, path = _resolve(out)
    writer, temporary = _writer(Path(out)), path.with_name(f".draft.{path.name}")
    try:
        _check_destination(out, source)
        if isinstance(system, fs.LocalFileSystem):
            path.parent.mkdir(parents=True, exist_ok=True)
        with system.open_output_stream(temporary.as_posix()) as stream:
            _write(writer, stream, tables)
        system.move(temporary.as_posix(), path.as_posix())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            system.delete_file(temporary.as_posix())


def _resolve(location: str) -> tuple[fs.FileSystem, Path]:
    """Links are followed, so that two names for one file compare equal."""
    folder = Folder.at(location)
    return folder.system, Path(folder.path).resolve() if folder.local else Path(folder.path)


def is_inside(file: str, source: str) -> bool:
    """Whether a file is the table, or would be read as a part of its folder or glob."""
    (system, path), (source_system, source_path) = _resolve(file), _resolve(source)
    inside = path.is_relative_to(source_path) or path.match(str(source_path))
    return inside and system.type_name == source_system.type_name


def _check_destination(out: str, source: str) -> None:
    system, path = _resolve(out)
    if system.get_file_info(path.as_posix()).type not in (fs.FileType.File, fs.FileType.NotFound):
        raise InputError(f"--out {out} is a folder or a device. Name a file.")
    if is_inside(out, source):
        raise InputError(f"--out {out} would change the table being scored. Name another file.")


def _writer(path: Path) -> Writer:
    suffix = (path.with_suffix("") if path.suffix in _COMPRESSED else path).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"Predictions cannot be written as {suffix}. Use .csv or .parquet.")
    return _WRITERS.get(suffix, csv.CSVWriter)


def _write(writer: Writer, stream: Any, tables: Iterator[pa.Table]) -> None:
    # Bad input shows in the first table, before a header has been written.
    first = next(tables)
    try:
        with writer(stream, first.schema) as opened:
            for table in chain([first], tables):
                opened.write_table(table)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Cannot write the predictions: {error}. Try a .parquet --out.") from error
