"""Which reader a file needs. Its content decides, since names such as .txt and .xls mislead."""

import re
from collections.abc import Sequence
from contextlib import closing

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.readers.files import ZIP, File, find_files
from danetune.tables.readers.limits import MAX_WORKBOOK, check_unpacked
from danetune.tables.readers.row_rules import RowRules
from danetune.tables.readers.source import Source
from danetune.tables.readers.text import blocks, undecodable

_PARQUET, _FEATHER, _XLS = b"PAR1", b"ARROW1\0\0", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_JSON = re.compile(r'\s*(\{\s*("|\})|\[\s*\{)')
_JSON_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$")
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table)\b", re.IGNORECASE)


def open_location(
    location: str, options: ReadOptions, expected: Sequence[str], rules: RowRules
) -> Source:
    name, files = find_files(location)
    file, magic = files[0], files[0].magic()
    if len(files) > 1 or magic.startswith(_PARQUET):
        from danetune.tables.readers.parquet import open_parquet

        return open_parquet(name, files)
    if magic == _FEATHER:
        from danetune.tables.readers.feather import Feather

        return Feather(file)
    members = file.members() if magic.startswith(ZIP) else []
    if magic.startswith(_XLS) or any(member.filename in _WORKBOOK_PARTS for member in members):
        from danetune.tables.readers.excel import open_workbook

        unpacked = sum(member.file_size for member in members)
        check_unpacked(file.name, file.size, unpacked, MAX_WORKBOOK)
        return open_workbook(file, options, expected, rules)
    return _open_text(file, options, expected, rules)


def _open_text(
    file: File, options: ReadOptions, expected: Sequence[str], rules: RowRules
) -> Source:
    from danetune.tables.readers.delimited import Delimited
    from danetune.tables.readers.json_lines import JsonLines
    from danetune.tables.readers.libsvm import Libsvm, is_libsvm

    with file.unpacked() as stream:
        if stream.read(8).startswith((_PARQUET, _FEATHER, _XLS, ZIP)):
            raise InputError(f"Only text tables can be read compressed. Unpack {file.name} first.")
    with closing(blocks(file, options.encoding)) as text:
        _, head = next(text, (1, ""))
    if "\0" in head[: head.find("\n")]:  # UTF-16 without a BOM, or not text at all
        raise undecodable(file, options.encoding)
    if not head:
        raise InputError(f"{file.name} is empty.")
    if _MARKUP.match(head):
        raise InputError(f"{file.name} is HTML or XML, not a table. Save it as CSV or xlsx.")
    if (_JSON.match(head) or _JSON_NAME.search(file.name)) and options.separator is None:
        return JsonLines(file, options.encoding)
    if is_libsvm(head, expected) and options.separator is None:
        return Libsvm(file, head, options.encoding, expected)
    return Delimited(file, head, options, expected, rules)
