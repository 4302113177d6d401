"""Convert columns of Python values, from spreadsheets, JSON and object columns, to Arrow."""

import json
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

_EXACT = 2**53  # the largest magnitude up to which a float holds every integer


class _Long:
    """A marker type for an integer that fits int64 but is not exact as a float."""


_TYPES: list[tuple[set[type], pa.DataType]] = [
    ({bool}, pa.bool_()),
    ({int, _Long}, pa.int64()),
    ({int, float}, pa.float64()),
    ({date}, pa.date32()),
    ({date, datetime}, pa.timestamp("us")),
]


def kinds_of(values: Sequence[Any]) -> set[type]:
    """The Python types present. The sets of two batches can be merged by union."""
    kinds = set(map(type, values)) - {type(None)}
    if int in kinds:
        largest = max(abs(value) for value in values if type(value) is int)
        kinds.add(int if largest <= _EXACT else _Long if largest < 2**63 else str)
    return kinds


def to_array(values: Sequence[Any], kinds: set[type]) -> pa.Array:
    """A typed array where one type holds every value exactly, and text otherwise."""
    kind = next((arrow for types, arrow in _TYPES if kinds and kinds <= types), None)
    if kind is None:
        return to_texts(values)
    if kinds == {date, datetime}:
        values = [datetime(v.year, v.month, v.day) if type(v) is date else v for v in values]
    return pa.array(values, kind)


def crashes_arrow(values: Iterable[object]) -> bool:
    """NumPy's dates can, beside another type. `values` has no gap but None."""
    types = set(map(type, values)) - {type(None)}
    return np.datetime64 in types and len(types) > 1


def whole(cell: object) -> object:
    """For formats that keep every number as a float: 7.0 is 7."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= _EXACT:
        return int(cell)
    return cell


def to_texts(values: Iterable[object]) -> pa.Array:
    return pa.array([v if v is None or type(v) is str else _text(v) for v in values], pa.string())


def _text(value: object) -> str:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, skipkeys=True, default=str)
    return str(value)
