"""Blank rows, subtotals and units: which lines of a file are rows of its table."""

import io

import openpyxl
import pytest

from danetune.settings import ReadOptions
from danetune.tables.readers import open_table

SALES = """region,item,year,n,fee
East,a,2020,1,1.10
East,b,2020,2,2.25
East,Subtotal,2020,3,3.35
West,a,2020,4,5
West Total,,,4,5
Total (all),,,7,8.35
North,c,2021,9,1
"""


def as_sheet(text):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for line in text.splitlines():
        book.active.append([float(c) if c[:1].isdigit() else c or None for c in line.split(",")])
    book.save(saved)
    return saved.getvalue()


@pytest.fixture
def read(tmp_path):
    """The first column as text, and the notices."""

    def run(content, header=None, **keys):
        path = tmp_path / "t"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        source = open_table(path, ReadOptions(header=header), **keys)
        cells = source.read(source.columns[:1])[0].to_pylist()
        return ["" if cell is None else str(cell) for cell in cells], " ".join(source.notices)

    return run


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a,b\n,\n1,2\n\n,\n3,4\n,\n\n", ["", "1", "", "3"]),
        ('a,b,c\n1,2,3\n,\n  \n"","",""\n3,4,5\n', ["1", "", "", "3"]),
        ("a,b\n1,2\n,\n3,4\n,\nTotal,6\n", ["1", "", "3"]),
        ('a\n\n1\n\n""\n3\n\n', ["", "1", "", "", "3"]),
        ("a\r\n1\r\n\r\n3\r\n", ["1", "", "3"]),
        ('a\n5" x\n\n3\n', ['5" x', "", "3"]),
        (as_sheet("a,b\n,\n1,2\n,\n3,4\n,\n"), ["", "1", "", "3"]),
    ],
    ids=range(7),
)
def test_blank_rows_keep_their_place_only_when_asked(read, text, kept):
    assert read(text, expected=["a"], keep_blank=True)[0] == kept
    assert read(text, expected=["a"])[0] == list(filter(None, kept))


def test_a_subtotals_label_may_follow_its_numbers(read):
    text = "a,b,c,d\n1,2,3,x\n4,5,6,y\n5,7,9,SUBTOTAL\n7,8,9,z\n"
    assert read(text)[0] == ["1", "4", "7"]


def test_blank_rows_and_subtotals_across_blocks(read, small_blocks):
    group = "x,1\n" * 150 + ",\n" * 500 + "y,2\nSubtotal,152\n"
    cells, _ = read("a,b\n" + group * 3 + ",\n" * 500, expected=["a"], keep_blank=True)
    assert cells == (["x"] * 150 + [""] * 500 + ["y"]) * 3


@pytest.mark.parametrize(
    "content", [SALES, SALES.replace(",", ";").replace(".", ","), as_sheet(SALES)], ids=range(3)
)
def test_subtotals_that_add_up_are_skipped(read, content):
    assert read(content) == (
        ["East", "East", "West", "North"],
        "Skipped 3 rows of totals or subtotals in t.",
    )
    assert len(read(content, legacy=True)[0]) == 7


@pytest.mark.parametrize(
    ("rows", "noticed"),
    [
        ("BP,1,x\nShell,2,x\nTotal,4,x\nEni,1,x", False),
        ("BP,1,x\nShell,2,x\nTotal,3,y\nEni,1,x", False),
        ("BP,1,x\nTotal,1,x\nEni,1,x", False),
        ("BP,0,x\nShell,0,x\nTotal,0,x\nEni,1,x", False),
        ("BP,1,x\nShell,2,x\nTotal,3,x\nEni,1,x\nTotal,5,x", True),
        ("BP,1,x\nShell,2,x\nSubtotal,4,\nEni,1,x", True),
    ],
)
def test_a_row_that_may_be_real_is_kept(read, rows, noticed):
    cells, notices = read(f"who,n,kind\n{rows}\n")
    assert cells == [line.split(",")[0] for line in rows.splitlines()]
    assert ("are read as data" in notices) == noticed


@pytest.mark.parametrize("save", [str, as_sheet])
@pytest.mark.parametrize(
    ("row", "is_units"),
    [
        (",kg,m/s", True),
        ("[name],(per head),°C", True),
        ("-,%,", True),
        ("c,kg,m/s", False),
        (",kg,3", False),
        (",unknown,unknown", False),
        (",NA,?", False),
        (",(null),(null)", False),
    ],
)
def test_a_row_of_units_is_skipped(read, save, row, is_units):
    content = save(f"who,mass,speed\n{row}\na,1,2\nb,3,4\n")
    cells, notices = read(content, expected=["mass"])
    assert (cells == ["a", "b"]) == ("row of units" in notices) == is_units
    assert len(read(content, expected=["mass"], legacy=True)[0]) == 3
