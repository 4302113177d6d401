"""The short path gives the typed cells of a table, or gives up."""

import os
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables import record_cells
from danetune.tables.readers import open_table
from danetune.tables.readers.mixed import with_types_apart
from danetune.tables.record_reader import RecordReader
from danetune.tables.schema import MIXED_ZONES, NO_HOURS, NO_ZONE, Column, Schema
from danetune.tables.typed import convert
from support.cells import cell

CASES = int(os.environ.get("FUZZ_CASES", 60))
NUMBER = {"kind": "number", "syntax": 2}
DATE = {"kind": "date", "syntax": 2}
COLUMNS = {
    "format 1": {"kind": "number"},
    "number": NUMBER | {"sizes": (0, 40, 100)},
    "comma": NUMBER | {"decimal": ","},
    "constrained": NUMBER | {"monotone": "+"},
    "kg": NUMBER | {"unit": "kg"},
    "dollars": NUMBER | {"unit": "$", "decimal": "."},
    "multiplied": NUMBER | {"unit": ""},
    "percent": NUMBER | {"unit": "%", "sizes": (0.02, 0.15, 0.4)},
    "hours": NUMBER | {"unit": "h:mm"},
    "laps": NUMBER | {"unit": "m:ss"},
    "boolean": {"kind": "boolean"},
    "category": {"kind": "category"},
    "codes": {"kind": "category", "codes": True},
    "text": {"kind": "category", "text": True},
    "date of format 1": {"kind": "date", "day_first": False},
    "day": DATE | {"timezone": NO_HOURS, "day_first": True, "last_year": 2030},
    "local": DATE | {"timezone": NO_ZONE},
    "Paris": DATE | {"timezone": "Europe/Paris", "day_first": True},
    "anywhere": DATE | {"timezone": MIXED_ZONES, "monotone": "+"},
}
OPTIONS = [
    *[{}] * 4,
    {"decimal": ",", "day_first": True},
    {"decimal": ".", "day_first": False, "timezone": "America/New_York"},
    {"timezone": "Europe/Paris"},
]


def schema_of(kind):
    """`other` is not read, but may show the notation."""
    columns = Column(name="x", **COLUMNS[kind]), Column(name="other", **COLUMNS[kind])
    return Schema(columns=columns, separator=";")


def as_a_table(table, schema, options):
    source = with_types_apart(table, open_table(table, options), schema.names())
    typed, counts = convert(source.read(), schema, source, options, {"other"})
    return typed["x"].to_pylist(), counts.notices()


def by_short_path(reader, records, options):
    return reader.read(records, reader.layout("the list", records), options).get("x")


@pytest.mark.parametrize("kind", COLUMNS)
def test_what_it_accepts_a_table_reads_alike_and_with_no_notice(kind):
    schema, rng, accepted = schema_of(kind), random.Random(kind), 0
    reader = RecordReader(schema, ["x"], lambda source: source)
    for _ in range(CASES):
        options = ReadOptions(**rng.choice(OPTIONS))
        names = ["x", "other"][: rng.randint(1, 2)]
        records = [
            {name: cell(rng, schema.columns[0]) for name in names}
            for _ in range(rng.choice([1, 1, 2, 3]))
        ]
        if short := by_short_path(reader, records, options):
            accepted += 1
            cells, notices = as_a_table(records, schema, options)
            assert not notices, (records, options)
            np.testing.assert_array_equal(short, cells, f"{records} {options}")
    assert CASES / 10 < accepted < CASES


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("number", [7, 0.5, True, np.int8(3), Decimal("1.5"), "37.885", "1e-05", None, "", "NA"]),
        ("comma", ["1,5", "1.234,50", 1.234]),
        ("kg", ["74.5 kg", "74.512 kg", "-3kg"]),
        ("dollars", ["$1,076.25", "$(12.50)", "$1.2M"]),
        ("percent", ["13.5%", 0.135]),
        ("hours", ["13:45", "13:45:10", time(13, 45)]),
        ("codes", [117961, "007", 10.0, "NA"]),
        ("day", ["2024-03-01", "01/03/2024", "1 Mar 2024", "2024-03", date(2024, 3, 1)]),
        ("Paris", ["2024-03-01T10:00:00Z", "1/3/2024 1:05 PM", pd.Timestamp(0, tz=UTC)]),
    ],
)
def test_it_accepts_the_usual_cells(kind, cells):
    schema, options = schema_of(kind), ReadOptions()
    reader = RecordReader(schema, ["x"], lambda source: source)
    for records in ([{"x": each}] for each in cells):
        short = by_short_path(reader, records, options)
        np.testing.assert_equal((short, []), as_a_table(records, schema, options))


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("number", [1.234, "0,5", True, 2**53 + 1, np.float32(0.1), None]),
        ("comma", [1.234, "NA", 7]),
        ("category", [1e16, "a", 2.5, None]),
        ("text", [10.0, " a ", np.nan]),
        ("day", [date(2024, 3, 1), datetime(2024, 3, 1, 15)]),
        ("Paris", [datetime(2024, 3, 1, 15, tzinfo=UTC), datetime(2024, 3, 1, 15)]),
    ],
)
def test_the_types_of_other_cells_do_not_change_a_cell(kind, cells):
    schema, options = schema_of(kind), ReadOptions()
    alone = [as_a_table({"x": each}, schema, options)[0][0] for each in cells]
    frame = pd.DataFrame({"x": cells}, dtype=object).rename_axis("row")
    for table in ([{"x": each} for each in cells], {"x": cells}, frame):
        np.testing.assert_equal(as_a_table(table, schema, options), (alone, []))


def test_a_lone_point_is_not_guessed_where_training_had_it_for_thousands():
    schema, options = schema_of("comma"), ReadOptions()
    assert as_a_table({"x": ["1.234", "1.234,5"]}, schema, options)[0] == [1234, 1234.5]
    with pytest.raises(InputError, match=r"'1\.234' in column 'x'.*--decimal"):
        as_a_table({"x": "1.234"}, schema, options)
    assert as_a_table({"x": "1.234"}, schema, ReadOptions(decimal=","))[0] == [1234]


def test_what_a_column_remembers_is_bounded(monkeypatch):
    monkeypatch.setattr(record_cells, "_REMEMBERED", 4)
    read = record_cells.cell_reader(Column(name="x", kind="category"))
    assert [read(f" {n}", ReadOptions()) for n in range(9)] == [str(n) for n in range(9)]
    assert read.__self__._answers.cache_info().currsize == 4
    with pytest.raises(record_cells.UnsureError):
        read(" long" * 100, ReadOptions())
