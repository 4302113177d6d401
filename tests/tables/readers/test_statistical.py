import csv
import gzip
import io
import pickle
import sqlite3
from contextlib import closing
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import orc

from danetune.errors import InputError

FRAME = pd.DataFrame({"FEE": [1.5, np.nan], "N": [7.0, 8.0], "PLAN": ["plus", ""]})
GRID = [["FEE", "N", "PLAN"], [1.5, 7, "plus"], [None, 8, ""]]
ARFF = """% a comment

@RELATION clinic
@attribute 'blood level' numeric
@attribute ward {1,2}
@attribute state {'very sick',well}
@attribute seen date "yyyy-MM-dd"
@data
0.5,1,'very sick',2024-03-01
% another
?,2,?,?
"""


@pytest.fixture
def written(tmp_path):
    def write(call, frame=FRAME, **keys):
        getattr(pyreadstat, call)(frame, str(tmp_path / "made"), **keys)
        return (tmp_path / "made").read_bytes()

    return write


@pytest.mark.parametrize(
    ("call", "keys", "name"),
    [
        ("write_sav", {}, "SPSS"),
        ("write_sav", {"compress": True}, "SPSS"),
        ("write_por", {}, "SPSS portable"),
        ("write_dta", {}, "Stata"),
        ("write_dta", {"version": 10}, "Stata"),
        ("write_sas7bdat", {}, "SAS"),
        ("write_xport", {}, "SAS transport"),
        ("write_xport", {"file_format_version": 5}, "SAS transport"),
    ],
)
def test_read_whole_and_refused_by_name_if_cut_short(grid, written, call, keys, name):
    data = written(call, **keys)
    assert grid(data) == grid(gzip.compress(data)) == GRID
    with pytest.raises(InputError, match=f"as {name} data: .* Export it as CSV"):
        grid(data[:100])


def test_labels_dates_and_declared_missing_values(grid, written):
    frame = pd.DataFrame({"plan": [1, 2], "age": [41, 99], "fee": [-9, 2.5]})
    labels = {"plan": {1: "Zoë", 2: "plus"}, "age": {99: "refused"}}
    data = written(
        "write_sav",
        frame.assign(day=[date(2024, 3, 1), None]),
        variable_value_labels=labels,
        missing_ranges={"fee": [-9]},
    )
    assert grid(data)[1:] == [["Zoë", "41", None, date(2024, 3, 1)], ["plus", "refused", 2.5, None]]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_as_pandas_writes_it(grid, version):
    frame = pd.DataFrame({"plan": pd.Categorical(["b", None]), "at": datetime(2024, 3, 1, 4)})
    frame.to_stata(buffer := io.BytesIO(), write_index=False, version=version)
    at = datetime(2024, 3, 1, 4)
    assert grid(buffer.getvalue())[1:] == [["b", at], [None, at]]


@pytest.mark.parametrize("text", [ARFF, "\ufeff" + ARFF.replace("\n", "\r\n")])
def test_arff(opened, text):
    limit, source = csv.field_size_limit(), opened(text)
    assert source.read().to_pydict() == {
        "blood level": [0.5, None],
        "ward": ["1", "2"],
        "state": ["very sick", None],
        "seen": [datetime(2024, 3, 1), None],
    }
    assert source.declared
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    "rest",
    [
        "@attribute a string\n@data\nx\n",
        "@attribute a numeric\n@attribute b numeric\n@data\n{1 2}\n",
        "@attribute a numeric\n@attribute b numeric\n@data\n1\n",
        "@attribute a {x,y}\n@data\nz\n",
        "@attribute a numeric\n",
    ],
)
def test_arff_that_scipy_cannot_read_is_refused_by_name(grid, rest):
    with pytest.raises(InputError, match=r"as ARFF: .* Export it as CSV"):
        grid("@relation r\n" + rest)


def test_other_formats_are_refused_by_name(grid, tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("create table t (a)")
    np.save(array := io.BytesIO(), np.ones(3))
    orc.write_table(table := pa.table({"a": [1]}), columnar := io.BytesIO())
    with pa.ipc.new_stream(stream := io.BytesIO(), table.schema) as writer:
        writer.write(table)
    files = {
        "an SQLite database": (tmp_path / "db").read_bytes(),
        "a NumPy array": array.getvalue(),
        "an ORC file": columnar.getvalue(),
        "an Arrow stream": stream.getvalue(),
        "a Python pickle": gzip.compress(pickle.dumps(FRAME)),
        "a Zstandard archive": pa.compress(b"a,b\n", "zstd", asbytes=True),
    }
    for name, data in files.items():
        with pytest.raises(InputError, match=f"t.csv is {name}, .* Save the table as CSV"):
            grid(data)


@pytest.mark.parametrize("name", ["ORC", "FEA1", "Obj", "X", "@relationship", "%"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_name_that_starts_like_a_format_is_a_name(grid, name, encoding):
    data = f"{name},b\n1,2\n".encode(encoding)
    assert grid(data, encoding=encoding, expected=["b"]) == [[name, "b"], ["1", "2"]]
