"""Workbooks: xlsx, xlsm, xlsb, xls and ods. A sheet is held in memory."""

import io
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from danetune.errors import InputError, suggest
from danetune.settings import ReadOptions
from danetune.tables.readers.cells import kinds_of, to_array, to_texts
from danetune.tables.readers.files import File
from danetune.tables.readers.header import SAMPLE_ROWS, Row, find_layout
from danetune.tables.readers.row_rules import RowRules
from danetune.tables.readers.source import InMemory, Source, translating_read_errors
from danetune.tables.readers.subtotals import LABEL_COLUMNS, find_subtotals, labelled_rows
from danetune.tables.readers.totals import ends_in_total, total_notice
from danetune.tables.readers.units import without_units

Grid = list[tuple[int, list[Any]]]  # the rows that are not blank, each with its number


class _Sheet(InMemory):
    declared = False


def open_workbook(
    file: File, options: ReadOptions, expected: Sequence[str], rules: RowRules
) -> Source:
    with (
        translating_read_errors(f"{file.name} as a workbook", CalamineError),
        file.open() as stream,
    ):
        book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        title = _choose_sheet(file.name, book, options.sheet, expected)
        grid = _grid(book, title)
    notices = []
    if len(book.sheet_names) > 1 and options.sheet is None:
        notices.append(f"Read the sheet {title!r} of {file.name}. --sheet chooses another.")
    start = options.header if isinstance(options.header, int) else 1
    sample = _sample(grid, start)
    layout = find_layout(file.name, sample, options.header, expected)
    if not rules.legacy:
        layout = without_units(file.name, layout, sample)
    notices += layout.notices
    filled = {line: cells for line, cells in grid if line >= layout.start}
    rows = dict(filled)
    if not rules.legacy and (texts := _texts_if_labelled(list(rows.values()))):
        subtotals, lines = find_subtotals(file.name, [texts]), list(rows)
        for row in subtotals.rows:
            del rows[lines[row]]
        notices += subtotals.notices
    table = _table(layout.names, list(rows.values()))
    built = list(rows)
    if ends_in_total(table):
        rows.popitem()
        notices.append(total_notice(file.name))
    if rules.keep_blank:
        blank = [None] * len(grid[0][1])
        rows |= {n: blank for n in range(layout.start, max(rows, default=0)) if n not in filled}
    if list(rows) != built:  # build it again, since "Total" also made its column text
        table = _table(layout.names, [rows[line] for line in sorted(rows)])
    return _Sheet(file.name, table, notices)


def _texts_if_labelled(rows: list[list[Any]]) -> pa.Table | None:
    """The rows as text, without the empty columns, if any is labelled as a total."""
    columns = [cells for cells in zip(*rows, strict=True) if cells.count(None) < len(cells)]
    words = ([c if type(c) is str else None for c in cells] for cells in columns[:LABEL_COLUMNS])
    return _as_text(columns) if labelled_rows(_as_text(words)) else None


def _as_text(columns: Iterable[Iterable[object]]) -> pa.Table:
    return pa.table({str(n): to_texts(cells) for n, cells in enumerate(columns)})


def _table(header: list[str], rows: list[list[Any]]) -> pa.Table:
    arrays, names = [], []
    for n, name in enumerate(header):
        values = [cells[n] for cells in rows]
        kinds = kinds_of(values)
        if name or kinds or not any(header):  # a spacer is not a column
            arrays.append(to_array(values, kinds))
            names.append(name)
    return pa.table(arrays, names=names)


def _choose_sheet(
    table: str, book: CalamineWorkbook, sheet: str | None, expected: Sequence[str]
) -> str:
    titles = book.sheet_names
    if sheet in titles:
        return str(sheet)
    if sheet is not None:
        by_number = {str(n): title for n, title in enumerate(titles, 1)}
        if sheet in by_number:
            return by_number[sheet]
        raise InputError(f"{table} has no sheet {sheet!r} for --sheet. {suggest(sheet, titles)}")
    titles = [
        about.name
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    if len(titles) == 1:
        return titles[0]
    samples = {title: _sample(_grid(book, title, SAMPLE_ROWS), 1) for title in titles}
    named = {  # a sheet of notes has one column
        title: (max(len(set(expected) & set(row.cells)) for row in rows), len(rows[0].cells) > 1)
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


def _grid(book: CalamineWorkbook, title: str, max_rows: int | None = None) -> Grid:
    sheet = book.get_sheet_by_name(title)
    top = sheet.start[0] + 1 if sheet.start else 1
    rows = ([_value(cell) for cell in row] for row in sheet.to_python(nrows=max_rows))
    return [(n, row) for n, row in enumerate(rows, top) if row.count(None) < len(row)]


def _value(cell: object) -> object:
    """A workbook keeps every number as a float, and an empty or #N/A cell arrives as ""."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if isinstance(cell, str) and not cell.strip() else cell


def _sample(grid: Grid, start: int) -> list[Row]:
    rows = islice(((line, cells) for line, cells in grid if line >= start), SAMPLE_ROWS)
    return [
        Row(line, line + 1, ["" if cell is None else str(cell).strip() for cell in cells])
        for line, cells in rows
    ]
