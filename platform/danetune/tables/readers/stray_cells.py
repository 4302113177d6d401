"""Find a cell far outside a sheet's table, before the sheet is loaded. For xlsx and ods.

calamine allocates the whole rectangle that a sheet's cells span. One stray keystroke in the last
row makes that gigabytes. A sheet's own `dimension` cannot tell, as it counts formatted blanks too.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from typing import IO
from xml.etree import ElementTree

from danetune.errors import InputError

# Up to this many cells, any rectangle is harmless.
_FREE_SPAN = 4_000_000
# The most cells in the rectangle for each that is in both a filled row and a filled column.
_MAX_SPREAD = 10
_CHUNK, _OVERLAP = 2**22, 200
# An empty cell's tag closes itself.
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>(?!</)')
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

# The rows, or the columns, that hold a value. Each has the (row, column) of one such cell.
_Lines = dict[int, tuple[int, int]]


def check_xlsx_sheet(table: str, archive: zipfile.ZipFile, title: str) -> None:
    if member := _sheet_member(archive, title):
        with archive.open(member) as xml:
            _check(table, title, *_xlsx_lines(xml))


def check_ods_sheets(table: str, archive: zipfile.ZipFile) -> None:
    """calamine loads all of these as it opens the file."""
    if "content.xml" in archive.namelist():
        with archive.open("content.xml") as xml:
            for title, rows, columns in _ods_lines(xml):
                _check(table, title, rows, columns)


def _check(table: str, title: str, rows: _Lines, columns: _Lines) -> None:
    height, width = max(rows, default=0), max(columns, default=0)
    if height * width > max(_FREE_SPAN, _MAX_SPREAD * len(rows) * len(columns)):
        row, column = rows[height] if height / len(rows) > width / len(columns) else columns[width]
        raise InputError(
            f"The sheet {title!r} of {table} has a value in cell {_letters(column)}{row}, far from "
            "the others, which takes it past the limit on a sheet's size. Delete that cell, or "
            "save the table as CSV."
        )


def _sheet_member(archive: zipfile.ZipFile, title: str) -> str | None:
    """None for a workbook that is not xlsx or xlsm."""
    parts = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    if not set(parts) <= (members := set(archive.namelist())):
        return None
    book, links = (ElementTree.fromstring(archive.read(part)) for part in parts)
    paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
    sheets = (sheet for sheet in book.iterfind("*/{*}sheet") if sheet.get("name") == title)
    ids = (value for sheet in sheets for key, value in sheet.items() if key.endswith("}id"))
    return next((path for path in map(paths.get, ids) if path in members), None)


def _xlsx_lines(xml: IO[bytes]) -> tuple[_Lines, _Lines]:
    """A pattern finds the cells several times as fast as an XML parser."""
    by_row: dict[bytes, bytes] = {}
    by_column: dict[bytes, bytes] = {}
    tail = b""
    while chunk := xml.read(_CHUNK):
        cells, tail = _FILLED_CELL.findall(tail + chunk), chunk[-_OVERLAP:]
        by_column.update(cells)
        by_row.update((row, letters) for letters, row in cells)
    numbers = {letters: _number(letters) for letters in by_column}
    return (
        {int(row): (int(row), numbers[letters]) for row, letters in by_row.items()},
        {numbers[letters]: (int(row), numbers[letters]) for letters, row in by_column.items()},
    )


def _ods_lines(xml: IO[bytes]) -> Iterator[tuple[str, _Lines, _Lines]]:
    """A run of equal rows or cells is stored once, and counts here as its last."""
    rows: _Lines = {}
    columns: _Lines = {}
    row = 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag == f"{_ODS}table-row":
            row, column = row + int(element.get(f"{_ODS}number-rows-repeated", 1)), 0
            for cell in element:
                column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                if any(key.endswith("}value-type") for key in cell.attrib):
                    rows[row] = columns[column] = row, column
            element.clear()
        elif element.tag == f"{_ODS}table":
            yield element.get(f"{_ODS}name", ""), rows, columns
            rows, columns, row = {}, {}, 0


def _number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0)


def _letters(number: int) -> str:
    before, last = divmod(number - 1, 26)
    return (_letters(before) if before else "") + chr(ord("A") + last)
