"""Workbooks: xlsx, xlsm, xlsb, xls and ods. A sheet is held in memory."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from danetune.errors import InputError, suggest
from danetune.settings import ReadOptions
from danetune.tables.readers.cells import kinds_of, to_array, to_texts, whole
from danetune.tables.readers.files import ZIP, File
from danetune.tables.readers.header import (
    SAMPLE_ROWS,
    Layout,
    Row,
    count_names,
    find_layout,
    is_numbered,
)
from danetune.tables.readers.row_rules import RowRules
from danetune.tables.readers.source import InMemory, Source, translating_read_errors
from danetune.tables.readers.stray_cells import check_ods_sheets, check_xlsx_sheet
from danetune.tables.readers.subtotals import LABEL_COLUMNS, find_subtotals, labelled_rows
from danetune.tables.readers.text import shown
from danetune.tables.readers.totals import ends_in_total, total_notice
from danetune.tables.readers.units import without_units

Grid = list[tuple[int, list[Any]]]  # the rows that are not blank, each with its number
# Values with no header in up to this share of the rows are notes, and not a column.
_MAX_NOTED = 0.05


class _Book:
    """A workbook that loads a sheet only if no stray cell would make it huge, if `checked`."""

    def __init__(self, file: File, *, checked: bool) -> None:
        with file.open() as stream:
            content = stream.read()
        self.name = file.name
        checked &= content.startswith(ZIP)
        self._archive = zipfile.ZipFile(io.BytesIO(content)) if checked else None
        if self._archive:
            check_ods_sheets(self.name, self._archive)
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self.titles = self._book.sheet_names
        self.visible = [
            about.name
            for about in self._book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
        ]

    def grid(self, title: str, max_rows: int | None = None) -> Grid:
        if self._archive:
            check_xlsx_sheet(self.name, self._archive, title)
        sheet = self._book.get_sheet_by_name(title)
        if sheet.start is None:
            return []
        lines = enumerate(sheet.iter_rows(), 1)
        rows = ((n, list(map(_value, row))) for n, row in lines if row.count("") < len(row))
        return list(islice(((n, row) for n, row in rows if row.count(None) < len(row)), max_rows))


def open_workbook(
    file: File, options: ReadOptions, expected: Sequence[str], rules: RowRules
) -> Source:
    with translating_read_errors(f"{file.name} as a workbook", CalamineError, ParseError):
        book = _Book(file, checked=not rules.legacy)
        title = _choose_sheet(book, options.sheet, expected)
        grid = book.grid(title)
    notices = []
    if len(book.titles) > 1 and options.sheet is None:
        notices.append(f"Read the sheet {title!r} of {file.name}. --sheet chooses another.")
    start = options.header if isinstance(options.header, int) else 1
    sample = _sample(grid, start)
    layout = find_layout(file.name, sample, options.header, expected)
    if not rules.legacy:
        layout = without_units(file.name, layout, sample)
    if not (rules.legacy or any(map(is_numbered, expected))):
        layout, grid = _without_notes(file.name, layout, grid)
    notices += layout.notices
    filled = {line: cells for line, cells in grid if line >= layout.start}
    rows = dict(filled)
    if not rules.legacy and (texts := _texts_if_labelled(list(rows.values()))):
        subtotals, lines = find_subtotals(file.name, [texts]), list(rows)
        for row in subtotals.rows:
            del rows[lines[row]]
        notices += subtotals.notices
    table, values = _table(layout.names, list(rows.values()))
    built = list(rows)
    if ends_in_total(table):
        rows.popitem()
        notices.append(total_notice(file.name))
    if rules.keep_blank:
        blank = [None] * len(layout.names)
        rows |= {n: blank for n in range(layout.start, max(rows, default=0)) if n not in filled}
    if list(rows) != built:  # build it again, since "Total" also made its column text
        table, values = _table(layout.names, [rows[line] for line in sorted(rows)])
    return InMemory(file.name, table, notices, declared=False, values=values)


def _without_notes(table: str, layout: Layout, grid: Grid) -> tuple[Layout, Grid]:
    """Cut off the columns to the right of the header, if they hold only a few notes."""
    width = max((n for n, name in enumerate(layout.names, 1) if name), default=len(layout.names))
    rows = [(line, cells) for line, cells in grid if line >= layout.start]
    noted = [cells[width:] for _, cells in rows if cells[width:].count(None) < len(cells) - width]
    if not noted or len(noted) > _MAX_NOTED * len(rows):
        return layout, grid
    first = shown(next(str(cell) for cell in noted[0] if cell is not None))
    notice = f"Skipped what stands beside the table in {table} with no header, such as {first}."
    kept = [(line, cells[:width]) for line, cells in rows if cells[:width].count(None) < width]
    return Layout(layout.names[:width], layout.start, [*layout.notices, notice]), kept


def _texts_if_labelled(rows: list[list[Any]]) -> pa.Table | None:
    """The rows as text, without the empty columns, if any is labelled as a total."""
    columns = [cells for cells in zip(*rows, strict=True) if cells.count(None) < len(cells)]
    words = ([c if type(c) is str else None for c in cells] for cells in columns[:LABEL_COLUMNS])
    return _as_text(columns) if labelled_rows(_as_text(words)) else None


def _as_text(columns: Iterable[Iterable[object]]) -> pa.Table:
    return pa.table({str(n): to_texts(cells) for n, cells in enumerate(columns)})


def _table(header: list[str], rows: list[list[Any]]) -> tuple[pa.Table, list[list[Any]]]:
    """With each column's values."""
    arrays, names, columns = [], [], []
    for n, name in enumerate(header):
        values = [cells[n] for cells in rows]
        kinds = kinds_of(values)
        if name or kinds or not any(header):  # a spacer is not a column
            arrays.append(to_array(values, kinds))
            names.append(name)
            columns.append(values)
    return pa.table(arrays, names=names), columns


def _choose_sheet(book: _Book, sheet: str | None, expected: Sequence[str]) -> str:
    table, titles = book.name, book.titles
    if sheet in titles:
        return str(sheet)
    if sheet is not None:
        by_number = {str(n): title for n, title in enumerate(titles, 1)}
        if sheet in by_number:
            return by_number[sheet]
        raise InputError(f"{table} has no sheet {sheet!r} for --sheet. {suggest(sheet, titles)}")
    if len(book.visible) == 1:
        return book.visible[0]
    samples = {title: _sample(book.grid(title, SAMPLE_ROWS), 1) for title in book.visible}
    named = {  # a sheet of notes has one column
        title: (max(count_names(rows, expected)), len(rows[0].cells) > 1)
        for title, rows in samples.items()
        if rows
    }
    if not named:
        raise InputError(f"{table} is empty.")
    best = [title for title, score in named.items() if score == max(named.values())]
    if len(best) > 1:
        raise InputError(
            f"{table} has several sheets that could be the table: "
            f"{', '.join(map(repr, best[:12]))}. Choose one with --sheet."
        )
    return best[0]


def _value(cell: object) -> object:
    """An empty or #N/A cell arrives as empty text."""
    return None if isinstance(cell, str) and not cell.strip() else whole(cell)


def _sample(grid: Grid, start: int) -> list[Row]:
    rows = islice(((line, cells) for line, cells in grid if line >= start), SAMPLE_ROWS)
    return [
        Row(line, line + 1, ["" if cell is None else str(cell).strip() for cell in cells])
        for line, cells in rows
    ]
