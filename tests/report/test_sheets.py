import csv
import html
import io

import numpy as np
import pytest
from markdown_it import MarkdownIt

from danetune.report.sheets import Sheet, printable, shown

MARKUP = [
    "<b>x</b>",
    "[a](b)",
    "![a](b)",
    "a|b",
    "*a*",
    "__a__",
    "_a_",
    "`a`",
    "~~a~~",
    "&lt;",
    "a\\|",
]


@pytest.mark.parametrize("text", [*MARKUP, "snake_case", "two\nlines"])
def test_markdown_renders_text_as_it_is(text):
    page = MarkdownIt("js-default", {"html": True}).render(Sheet([text], [{text: text}]).markdown())
    plain = html.escape(printable(text), quote=False)
    assert f"<th>{plain}</th>" in page
    assert f"<td>{plain}</td>" in page


@pytest.mark.parametrize(
    ("value", "written"),
    [
        *((formula, f"'{formula}") for formula in ("=1+1", "+A1", "-A1", "@SUM(A1)", " =1")),
        ('a,"b"', 'a,"b"'),
        ("\x1b[2J\r", "\\x1b[2J\\r"),
        (np.float64(-0.1234567890123), "-0.1234567890123"),
        (float("nan"), ""),
    ],
)
def test_csv_holds_no_formula_and_rounds_no_number(value, written):
    text = Sheet(["=a", "b"], [{"=a": value}]).csv().decode()
    assert list(csv.reader(io.StringIO(text))) == [["'=a", "b"], [written, ""]]


def test_numbers_for_people():
    values = [0.123456, 1234567, 12345.6, 1e20, None, float("nan"), True]
    assert list(map(shown, values)) == ["0.12346", "1,234,567", "12,346", "1e+20", "", "", "True"]


def test_only_drops_columns_that_are_blank_throughout():
    assert Sheet([], [{"a": 0, "b": float("nan")}]).only("a", "b", "c").columns == ["a"]
