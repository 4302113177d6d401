import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from danetune.tables.cells.numbers import decimal_evidence, read_numbers


def read(cells, mark="."):
    return read_numbers(pa.array(cells), lambda: mark)


@pytest.mark.parametrize("mark", [".", ","])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("12", 12),
        (" +12 ", 12),
        ("1.5", 1.5),
        ("1,5", 1.5),
        ("0,125", 0.125),
        (".5", 0.5),
        ("5.", 5),
        ("1,5E+03", 1500),
        ("1e-3", 0.001),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1,234,567", 1234567),
        ("1.234.567", 1234567),
        ("12,34,567.5", 1234567.5),
        ("1 234,567", 1234.567),
        ("1\N{NARROW NO-BREAK SPACE}234", 1234),
        ("1'234.5", 1234.5),
        ("\N{MINUS SIGN}3", -3),
        ("-$1,200.50", -1200.5),
        ("$-3", -3),
        ("1,200.50-", -1200.5),
        ("($4.50)", -4.5),
        ("3,50 €", 3.5),
        ("12.5%", 0.125),
        ("50 %", 0.5),
        ("-Inf", -np.inf),
    ],
)
def test_an_unambiguous_cell_has_one_value_under_either_mark(cell, value, mark):
    values, unreadable = read([cell], mark)
    assert (values[0], unreadable) == (value, 0)


def test_the_mark_decides_only_ambiguous_cells():
    assert_array_equal(read(["1.234", "1,234"], ".")[0], [1.234, 1234])
    assert_array_equal(read(["1.234", "1,234"], ",")[0], [1234, 1.234])


def test_missing_words_are_not_unreadable():
    values, unreadable = read(["1", "", " ", "NA", "?", "null", "NaN", "#N/A", "-", None])
    assert_array_equal(values, [1] + [np.nan] * 9)
    assert unreadable == 0


@pytest.mark.parametrize("cell", ["ten", "1.2.3", "1 2", "12kg", "0x10", "1-2", "$", "1_0", "e5"])
def test_other_text_is_unreadable(cell):
    values, unreadable = read(["1", cell, cell])
    assert_array_equal(values, [1, np.nan, np.nan])
    assert unreadable == 2


def test_decimals_are_rounded_as_their_text_is():
    cells = [f"{n / 1000:.3f}" for n in range(2000)]
    assert_array_equal(read([Decimal(cell) for cell in cells])[0], [float(cell) for cell in cells])


def test_evidence_counts_the_cells_that_fit_one_mark():
    votes, doubtful = decimal_evidence(pa.array(["7", "1.234", "2,5", "1.234.567", "0.125", "a.b"]))
    assert (votes, doubtful) == ({",": 2, ".": 1}, "1.234")


@pytest.mark.parametrize("mark", [".", ","])
def test_a_cell_reads_the_same_alone_as_among_others(mark):
    rng = random.Random(0)
    cells = ["".join(rng.choices("0112.,-+e %", k=rng.randint(0, 6))) for _ in range(400)]
    together, unreadable = read(cells, mark)
    alone = [read([cell], mark) for cell in cells]
    assert_array_equal(together, [values[0] for values, _ in alone])
    assert unreadable == sum(count for _, count in alone)


@pytest.mark.parametrize(
    "cell",
    ["1.234", "-12.345", "0.123", "1234.567", "1.234e5", "1.5", ".5", "1.2.3", "$1.234", "7"],
)
def test_plain_cells_show_their_decimal_mark_as_others_do(cell):
    """A null keeps a column from the quick way."""
    assert decimal_evidence(pa.array([cell, "", "3"])) == decimal_evidence(pa.array([cell, None]))


@pytest.mark.parametrize("others", [[], ["1.000,5"]])
@pytest.mark.parametrize(("mark", "value"), [(",", 1234), (".", 1_234_000)])
def test_a_comma_before_an_exponent_follows_the_mark_whatever_is_beside_it(mark, value, others):
    assert read(["1,234E+03", *others], mark)[0][0] == value
