"""Columns of sentences, as people save them."""

import csv
import io

import pytest

SENTENCES = [
    "Fast, cheap, and good",
    "Broke; sent it back | never again",
    '"Great", she said',
    "Fine",
    "Late, but works",
    "Total waste, 3,50 gone",
]
LETTER = 'Dear team,\n\nit broke; twice.\t"Why", I ask?\nlabel,text\n1,2\n'


def saved(rows, **keys):
    csv.writer(text := io.StringIO(), **keys).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("expected", [(), ["text"], ["TEXT"]])
@pytest.mark.parametrize("quoted", [True, False])
def test_one_column_of_sentences(grid, expected, quoted):
    rows = [["text"], *([cell] for cell in [*SENTENCES, *["Fine"] * 3])]
    text = saved(rows) if quoted else "\n".join(cell for (cell,) in rows)
    assert grid(text, expected=expected) == rows


@pytest.mark.parametrize("name", ["text", "review text", "text, in full"])
def test_the_models_one_column_shows_that_commas_are_text(grid, name):
    lines = [name, "Late, but works", "Cheap, too", "Good; really, it is", "Fine"]
    assert grid("\n".join(lines), expected=[name]) == [[line] for line in lines]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("expected", [(), ["label"]])
@pytest.mark.parametrize("order", [1, -1])
def test_cells_of_many_lines(grid, separator, expected, order):
    cells = [LETTER * 40, *SENTENCES, LETTER]
    rows = [["label", "text"], *([str(n % 2), cell] for n, cell in enumerate(cells))]
    rows = [row[::order] for row in rows]
    assert grid(saved(rows, delimiter=separator), expected=expected) == rows


@pytest.mark.parametrize(
    ("separator", "piece"), [(",", LETTER), (";", "日本語, "), ("\t", "a, b ")]
)
def test_long_cells_across_blocks(grid, separator, piece):
    sizes = [100_000, 900_000] * 5
    cells = [piece * (size // len(piece)) + "." for size in sizes]
    rows = [["text", "label"], *([cell, str(n)] for n, cell in enumerate(cells))]
    assert grid(saved(rows, delimiter=separator)) == rows
