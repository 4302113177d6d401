import io
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.readers import open_table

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


def test_a_run_of_format_1_reads_its_stray_cell_as_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr("danetune.tables.readers.stray_cells._FREE_SPAN", 0)
    path = tmp_path / "stray.xlsx"
    path.write_bytes(changed(lambda sheet: sheet.cell(900, 1, 7), s=TABLE))
    with pytest.raises(InputError, match="A900"):
        open_table(path, ReadOptions())
    assert open_table(path, ReadOptions(), legacy=True).read()["a"][-1].as_py() == 7


def changed(change, **sheets):
    book = openpyxl.load_workbook(io.BytesIO(workbook(**sheets)))
    change(book.worksheets[-1])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("cell", ["CA1048576", "H1048576", "XFD300"])
def test_a_far_cell_is_named_before_its_sheet_is_loaded(grid, cell, monkeypatch):
    monkeypatch.setattr("danetune.tables.readers.stray_cells._CHUNK", 1000)
    data = changed(lambda sheet: sheet.__setitem__(cell, "x"), good=TABLE, bad=[[1, 2]] * 300)
    with pytest.raises(InputError, match=f"sheet 'bad' of t.csv has a value in cell {cell}, far"):
        grid(data, sheet="bad")
    assert grid(data, sheet="good") == TABLE


def ods(rows):
    def attribute(prefix, name):
        return f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'

    spaces = " ".join(attribute(name, name) for name in ("office", "table"))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="s">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return buffer.getvalue()


def test_a_far_cell_in_an_ods_file(grid):
    cell = '<table:table-cell office:value-type="float" office:value="7"/>'
    gap = '<table:table-cell table:number-columns-repeated="78"/>'
    table = f"<table:table-row>{cell}{cell}</table:table-row>"
    table += f'<table:table-row table:number-rows-repeated="1048574">{gap}</table:table-row>'
    assert grid(ods(table))[1:] == [[7, 7]]
    with pytest.raises(InputError, match="in cell CA1048576, far"):
        grid(ods(f"{table}<table:table-row>{gap}{cell}</table:table-row>"))


@pytest.mark.parametrize("cell", ["C7", "E7", "Z500"])
@pytest.mark.parametrize("expected", [(), ["b"]])
def test_a_note_beside_the_table_is_skipped(opened, cell, expected):
    data = changed(lambda sheet: sheet.__setitem__(cell, "ask Jo"), s=TABLE[:1] + TABLE[1:] * 20)
    source = opened(data, expected=expected)
    assert source.read().to_pydict() == {"a": [1, 2] * 20, "b": ["x", "y"] * 20}
    assert "such as 'ask Jo'" in source.notices[0]
    assert "column_3" in opened(data, expected=["b", "column_3"]).columns


def test_a_filled_column_with_no_header_is_no_note(grid):
    assert grid(workbook(s=[["a", "b"], *[[1, 2, 3]] * 30]))[0] == ["a", "b", "column_3"]


def test_far_formatting_and_sparse_tables_are_no_strays(grid, monkeypatch):
    data = changed(lambda sheet: setattr(sheet["CA1048576"], "number_format", "0.0"), s=TABLE)
    assert grid(data) == TABLE
    monkeypatch.setattr("danetune.tables.readers.stray_cells._FREE_SPAN", 0)
    rows = [[f"c{n}" for n in range(40)], *([None] * n + [1] for n in range(40))]
    assert len(grid(workbook(s=rows), header=1)) == 41


def test_a_repeated_name_under_a_numbering_row_is_named(grid):
    rows = [[None, None, 1, 2, None, 3], ["start", "beats", "rate", "beats", None, "state"]]
    with pytest.raises(InputError, match="more than one column named 'beats'"):
        grid(workbook(s=rows + [[5, 6, 0.5, 0.7, None, 1]] * 9), expected=["state"])
