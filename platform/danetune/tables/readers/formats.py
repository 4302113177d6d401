"""Which reader a file needs. Its content decides, since names such as .txt and .xls mislead."""

import re
from collections.abc import Sequence
from contextlib import closing

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.readers.files import MAGIC_BYTES, ZIP, File, find_files
from danetune.tables.readers.limits import MAX_WORKBOOK, check_unpacked
from danetune.tables.readers.row_rules import RowRules
from danetune.tables.readers.source import Source
from danetune.tables.readers.statistical import binary_format, is_arff, open_arff, open_binary
from danetune.tables.readers.text import blocks, undecodable

_PARQUET, _FEATHER, _XLS = b"PAR1", b"ARROW1\0\0", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_JSON = re.compile(r'\s*(\{\s*("|\})|\[\s*\{)')
_JSON_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$")
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table)\b", re.IGNORECASE)
_OTHER_FORMATS = {
    rb"SQLite format 3\0": "an SQLite database",
    rb"(?s).{8}DUCK.{0,4}\0": "a DuckDB database",
    rb"\0\x01\0\0Standard (Jet|ACE)": "an Access database",
    rb"ORC(?s:.*)[\0-\x08]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"\x89HDF": "an HDF5 file",
    rb"FEA1(?s:.*)\0": "a Feather file of version 1",
    rb"\xff{4}": "an Arrow stream",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"(RDX\d\n)?X\n\0": "an R data file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"%PDF-": "a PDF document",
    rb"\x28\xb5\x2f\xfd": "a Zstandard archive",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
}


def open_location(
    location: str, options: ReadOptions, expected: Sequence[str], rules: RowRules
) -> Source:
    name, files = find_files(location)
    file, magic = files[0], files[0].magic()
    if len(files) > 1 and not magic.startswith(_PARQUET):
        raise InputError(_not_parts(location, files))
    if magic.startswith(_PARQUET):
        from danetune.tables.readers.parquet import open_parquet

        return open_parquet(name, files)
    if magic.startswith(_FEATHER):
        from danetune.tables.readers.feather import Feather

        return Feather(file)
    members = file.members() if magic.startswith(ZIP) else []
    if magic.startswith(_XLS) or any(member.filename in _WORKBOOK_PARTS for member in members):
        from danetune.tables.readers.excel import open_workbook

        unpacked = sum(member.file_size for member in members)
        check_unpacked(file.name, file.size, unpacked, MAX_WORKBOOK)
        return open_workbook(file, options, expected, rules)
    with file.unpacked() as stream:
        magic = stream.read(MAGIC_BYTES)
    if magic.startswith((_PARQUET, _FEATHER, _XLS, ZIP)):
        raise InputError(f"Only text tables can be read compressed. Unpack {file.name} first.")
    if known := binary_format(magic):
        return open_binary(file, *known)
    _refuse_other_formats(file.name, magic)
    return _open_text(file, options, expected, rules)


def _not_parts(location: str, files: Sequence[File]) -> str:
    if {"run.json", "manifest.json"} & {file.name for file in files}:
        return f"{location} is a run or a model, and not a table. Check the order of the arguments."
    return (
        f"{location} has several files, and {files[0].name} is not Parquet. "
        "Only Parquet files are read as parts of one table. Name one file, or join them first."
    )


def _refuse_other_formats(name: str, magic: bytes) -> None:
    for start, kind in _OTHER_FORMATS.items():
        if re.match(start, magic):
            raise InputError(
                f"{name} is {kind}, which danetune does not read. Save the table as CSV or Parquet."
            )


def _open_text(
    file: File, options: ReadOptions, expected: Sequence[str], rules: RowRules
) -> Source:
    from danetune.tables.readers.delimited import Delimited
    from danetune.tables.readers.json_lines import JsonLines
    from danetune.tables.readers.libsvm import Libsvm, is_libsvm

    with closing(blocks(file, options.encoding)) as text:
        _, head = next(text, (1, ""))
    if "\0" in head[: head.find("\n")]:  # UTF-16 without a BOM, or not text at all
        raise undecodable(file, options.encoding)
    if not head:
        raise InputError(f"{file.name} is empty.")
    if _MARKUP.match(head):
        raise InputError(f"{file.name} is HTML or XML, not a table. Save it as CSV or xlsx.")
    if is_arff(head):
        return open_arff(file, options.encoding)
    if (_JSON.match(head) or _JSON_NAME.search(file.name)) and options.separator is None:
        return JsonLines(file, options.encoding)
    if is_libsvm(head, expected) and options.separator is None:
        return Libsvm(file, head, options.encoding, expected)
    return Delimited(file, head, options, expected, rules)
