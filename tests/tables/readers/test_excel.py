import io
from datetime import date, datetime

import openpyxl
import pytest

from danetune.errors import InputError

TABLE = [["a", "b"], [1, "x"], [2, "y"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def test_uniform_columns_are_typed_and_mixed_ones_text(opened):
    rows = [
        ["n", "fee", "ok", "at", "code", "mixed", 2024],
        [1, 1.5, True, date(2024, 1, 2), "007", 10, "#N/A"],
        [None, 2, False, datetime(2024, 1, 3, 4, 5), "7", "NA", 5],
    ]
    source = opened(workbook(s=rows), expected=["ok"])
    assert not source.declared
    assert source.read().to_pydict() == {
        "n": [1, None],
        "fee": [1.5, 2.0],
        "ok": [True, False],
        "at": [datetime(2024, 1, 2), datetime(2024, 1, 3, 4, 5)],
        "code": ["007", "7"],
        "mixed": ["10", "NA"],
        "2024": [None, 5],
    }


def test_titles_margins_and_totals(grid):
    rows = [[], ["Report"], [], [None, "a", "b"], [None, 1, "x"], [], [None, 2, "y"]]
    assert grid(workbook(s=rows)) == grid(workbook(s=rows), header=4) == TABLE
    assert grid(workbook(s=[["a", "b"], [1, 2], ["Total", 2]])) == [["a", "b"], [1, 2]]


def test_no_header(grid):
    assert grid(workbook(s=TABLE[1:])) == [["column_1", "column_2"], *TABLE[1:]]


def test_notes_and_empty_sheets_are_skipped(opened):
    source = opened(workbook(notes=[["Read me"]], data=TABLE, blank=[]))
    assert source.columns == ("a", "b")
    assert "sheet 'data'" in source.notices[0]


def test_two_candidate_sheets_are_an_error(grid):
    data = workbook(first=[["c", "d"], [1, 2]], second=TABLE)
    with pytest.raises(InputError, match=r"'first', 'second'\. Choose one with --sheet"):
        grid(data)
    assert grid(data, sheet="second") == grid(data, sheet=2) == grid(data, expected=["b"]) == TABLE
    with pytest.raises(InputError, match="Did you mean 'second'"):
        grid(data, sheet="secnd")


def test_empty_and_damaged_workbooks(grid):
    with pytest.raises(InputError, match="is empty"):
        grid(workbook(s=[]))
    with pytest.raises(InputError, match="as a workbook"):
        grid(b"\xd0\xcf\x11\xe0 and no more")


def test_a_stray_cell_in_the_far_corner_is_refused(grid):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(buffer := io.BytesIO())
    with pytest.raises(InputError, match="limit"):
        grid(buffer.getvalue())
