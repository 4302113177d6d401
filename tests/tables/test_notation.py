import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from danetune.errors import InputError
from danetune.settings import TableSettings
from danetune.tables.dataset import LABEL
from danetune.tables.prepare import prepare
from danetune.tables.readers import source

Y = [0, 1] * 10


def day(month, number):
    return datetime(2024, month, number, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("separator", "cell", "other", "value"),
    [
        (",", "1.234", "7", 1.234),
        (",", "1,234", "7", 1234),
        (";", "1,234", "7", 1.234),
        (";", "1.234", "0,5", 1234),
        (";", "1.234", "0.5", 1.234),
        (";", "1,234", "0.5", 1234),
        (",", "1,234", "0,5", 1.234),
        ("\t", "1,234", "1,234,567", 1234),
    ],
)
def test_other_columns_and_the_separator_resolve_the_decimal_mark(
    csv_of, prepared, separator, cell, other, value
):
    _, rows = prepared(csv_of({"x": [cell, 5] * 10, "z": [other, 1] * 10, "y": Y}, separator))
    assert rows["x"][0].as_py() == value


@pytest.mark.parametrize(("separator", "cell"), [(";", "1.234"), ("\t", "1,234"), ("\t", "1.234")])
def test_an_ambiguous_decimal_mark_names_the_flag(csv_of, prepared, separator, cell):
    path = csv_of({"x": [cell, 5] * 10, "y": Y}, separator)
    with pytest.raises(InputError, match=f"'{cell}' in column 'x'.*--decimal"):
        prepared(path)
    assert prepared(path, decimal=cell[1])[1]["x"][0].as_py() == 1.234


def test_a_column_overrides_the_rest_of_its_file(csv_of, prepared):
    columns = {"x": ["1,234", "0,5"] * 10, "z": ["1,234", "0.5"] * 10, "y": Y}
    _, rows = prepared(csv_of(columns, ";"))
    assert (rows["x"][0].as_py(), rows["z"][0].as_py()) == (1.234, 1234)


def test_evidence_in_the_last_batch_applies_to_the_first(csv_of, prepared, monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", 64)
    _, rows = prepared(csv_of({"x": ["1.234"] * 199 + ["2,5"], "y": Y * 10}, ";"))
    assert rows["x"][0].as_py() == 1234


@pytest.fixture(params=["dict", "frame", "xlsx", "jsonl"])
def stored(request, tmp_path):
    """Saves columns in a form where each cell has a type of its own."""

    def save(columns):
        frame, path = pd.DataFrame(columns, dtype=object), tmp_path / f"rows.{request.param}"
        if request.param == "xlsx":
            frame.to_excel(path, index=False)
        elif request.param == "jsonl":
            path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
        return {"dict": columns, "frame": frame}.get(request.param, path)

    return save


@pytest.mark.parametrize(
    ("cells", "other", "options", "values"),
    [
        ([1.234, "0,5"], 7, {}, [1.234, 0.5]),
        ([-1.234, "n/a"], "0,5", {}, [-1.234, np.nan]),
        ([1.234, 0.5, "n/a", 2], 7, {"decimal": ","}, [1.234, 0.5, np.nan, 2]),
        ([1.234, "2.345", "1.000,5", 1.234e-7], 7, {}, [1.234, 2345, 1000.5, 1.234e-7]),
        ([*np.linspace(0.5, 9, 18).tolist(), "0,5", "1,234"], 7, {}, [9, 0.5, 1.234]),
        ([1.234, "0.5", "2.345", 1.5], "0,5", {}, [1.234, 0.5, 2.345, 1.5]),
    ],
)
def test_a_stored_number_keeps_its_value_and_says_nothing_of_the_strings(
    stored, prepared, converted, cells, other, options, values
):
    table = stored({"x": cells * (20 // len(cells)), "z": [other, 1] * 10, "y": Y})
    info, rows = prepared(table, **options)
    np.testing.assert_array_equal(rows["x"][-len(values) :], values)
    np.testing.assert_array_equal(converted(table, info.features, **options)[0]["x"], rows["x"])


def test_a_run_of_format_1_reads_a_mixed_column_as_it_did(stored):
    settings = TableSettings(
        table=stored({"x": [1.234, "0,5", "2,5", "3,5"] * 5, "y": Y}), target="y"
    )
    dataset = prepare(settings, seed=0, legacy=True)
    (column,), rows = dataset.info.features.columns, dataset.shards[0]()
    assert rows["x"][0].as_py() == (1234 if column.kind == "number" else "1.234")


def test_a_comma_among_stored_numbers_is_for_thousands_with_a_notice(stored, prepared):
    info, rows = prepared(stored({"x": [0.5, "1,234"] * 10, "y": Y}))
    assert rows["x"][1].as_py() == 1234
    assert "1,234 was read as 1234" in " ".join(info.notices)


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_a_stored_label_keeps_its_value(stored, prepared, task):
    info, rows = prepared(stored({"x": [1, 2, 4, 8] * 5, "y": [1.234, "0,5"] * 10}), task=task)
    assert float(info.target.decode(rows[LABEL].to_numpy())[0].as_py()) == 1.234


def test_a_stored_number_among_codes_keeps_its_spelling(stored, prepared):
    _, rows = prepared(stored({"x": [250.001, "V45"] * 10, "y": Y}), decimal=",")
    assert rows["x"][0].as_py() == "250.001"


def test_a_later_file_may_have_another_dialect(csv_of, prepared, converted):
    info, _ = prepared(csv_of({"x": ["1.234", "2,5"] * 10, "c": list("ab") * 10, "y": Y}, ";"))

    def first(cells, separator):
        path = csv_of({"x": cells, "c": ["a"] * len(cells)}, separator)
        return converted(path, info.features)[0]["x"][0].as_py()

    assert first(["1.234"], ";") == 1234
    assert first(["1.234"], ",") == 1.234
    assert first(["1.234", "2.5"], ";") == 1.234


def test_the_target_and_the_weights_follow_the_file(csv_of, prepared):
    cells = [f"1.{n}00" for n in range(10)] * 2
    _, rows = prepared(csv_of({"x": ["0,5", 1] * 10, "w": cells, "y": cells}, ";"), weight="w")
    assert rows[" label"][1].as_py() == rows[" weight"][1].as_py() == 1100


def test_an_ambiguous_date_order_names_the_flags(csv_of, prepared):
    path = csv_of({"at": ["01/02/2024", "03/04/2024"] * 10, "y": Y})
    with pytest.raises(InputError, match=r"'01/02/2024'.*--day-first or --month-first"):
        prepared(path)
    assert prepared(path, day_first=True)[1]["at"][0].as_py() == day(2, 1)
    assert prepared(path, day_first=False)[1]["at"][0].as_py() == day(1, 2)


def test_both_orders_in_one_column_are_refused(csv_of, prepared):
    with pytest.raises(InputError, match="day first and others the month"):
        prepared(csv_of({"at": ["13/02/2024", "02/13/2024"] * 10, "y": Y}))


def test_the_order_is_fixed_at_fit(csv_of, prepared, converted):
    info, _ = prepared(csv_of({"at": ["01/02/2024", "13/02/2024"] * 10, "x": Y, "y": Y}))
    one_row = csv_of({"at": ["03/04/2024"], "x": [0]})
    assert converted(one_row, info.features)[0]["at"][0].as_py() == day(4, 3)
    other_way = csv_of({"at": ["03/04/2024", "12/25/2024"], "x": [0, 1]})
    with pytest.raises(InputError, match="--month-first"):
        converted(other_way, info.features)
    assert converted(other_way, info.features, day_first=False)[0]["at"][0].as_py() == day(3, 4)
