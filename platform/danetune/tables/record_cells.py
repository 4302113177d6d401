"""Type one Python value as `typed.type_columns` would, or raise `UnsureError`.

Only the plainest cells are parsed here. For any other spelling, `type_columns` reads a sample once,
and its answer is remembered. No cell that would cause a notice or an error is ever accepted.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from danetune.settings import ReadOptions
from danetune.tables.cells.dates import EARLIEST, LATEST
from danetune.tables.cells.levels import is_canonical
from danetune.tables.cells.numbers import LARGEST, POINT_OR_THOUSANDS
from danetune.tables.cells.zones import stamp_to_local
from danetune.tables.notation import Notation
from danetune.tables.schema import CLOCKS, MINUTES_SECONDS, Column, Mark
from danetune.tables.typed import type_columns

CellReader = Callable[[Any, ReadOptions], Any]

# What a column remembers: so many answers, for cells of up to so many characters.
_REMEMBERED, _LONGEST = 1024, 200
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][+-]?\d{1,2})?", re.ASCII)
_AMOUNT = re.compile(r"(\D*)(\d[\d.,]{0,19})(\D*)", re.ASCII)
_DIGIT, _DECIMALS = re.compile(r"\d"), re.compile(r"(?<=[.,])\d*$")
_ONES, _NO_MARKS = str.maketrans("023456789", "1" * 9), str.maketrans("", "", ".,")
# With more, a product with a multiplier may be rounded to another whole number.
_EXACT_DIGITS = 14
_DURATION = re.compile(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_STAMP = re.compile(
    r"(?P<day>[^:]*[T ])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:\.(?P<part>\d{1,9}))?)?"
    r"(?: ?(?P<half>[AP]M)|(?P<zone>Z|(?P<hours>[+-][01]\d):?(?P<minutes>[0-5]\d)))?",
    re.ASCII,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)(?:[T ]00:00)?", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?: 00:00)?", re.ASCII)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


class UnsureError(Exception):
    """The cell has to be read as part of a table."""


def cell_reader(column: Column) -> CellReader:
    if column.kind == "category":
        return _Levels(column).text if column.text else _Levels(column).read
    return {"number": _Numbers, "date": _Dates, "boolean": _Reader}[column.kind](column).read


class _Reader:
    def __init__(self, column: Column) -> None:
        self._column = column
        # Percent signs and time zones are the subclasses' business.
        self._bare = column.model_copy(update={"sizes": None, "timezone": "UTC"})
        self._answers = lru_cache(_REMEMBERED, typed=True)(self._answer)

    def read(self, cell: object, options: ReadOptions) -> Any:
        return self._as_a_table(_builtin(cell))

    def _as_a_table(
        self, cell: object, decimal: Mark | None = None, day_first: bool | None = None
    ) -> Any:
        if type(cell) is str and len(cell) <= _LONGEST:
            answer = self._answers(cell, decimal, day_first)
        elif cell is None or (type(cell) is float and math.isnan(cell)):
            answer = "" if self._column.kind == "category" else math.nan
        elif type(cell) in (bool, float) or (type(cell) is int and abs(cell) < 2**63):
            answer = self._answers(cell, decimal, day_first)
        else:
            answer = None
        if answer is None:
            raise UnsureError
        return answer

    def _answer(self, cell: object, decimal: Mark | None, day_first: bool | None) -> Any:
        """None if the cell causes a notice."""
        notation = Notation(None, ReadOptions(decimal=decimal, day_first=day_first), ())
        typed, counts = type_columns(pa.table({self._bare.name: [cell]}), [self._bare], notation)
        return None if counts.notices() else typed[0][0].as_py()


class _Levels(_Reader):
    def read(self, cell: object, options: ReadOptions) -> Any:
        if type(cell) is int and abs(cell) < 2**63:
            return str(cell)
        if type(cell) is str and is_canonical(cell, codes=self._column.codes):
            return cell
        return self._as_a_table(_builtin(cell))

    def text(self, cell: object, options: ReadOptions) -> Any:
        if type(cell) is not str:
            return self.read(cell, options)
        cell.encode()  # Arrow refuses half a surrogate pair, and so does this.
        return cell


class _Spelling(NamedTuple):
    """The value of a cell is sign * digits * 10 ** power, before any percent sign."""

    sign: int
    power: int


class _Numbers(_Reader):
    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self._spellings = lru_cache(_REMEMBERED)(self._spelling)
        # Beyond its training range, a percentage with no sign may be rescaled.
        sizes = column.sizes if column.unit == "%" else None
        self._low, self._high = (sizes[0], min(sizes[2], LARGEST)) if sizes else (0.0, LARGEST)

    def read(self, cell: Any, options: ReadOptions) -> Any:
        if type(cell) is float or type(cell) is int:
            if self._low <= abs(cell) <= self._high or not cell:
                return float(cell)
            if type(cell) is int or not math.isnan(cell):
                raise UnsureError
        elif type(cell) is str and _DIGIT.search(cell):
            value = self._parse(cell, options)
            if "%" not in cell:
                return self.read(value, options)
            if self._column.sizes and self._column.unit != "%":
                raise UnsureError
            return value / 100
        elif isinstance(cell, bool | np.float32 | Decimal) and math.isfinite(cell):
            return self.read(float(cell), options)
        elif isinstance(cell, np.generic):
            return self.read(_builtin(cell), options)
        elif type(cell) in (time, timedelta) and self._column.unit in CLOCKS:
            span = (
                cell if type(cell) is timedelta else datetime.combine(_EPOCH, cell, None) - _EPOCH
            )
            return self.read(span // _MICROSECOND / 1e6, options)
        return self._as_a_table(cell)

    def _parse(self, cell: str, options: ReadOptions) -> float:
        """1.234 has a point unless the column had commas. The caller looks at the other cells."""
        mark = options.decimal
        favours_point = (mark or self._column.decimal) != ","
        if _NUMBER.fullmatch(cell) and (favours_point or not POINT_OR_THOUSANDS.fullmatch(cell)):
            return float(cell)
        if self._column.unit in CLOCKS and (clock := _DURATION.fullmatch(cell)):
            first, second, third = clock.groups()
            if third is None and self._column.unit == MINUTES_SECONDS:
                return 60.0 * int(first) + int(second)
            return 3600.0 * int(first) + 60 * int(second) + int(third or 0)
        if len(cell) > _LONGEST or not (parts := _AMOUNT.fullmatch(cell)):
            raise UnsureError
        before, number, after = parts.groups()
        sample = ("0" if number[0] == "0" else "1") + number[1:].translate(_ONES)
        spelling = self._spellings(before, sample, after, mark or ".")
        # Else it may be either of two numbers, which only a whole table can decide.
        is_decided = mark or (favours_point and "," not in number)
        if not spelling or not (
            is_decided or spelling == self._spellings(before, sample, after, ",")
        ):
            raise UnsureError
        return spelling.sign * float(f"{number.translate(_NO_MARKS)}e{spelling.power}")

    def _spelling(self, before: str, number: str, after: str, mark: Mark) -> _Spelling | None:
        """What a table makes of this sample holds for any other digits in its place."""
        value, digits = (
            self._answer(before + number + after, mark, None),
            number.translate(_NO_MARKS),
        )
        decimals = _DECIMALS.search(number)
        divisor = 100 if "%" in before + after else 1
        for power in (
            -len(decimals[0]) if decimals else 0,
            *range(_EXACT_DIGITS - len(digits) + 1),
        ):
            if value is not None and abs(value) == float(f"{digits}e{power}") / divisor:
                return _Spelling(int(math.copysign(1, value)), power)
        return None


class _Dates(_Reader):
    def read(self, cell: Any, options: ReadOptions) -> Any:
        if type(cell) is str and (stamp := _STAMP.fullmatch(cell)):
            midnight = _within_limits(self._day(stamp["day"] + "00:00", options))
            return self._local(*_stamp(midnight, stamp), options)
        if type(cell) is str and ":" not in cell:
            return self._day(cell, options)
        if type(cell) is date:
            return _within_limits((cell - _EPOCH.date()).days * 86_400.0)
        # A Timestamp of pandas is a datetime, and so is its NaT, which has NaN nanoseconds.
        if isinstance(cell, datetime) and getattr(cell, "nanosecond", 0) == 0:
            return self._local(*_instant(cell), options)
        if isinstance(cell, str):
            raise UnsureError
        return self._as_a_table(_builtin(cell))

    def _day(self, text: str, options: ReadOptions) -> float:
        first = self._column.day_first if options.day_first is None else options.day_first
        if parts := _YEAR_FIRST.fullmatch(text):
            year, month, day = parts.groups()
        elif first is not None and (parts := _YEAR_LAST.fullmatch(text)):
            day, month, year = parts.group(1, 3, 4) if first else parts.group(3, 1, 4)
        else:
            seconds: float = self._as_a_table(text, None, bool(first))
            if (
                first is None
                and not math.isnan(seconds)
                and seconds != self._as_a_table(text, None, True)
            ):
                raise UnsureError
            return seconds
        return _within_limits((datetime(int(year), int(month), int(day)) - _EPOCH).days * 86_400.0)

    def _local(self, micros: int, offset: float | None, options: ReadOptions) -> float:
        return _within_limits(stamp_to_local(micros / 1e6, offset, self._column, options.timezone))


def _stamp(midnight: float, parts: re.Match[str]) -> tuple[int, float | None]:
    """Epoch microseconds, and the written offset."""
    hour, offset = int(parts["hour"]), 0
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "PM")
    if hours := parts["hours"]:
        offset = 3600 * int(hours) + 60 * int(hours[0] + parts["minutes"])
    seconds = int(midnight) + 3600 * hour + 60 * int(parts["minute"]) + int(parts["second"] or 0)
    micros = (seconds - offset) * 10**6 + int((parts["part"] or "")[:6].ljust(6, "0"))
    return micros, offset if parts["zone"] else None


def _instant(cell: datetime) -> tuple[int, float | None]:
    """As `_stamp`. A named zone's offset is NaN, since a table looks it up in its own way."""
    if (offset := cell.utcoffset()) is None:
        return (cell - _EPOCH) // _MICROSECOND, None
    if type(cell.tzinfo) not in (timezone, ZoneInfo) or offset % timedelta(minutes=1):
        raise UnsureError
    micros = (cell - _EPOCH.replace(tzinfo=UTC)) // _MICROSECOND
    return micros, offset.total_seconds() if type(cell.tzinfo) is timezone else math.nan


def _within_limits(seconds: float) -> float:
    if not EARLIEST < seconds < LATEST:
        raise UnsureError
    return seconds


def _builtin(cell: object) -> object:
    """Python's own value for a NumPy scalar, where a table reads the two alike."""
    if not isinstance(cell, np.generic):
        return cell
    if cell.dtype.kind not in "biuU" and cell.dtype != np.float64:
        raise UnsureError
    return cell.item()
