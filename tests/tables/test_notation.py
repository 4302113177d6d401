from datetime import UTC, datetime

import pytest

from danetune.errors import InputError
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
