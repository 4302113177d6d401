"""Each cell of a request is typed as `predict` types a table of that one cell."""

import random

import numpy as np
import pytest

from danetune.errors import InputError
from danetune.serving.cells import CellReader
from danetune.serving.errors import RequestError
from danetune.settings import ReadOptions
from danetune.tables.readers import open_table
from danetune.tables.schema import Column, Schema
from danetune.tables.typed import InvalidCellCounts, convert

ANY = [None, "", "NA", "junk", True, False, 0, 1, 7, 1.234, 10.0, 1e-7, 1e20, 1e39, 2**60, 10**30]
NUMBERS = ["1.234", "1,234", "1,5", "0.5", "1.234,5", "1,234.5", " 12 ", "1,234 kg", "2.5 kg", "5%"]
DATES = ["01/02/2024", "13/02/2024", "02/13/2024", "5.3.2024", "Mon, 3/4/24 10:00", "5 Mar 2024"]
STAMPS = ["2024-03-05", "2024-03-05T10:00:00", "2024-03-05T10:00:00+02:00", "2024-03"]
RARE = ["1,234e3", "2024-03-05T10+02:00", "2024-03-05T10Z"]
CELLS = [*ANY, *NUMBERS, *DATES, *STAMPS, *RARE, "true", "Yes", "10.0", "007", "é"]
COLUMNS = [
    {"kind": "number"},
    {"kind": "number", "syntax": 2},
    {"kind": "number", "syntax": 2, "decimal": ","},
    {"kind": "number", "syntax": 2, "decimal": ".", "unit": "kg"},
    {"kind": "number", "syntax": 2, "unit": "%", "sizes": (0, 0.1, 1), "monotone": "+"},
    {"kind": "date", "syntax": 2, "timezone": "none"},
    {"kind": "date", "syntax": 2, "day_first": True, "timezone": "Europe/Paris"},
    {"kind": "date", "day_first": False},
    {"kind": "boolean"},
    {"kind": "category"},
    {"kind": "category", "codes": True},
    {"kind": "category", "text": True},
]
FLAGS = {"decimal": ",", "day_first": True, "timezone": "Asia/Tokyo"}
CASES = [(column, {}) for column in COLUMNS] + [(COLUMNS[n], FLAGS) for n in (3, 5, 7)]


def by_predict(cells, schema, options):
    source = open_table([{"a": cell} for cell in cells], options)
    typed, counts = convert(source.read(), schema, source, options)
    return typed["a"].to_pylist(), counts


def read(cells, column, flags=(), strict=False):
    schema = Schema(columns=[Column(name="a", **column)])
    reader = CellReader(schema, ["a"], ReadOptions(**dict(flags)), strict=strict)
    typed, counts = reader.table(rows := [{"a": cell} for cell in cells], 0)
    few, few_counts = reader.few_rows(rows)
    np.testing.assert_equal(few.cells["a"], typed["a"].to_pylist())
    assert few_counts == counts
    return typed["a"].to_pylist(), counts


@pytest.mark.parametrize(
    ("column", "flags"), CASES, ids=lambda own: "-".join(map(str, own.values()))
)
def test_a_cell_reads_as_it_does_alone_whatever_is_beside_it(column, flags):
    schema, options = Schema(columns=[Column(name="a", **column)]), ReadOptions(**flags)
    accepted, refused = [], []
    # Format 1 reads no unit, whatever the decimal mark, yet `predict` first asks for that mark.
    for cell in (c for c in CELLS if c != "1,234 kg" or "syntax" in column):
        try:
            accepted.append((cell, *by_predict([cell], schema, options)))
        except InputError:
            refused.append(cell)
    rng = random.Random(0)
    for size in (len(accepted), *[2] * 8):
        cells, values, counts = zip(*rng.sample(accepted, size), strict=True)
        typed, found = read(cells, column, flags)
        np.testing.assert_equal(typed, [value for (value,) in values])
        total = sum(counts, InvalidCellCounts())
        assert (found.unreadable, found.out_of_range) == (total.unreadable, total.out_of_range)
    for cell in refused:
        cells, place = [own for own, *_ in accepted], rng.randrange(len(accepted))
        with pytest.raises(RequestError) as caught:
            read([*cells[:place], cell, *cells[place:], cell], column, flags)
        assert (caught.value.row, caught.value.column) == (place, "a")


def test_one_rows_notation_does_not_decide_anothers():
    assert read(["1.234", "1,5", 1.234], {"kind": "number"})[0] == [1.234, 1.5, 1.234]
    with pytest.raises(RequestError, match=r"rows\[1\], column 'a': Day and month .* --day-first"):
        read(["13/02/2024", "01/02/2024"], {"kind": "date"})


@pytest.mark.parametrize(("cell", "fault"), [("junk", "cannot be read"), (1e39, "out of range")])
def test_strict_refuses_what_would_be_taken_as_missing(cell, fault):
    with pytest.raises(RequestError, match=rf"rows\[3\], column 'a': .*{fault}"):
        read([1, None, "NA", cell, "2"], {"kind": "number"}, strict=True)
