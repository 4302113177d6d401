"""The files of statistics packages: SAS, SPSS, Stata and Weka. Each is held in memory."""

import csv
import io
import re

import numpy as np
import pyarrow as pa

from danetune.installation import require_extra
from danetune.tables.readers.cells import kinds_of, to_array, whole
from danetune.tables.readers.files import File
from danetune.tables.readers.source import InMemory, Source, translating_read_errors

# How each format starts, its name, and its function in pyreadstat.
_BINARY = [
    (rb"\0{12}\xc2\xea\x81\x60", "SAS", "read_sas7bdat"),
    (rb"HEADER RECORD\*{7}LIB", "SAS transport", "read_xport"),
    (rb"\$FL[23]@\(#\)", "SPSS", "read_sav"),
    (rb"(?s).{40}ASCII SPSS PORT FILE", "SPSS portable", "read_por"),
    (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "Stata", "read_dta"),
]
_ARFF = re.compile(r"(?:\s*+%.*+)*+\s*@relation\s", re.IGNORECASE)
_WAY_OUT = "Export it as CSV."


def binary_format(magic: bytes) -> tuple[str, str] | None:
    return next(((name, call) for start, name, call in _BINARY if re.match(start, magic)), None)


def open_binary(file: File, name: str, call: str) -> Source:
    """Read as its CSV export would be, with each labelled value replaced by its label.

    Labels may cover some values only, such as 99 for "refused", so a column's type says little.
    """
    require_extra("readstat", f"Reading {file.name} as {name} data")
    import pyreadstat

    errors = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError
    with (
        translating_read_errors(f"{file.name} as {name} data", *errors, advice=_WAY_OUT),
        file.unpacked() as stream,
    ):
        read = getattr(pyreadstat, call)
        columns, about = read(io.BytesIO(stream.read()), output_format="dict")
    arrays, values = {}, []
    for column, cells in columns.items():
        labels = about.variable_value_labels.get(column, {})
        values.append(labelled := [labels.get(cell) or whole(cell) for cell in cells])
        arrays[column] = to_array(labelled, kinds_of(labelled))
    return InMemory(file.name, pa.table(arrays), declared=False, values=values)


def is_arff(head: str) -> bool:
    return _ARFF.match(head) is not None


def open_arff(file: File, encoding: str) -> Source:
    from scipy.io import arff

    errors = ValueError, NotImplementedError, IndexError, StopIteration, csv.Error
    limit = csv.field_size_limit()
    try:
        with (
            translating_read_errors(f"{file.name} as ARFF", *errors, advice=_WAY_OUT),
            file.unpacked() as raw,
            io.TextIOWrapper(raw, encoding) as text,
        ):
            rows, about = arff.loadarff(text)
    finally:
        csv.field_size_limit(limit)  # SciPy lifts it for the whole process
    arrays = [_arff_array(rows[name]) for name in about.names()]
    return InMemory(file.name, pa.table(arrays, names=about.names()))


def _arff_array(cells: np.ndarray) -> pa.Array:
    if cells.dtype.kind == "S":
        return pa.array(cells.astype(str), mask=cells == b"?")
    return pa.array(cells.astype("M8[s]") if cells.dtype.kind == "M" else cells, from_pandas=True)
