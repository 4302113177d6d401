"""Amounts, clock times and periods: found at fit, and read alike at predict."""

from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from danetune.errors import InputError
from danetune.settings import TableSettings
from danetune.tables.dataset import FOLD, LABEL, TEST
from danetune.tables.prepare import prepare

NAN = np.nan


def table(cells, name="x"):
    count = np.arange(len(cells))
    return {"other": count % 7, "y": count % 2} | {name: cells}


def column_x(info):
    return next(column for column in info.features.columns if column.name == "x")


def days(*dates):
    return [datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp() for date in dates]


FOUND = [
    ([" $(1,076.25)", " $-   ", " $12.50 "], "$", [-1076.25, 0, 12.5]),
    (["(1.076,25) €", "-   €", "12,50 €"], "€", [-1076.25, 0, 12.5]),
    (["USD 12", "USD 7", "$3"], "USD", [12, 7, 3]),
    (["74.5 bhp", "88 bhp", "90", ""], "bhp", [74.5, 88, 90, NAN]),
    (["1396 CC", "998 CC", "1200cc", "NA"], "CC", [1396, 998, 1200, NAN]),
    (["1.234 kg", "2,5 kg"], "kg", [1234, 2.5]),
    (["2 rooms", "3 rooms", "1 room"], "rooms", [2, 3, 1]),
    (["12.5A", "3A"], "A", [12.5, 3]),
    (["100m", "800m"], "m", [100, 800]),
    (["280 K", "300.5 K"], "K", [280, 300.5]),
    (["950", "1.1k", "3M", "1.2B", "2B"], "", [950, 1100, 3e6, 1.2e9, 2e9]),
    (["€1.5M", "€500K", "€0"], "€", [1.5e6, 5e5, 0]),
    (["12.5%", "3%"], "%", [0.125, 0.03]),
    (["1.50", "20", " ", "?"], None, [1.5, 20, NAN, NAN]),
    (["13:45:10", "00:00:05", "9:30"], "h:mm", [49_510, 5, 34_200]),
    (["1:45 PM", "12:05 AM"], "h:mm", [49_500, 300]),
    (["1 day, 2:00:00", "36:00:00", "0"], "h:mm", [93_600, 129_600, 0]),
    (["1h 30m", "45m", "2h"], "h:mm", [5400, 2700, 7200]),
    (["59:58", "1:00:03"], "m:ss", [3598, 3603]),
    (["2021-03", "2020-12"], None, days("2021-03-01", "2020-12-01")),
    (["Mar-2021", "Dec-2020"], None, days("2021-03-01", "2020-12-01")),
    (["Dec-11", "Jan-65"], None, days("2011-12-01", "1965-01-01")),
    (["2021Q3", "Q1 2020"], None, days("2021-07-01", "2020-01-01")),
    (["2021-W09", "2020-W01"], None, days("2021-03-01", "2019-12-30")),
]


@pytest.mark.parametrize(("cells", "unit", "values"), FOUND)
def test_a_csv_and_a_frame_give_the_same_values(csv_of, prepared, converted, cells, unit, values):
    for source in (csv_of(table(cells * 10)), pd.DataFrame(table(cells * 10))):
        info, rows = prepared(source)
        assert column_x(info).unit == unit
        assert_array_equal(rows["x"][: len(cells)], values)
        typed, counts = converted(source, info.features)
        assert_array_equal(typed["x"], rows["x"])
        assert not counts.notices()


@pytest.mark.parametrize(("cells", "unit", "values"), FOUND)
def test_a_run_of_format_1_keeps_them_as_categories(cells, unit, values):
    settings = TableSettings(table=pa.table(table(cells * 10)), target="y")
    assert column_x(prepare(settings, seed=0, legacy=True).info).kind == "category"


def test_a_run_of_format_1_keeps_its_strays(csv_of):
    settings = TableSettings(table=csv_of(table(["$(5)", "2k", *range(2, 80, 2)])), target="y")
    assert_array_equal(prepare(settings, seed=0, legacy=True).shards[0]()["x"][:2], [NAN, NAN])
    assert_array_equal(prepare(settings, seed=0).shards[0]()["x"][:2], [-5, 2000])


@pytest.mark.parametrize(
    "cells",
    [
        ["12A", "14A", "7A"],
        ["12A", "12B", "3K", "14"],
        ["3G", "4G", "5G"],
        ["512B", "4K", "1M"],
        ["401k", "403b", "457b"],
        ["1st", "2nd", "3rd"],
        ["1Story", "2Story", "1.5Fin"],
        ["007 AB", "012 AB"],
        ["RM101", "RM102"],
        ["12 Main St", "4 High St"],
        ["18-24", "25-34"],
        ["2009-10", "2010-11", "2011-12"],
        ["Mar-01", "Apr-15", "May-31"],
        ["16:9", "4:3"],
        ["0/1", "1/1"],
    ],
)
def test_codes_stay_codes(csv_of, prepared, cells):
    info, rows = prepared(csv_of(table(cells * 10)))
    assert rows["x"][: len(cells)].to_pylist() == cells
    assert column_x(info).reason == "text"


@pytest.mark.parametrize(
    "cells", [["500 g", "1.2 kg"], ["$5", "€7"], ["800m", "5k"], ["3 days", "2 weeks"]]
)
def test_mixed_units_stay_text_with_a_notice(csv_of, prepared, cells):
    info, _ = prepared(csv_of(table(cells * 10)))
    assert column_x(info).kind == "category"
    assert any("'x'" in notice and "other units" in notice for notice in info.notices)


@pytest.mark.parametrize(("unit", "rare"), [("GB", "1 TB"), ("years", "10+ years")])
def test_among_few_amounts_a_rare_level_is_kept(csv_of, prepared, unit, rare):
    _, rows = prepared(csv_of(table([rare] * 3 + [f"{n} {unit}" for n in (2, 4, 8)] * 40)))
    assert rows["x"][2:4].to_pylist() == [rare, f"2 {unit}"]


def test_a_rare_other_unit_is_missing_and_counted(csv_of, prepared, converted):
    info, rows = prepared(csv_of(table(["9.5 km/kg", *(f"{n}.5 kmpl" for n in range(39))])))
    assert_array_equal(rows["x"][:2], [NAN, 0.5])
    assert any("unreadable" in notice and "1 in 'x'" in notice for notice in info.notices)
    typed, counts = converted(csv_of(table(["7 KMPL", "7", "7 mpg"])), info.features)
    assert_array_equal(typed["x"], [7, 7, NAN])
    assert counts.unreadable == {"x": 1}


def test_a_frames_decimals_beside_floats_are_numbers_and_its_digits_are_not(prepared):
    _, rows = prepared(pd.DataFrame(table([Decimal("1.25"), 0.0] * 10)))
    assert_array_equal(rows["x"][:2], [1.25, 0])
    assert column_x(prepared(pd.DataFrame(table(["101", "-1", "n.a."] * 10)))[0]).codes


def test_a_frames_ambiguous_comma_is_read_as_in_a_csv_with_a_notice(prepared):
    frame = pd.DataFrame(table(["12,500 km", "950 km"] * 10))
    info, rows = prepared(frame)
    assert rows["x"][0].as_py() == 12_500
    assert any("'x'" in notice and "--decimal ," in notice for notice in info.notices)
    info, rows = prepared(frame, decimal=",")
    assert (rows["x"][0].as_py(), info.notices) == (12.5, ())


def test_stored_times_and_durations_are_seconds(prepared, converted, tmp_path):
    cells = [(time(n, 30), timedelta(hours=3 * n, seconds=5), n % 2) for n in range(24)]
    book = openpyxl.Workbook()
    for row in [("at", "wait", "y"), *cells]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    frame = pd.DataFrame(cells, columns=["at", "wait", "y"])
    frame.to_csv(tmp_path / "t.csv", index=False)
    sources = frame, tmp_path / "t.xlsx", tmp_path / "t.csv"
    for source in sources:
        info, rows = prepared(source)
        for typed in (rows, *(converted(other, info.features)[0] for other in sources)):
            assert_array_equal(typed["at"], np.arange(24) * 3600 + 1800)
            assert_array_equal(typed["wait"], np.arange(24) * 10_800 + 5)


def test_months_can_split_the_rows(csv_of, prepared):
    months = pd.period_range("2015-01", periods=60, freq="M").strftime("%b-%Y")[::-1]
    _, rows = prepared(csv_of(table(list(months))), time="x")
    assert np.flatnonzero(rows[FOLD].to_numpy() == TEST).tolist() == list(range(6))


RATES = np.linspace(5, 25, 41)


@pytest.mark.parametrize(
    ("train", "new", "values", "rescaled"),
    [
        ([f"{v}%" for v in RATES], ["13.5", "0.135", "13.5%", "1350%"], [0.135] * 3 + [13.5], 1),
        ([f"{v}%" for v in RATES], [13.5, 0.26, 27.0, 0.0], [0.135, 0.26, 0.27, 0], 2),
        ([f"{v:.3f}%".replace(".", ",") for v in RATES], [13.5], [0.135], 1),
        ([f"{v * 10}%" for v in RATES], [1.35, 135.0], [1.35, 1.35], 1),
        (RATES, ["13.5%", "13.5", "0.135"], [13.5, 13.5, 0.135], 1),
        (RATES * 5 - 25, ["13.5%", "0.5%"], [13.5, 0.5], 2),
        (RATES / 20 - 0.25, ["13.5%", "0.5%"], [0.135, 0.005], 0),
    ],
)
def test_a_percent_sign_may_come_or_go(csv_of, prepared, converted, train, new, values, rescaled):
    info, _ = prepared(csv_of(table(train), ";"), decimal="," if "," in str(train[0]) else ".")
    for size in (1, 10):
        typed, counts = converted(pa.table(table(new)), info.features, rows=size)
        assert_allclose(typed["x"], values)
        assert counts.rescaled.total() == rescaled
        assert any("percent sign" in notice for notice in counts.notices()) == bool(rescaled)


@pytest.mark.parametrize(
    ("write", "scale"),
    [
        ("{} kg".format, 1),
        ("$({:,.2f})".format, -1),
        ("{}k".format, 1000),
        ("{}:00:00".format, 3600),
        ("{}.0".format, 1),
    ],
)
def test_a_target_of_amounts_is_a_regression(csv_of, prepared, write, scale):
    columns = table([write(n) for n in range(40, 100)], "y")
    for source in (csv_of(columns), pa.table(columns)):
        info, rows = prepared(source, test=source)
        assert info.target.task == "regression"
        assert_array_equal(rows[LABEL], np.tile(np.arange(40, 100) * scale, 2))


def test_a_test_file_may_lose_the_targets_percent_sign(csv_of, prepared):
    train = csv_of(table([f"{v}%" for v in RATES], "y"))
    info, rows = prepared(train, test=csv_of(table(RATES, "y")))
    assert_allclose(rows[LABEL], np.tile(RATES / 100, 2))
    assert any("41 in 'y'" in notice for notice in info.notices)


@pytest.mark.parametrize("labels", [["36 months", "60 months"], ["1 star", "2 stars", "3 stars"]])
def test_a_few_amounts_are_classes_as_they_were_written(csv_of, prepared, labels):
    assert prepared(csv_of(table(labels * 20, "y")))[0].target.classes == tuple(labels)


@pytest.mark.parametrize("task", [None, "regression"])
@pytest.mark.parametrize(
    ("form", "stray"), [("{}", "<1.0"), ("{} kg", "500 g"), ("${}", "€5"), ("{} kg", "trace")]
)
def test_a_numeric_target_with_much_text_names_a_cell(csv_of, prepared, task, form, stray):
    columns = table(([form.format(n / 2) for n in range(46)] + [stray] * 4) * 4, "y")
    for source in (csv_of(columns), pa.table(columns)):
        with pytest.raises(InputError, match=f"8% .* such as '{stray}'.*--task multiclass"):
            prepared(source, task=task)
    assert len(prepared(source, task="multiclass")[0].target.classes) == 47


def test_a_target_of_declared_digits_says_why_it_is_classes(prepared):
    info, _ = prepared(pa.table(table([str(n) for n in range(30)] * 4, "y")))
    assert "numbers written as text; give --task regression" in info.target.reason
