import random
from datetime import time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from danetune.tables.cells.amounts import amount_evidence, read_amounts
from danetune.tables.schema import HOURS_MINUTES, MINUTES_SECONDS


def read(cells, unit=None, mark="."):
    return read_amounts(pa.array(cells), lambda: mark, unit)


@pytest.mark.parametrize("mark", [".", ","])
@pytest.mark.parametrize(
    ("cell", "unit", "value"),
    [
        (" $(1,076.25)", "$", -1076.25),
        ("$            (1,076.25)", "$", -1076.25),
        (" $-   ", "$", 0),
        ("$ -", None, 0),
        ("-   €", "€", 0),
        ("CHF \N{EN DASH}", "CHF", 0),
        ("(1.076,25) €", "€", -1076.25),
        ("-1 076,25 zł", "zł", -1076.25),
        ("R$ 1.076,25", "R$", 1076.25),
        ("CHF 1'200.\N{EN DASH}", "CHF", 1200),
        ("kr 12,-", "kr", 12),
        ("Rs.500", "₹", 500),
        ("USD -3.5", "$", -3.5),
        ("$12 USD", "$", 12),
        ("12 EUR", None, 12),
        ("$.50", "$", 0.5),
        ("74.5 bhp", "bhp", 74.5),
        ("74,5bhp", "bhp", 74.5),
        ("1396 cc", "CC", 1396),
        ("1396", "CC", 1396),
        ("1 year", "years", 1),
        ("\N{MINUS SIGN}3,5\N{NO-BREAK SPACE}°C", "°C", -3.5),
        ("85 m²", "m2", 85),
        ("1,200.5 sq. ft.", "sqft", 1200.5),
        ("6,4 l/100km", "l/100 km", 6.4),
        ("5 m", "m", 5),
        ("300 K", "K", 300),
        ("1.1k", None, 1100),
        ("2,5 M", None, 2.5e6),
        ("$1.2bn", "$", 1.2e9),
        ("($1.2m)", "$", -1.2e6),
        ("1.2B", "", 1.2e9),
        ("3,5 Mio. €", "€", 3.5e6),
        ("45k€", "€", 45_000),
        ("5.5 Lakh", "", 550_000),
        ("3.5万円", "円", 35_000),
        ("\uff11\uff12\uff0e\uff15", None, 12.5),
        ("$50k/yr", "$/yr", 50_000),
        ("1.2k views", "views", 1200),
        ("(12.5)%", "%", -0.125),
    ],
)
def test_an_amount(cell, unit, value, mark):
    values, unreadable = read([cell], unit, mark)
    assert (values[0], unreadable) == (value, 0)


@pytest.mark.parametrize(
    ("cell", "unit"),
    [
        ("500 g", "kg"),
        ("5 kg", None),
        ("5m", None),
        ("€5", "$"),
        ("5 CAD", "USD"),
        ("5%", "kg"),
        ("5 mW", "MW"),
        ("<1.0 kg", "kg"),
        ("10+ kg", "kg"),
        ("3-5 kg", "kg"),
        ("12A", None),
        ("A12", None),
        ("-(5)", None),
        ("kg -", "kg"),
        ("13:45", None),
        ("13:60", HOURS_MINUTES),
        ("13:45 pm", HOURS_MINUTES),
        ("P3M", HOURS_MINUTES),
    ],
)
def test_a_cell_that_is_not_in_the_unit_is_unreadable(cell, unit):
    values, unreadable = read(["1", cell, "NA", None], unit)
    assert_array_equal(values, [1, np.nan, np.nan, np.nan])
    assert unreadable == 1


def test_numbers_with_a_unit_show_their_decimal_mark():
    votes, ambiguous = amount_evidence(pa.array(["1.234 kg", "2,5 kg", "v1.2", "13:45:10.5"]))
    assert (votes, ambiguous) == ({",": 1}, "1.234")


@pytest.mark.parametrize("unit", [None, "", "$", "kg", HOURS_MINUTES])
def test_a_cell_reads_the_same_alone_as_among_others(unit):
    rng, pieces = random.Random(0), [*"0112.,-() $€%:kM", "kg", "12", "30"]
    cells = ["".join(rng.choices(pieces, k=rng.randint(0, 4))) for _ in range(120)]
    assert_array_equal(read(cells, unit)[0], [read([cell], unit)[0][0] for cell in cells])


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("13:45:10", 49_510),
        ("13:45:10.25", 49_510.25),
        ("13:45:10+02:00", 49_510),
        ("9:05", 32_700),
        ("1:45:10 PM", 49_510),
        ("1:45\N{NARROW NO-BREAK SPACE}p.m.", 49_500),
        ("12:30 AM", 1800),
        ("12 pm", 43_200),
        ("13h45", 49_500),
        ("36:15:00", 130_500),
        ("-1:30", -5400),
        ("1:23.5", 83.5),
        ("1.12:15:00", 130_500),
        ("P1DT12H15M", 130_500),
        ("1d 12h 15m", 130_500),
        ("2 hours, 5 mins", 7500),
        ("45m", 2700),
        ("90", 90),
    ],
)
def test_a_time_or_a_duration(cell, seconds):
    assert read([cell], HOURS_MINUTES)[0][0] == seconds


def test_minutes_may_come_first():
    assert_array_equal(read(["59:58", "1:00:03"], MINUTES_SECONDS)[0], [3598, 3603])


@pytest.mark.parametrize("kind", [timedelta, pd.Timedelta])
def test_durations_agree_with_the_libraries_that_write_them(kind):
    seconds = np.random.default_rng(0).integers(-(10**6), 10**6, 200) / 4
    durations = [kind(seconds=s) for s in seconds]
    assert_array_equal(read(list(map(str, durations)), HOURS_MINUTES)[0], seconds)
    assert_array_equal(read(durations, HOURS_MINUTES)[0], seconds)


def test_stored_times_are_read_in_the_columns_unit():
    assert_array_equal(read([time(1, 30), None], HOURS_MINUTES)[0], [5400, np.nan])
    assert read([timedelta(hours=36)], "days")[0][0] == 1.5
    assert read([timedelta(hours=36)], "kg")[1] == 1
