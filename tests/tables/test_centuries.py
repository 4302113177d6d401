"""Two-digit years, and what a run of format 1 makes of them and of subtotals."""

import numpy as np
import pytest

from danetune.settings import TableSettings
from danetune.tables.dataset import FOLD, TEST
from danetune.tables.prepare import prepare


def table_of(name, years, digits=2):
    dates = [f"1/25/{str(year)[-digits:]}" for year in np.resize(years, 200)]
    return {name: dates, "y": np.arange(200) / 7}


def years_of(seconds):
    return np.asarray(seconds).astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("day", 1940, 2005),
        ("day", 1950, 1965),
        ("day", 1985, 2024),
        ("day", 2020, 2055),
        ("birth_date", 1920, 1950),
        ("DOB", 1926, 2025),
    ],
)
def test_a_column_keeps_its_years_together(csv_of, prepared, name, first, last):
    years = range(first, last + 1)
    _, rows = prepared(csv_of(table_of(name, years)))
    assert set(years_of(rows[name])) == set(years)


@pytest.mark.parametrize("digits", [2, 4])
def test_new_rows_are_read_as_the_training_rows_were(csv_of, prepared, converted, digits):
    info, _ = prepared(csv_of(table_of("day", range(1940, 2006), digits)))
    rows, _ = converted(csv_of({"day": ["1/2/55", "1/2/12"]}), info.features)
    assert years_of(rows["day"]).tolist() == [1955, 2012]


def test_a_split_by_time_holds_out_the_latest_rows(csv_of, prepared):
    _, rows = prepared(csv_of(table_of("day", range(1950, 2000))), time="day")
    years, folds = years_of(rows["day"]), np.asarray(rows[FOLD])
    assert years[folds == TEST].min() > 1990


def test_format_1_reads_as_it_did(csv_of):
    columns = {"who": ["a", "b", "Subtotal", *"ab" * 99][:200], **table_of("day", [1955, 1980])}
    columns["day"][2], columns["y"][2] = "", columns["y"][:2].sum()
    settings = TableSettings(table=csv_of(columns), target="y")
    old, new = (prepare(settings, seed=0, legacy=legacy).info for legacy in (True, False))
    assert [i.train_rows + i.valid_rows + i.test_rows for i in (old, new)] == [200, 199]
    assert old.features.columns[1].last_year == 2068 > new.features.columns[1].last_year
