import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from danetune.tables.cells.dates import read_dates

MARCH_5 = datetime(2024, 3, 5, tzinfo=UTC).timestamp()
CLEAR = {
    "2024-03-05": 0,
    "2024/3/5": 0,
    "5 March 2024": 0,
    "05-Mar-24": 0,
    "05MAR2024": 0,
    "Mar 5, 2024": 0,
    "Tuesday, March 5th, 2024": 0,
    "2024-03-05 01:30": 5400,
    "2024-03-05T01:30:00Z": 5400,
    "2024-03-05 01:30:00 UTC": 5400,
    "2024-03-05T03:30:00+02:00": 5400,
    "2024-03-04 20:00:00-0530": 5400,
    "2024-03-05 00:00:01.250000000": 1.25,
    "Mar 5, 2024 12:30 AM": 1800,
    "Mar 5, 2024 1:00 pm": 46800,
}


def read(cells, day_first=True):
    return read_dates(pa.array(cells), lambda: day_first)


def test_each_spelling_gives_the_same_timestamp_alone_and_mixed():
    expected = [MARCH_5 + seconds for seconds in CLEAR.values()]
    assert_array_equal(read(list(CLEAR))[0], expected)
    assert_array_equal([read([cell], False)[0][0] for cell in CLEAR], expected)


def test_the_order_decides_day_and_month():
    assert_array_equal(read(["05/03/2024", "5.3.2024", "05-03-24"], True)[0], [MARCH_5] * 3)
    assert_array_equal(read(["3/5/2024", "03/05/24"], False)[0], [MARCH_5] * 2)


@pytest.mark.parametrize(
    "cell", ["2023-02-29", "2024-13-01", "2024-03-05 25:00", "5 Smarch 2024", "1.2.10", "soon"]
)
def test_what_is_no_date_is_unreadable_and_blanks_are_not(cell):
    values, unreadable = read([cell, "", "NaT", None])
    assert np.isnan(values).all()
    assert unreadable == 1


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %I:%M:%S %p", "%b %d %Y %H:%M:%S"])
def test_random_stamps_agree_with_the_standard_library(form):
    rng = random.Random(0)
    start = datetime(1850, 1, 1, tzinfo=UTC)
    stamps = [start + timedelta(seconds=rng.randrange(10**10)) for _ in range(500)]
    expected = [stamp.timestamp() for stamp in stamps]
    assert_array_equal(read([stamp.strftime(form) for stamp in stamps])[0], expected)
    assert_array_equal(read(stamps)[0], expected)


PERIODS = {
    "2021-03-01": "2021-03|2021/3|03/2021|Mar-2021|March 2021|Mar-21|Mar '21|2021-Mar|2021M03"
    "|2021年3月|2021-W09|W9 2021|Week 9, 2021|2021-03-01/2021-03-07",
    "2021-07-01": "2021Q3|2021-Q3|Q3 2021|Q3-21|3Q21|2021-H2|2021-W26-4",
    "2019-12-30": "2020-W01",
    "2020-12-28": "2020W53",
}


@pytest.mark.parametrize(("day", "spellings"), PERIODS.items())
def test_a_period_is_its_first_day(day, spellings):
    cells = pa.array([*spellings.split("|"), day])
    values, unreadable = read_dates(cells, lambda: True, periods=True)
    assert_array_equal(values, read([day] * len(cells))[0])
    assert unreadable == 0


def test_what_is_no_period_is_unreadable():
    cells = pa.array(["2021-13", "2021-Q5", "2021-W54", "Mar 21", "1234-05", "Smarch 2021"])
    assert read_dates(cells, lambda: True, periods=True)[1] == len(cells)
