"""Dates and time stamps, as epoch seconds. A stamp with no offset is taken as UTC."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.periods import (
    full_years,
    match_periods,
    month_indices,
    month_starts,
    parse_periods,
)
from danetune.tables.cells.text import (
    Floats,
    Parsed,
    digits_to_floats,
    floats,
    is_text,
    matches,
    read_distinct,
    trimmed,
)
from danetune.tables.schema import LAST_YEAR

# Databases write 0001-01-01 and 9999-12-31 for "never". As values they would swamp any scale.
EARLIEST, LATEST = (float(np.datetime64(year, "s").astype(np.int64)) for year in ("1000", "9000"))

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?)?"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_UNAMBIGUOUS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    rf"{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
)
# These name the first part `day`, but it may be the month. With dots and a short year, all parts
# must have two digits: 1.2.10 is a version.
_AMBIGUOUS = (
    rf"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR}",
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
)

# Arrow reads an ISO 8601 stamp that has an offset and no minutes, so the patterns must too.
_WHOLE_HOUR = r"^(\d{4}-\d\d-\d\d[T ]\d\d)(Z|[+-]\d\d(?::?\d\d)?)$"


def read_dates(
    cells: pa.Array,
    day_first: Callable[[], bool],
    last_year: int = LAST_YEAR,
    *,
    periods: bool = False,
) -> Parsed:
    """`day_first` is called only if some cell puts the year last and the month in digits.

    With `periods`, a month, a quarter or a week is read as its first day.
    """
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _seconds(cells), 0
    if not is_text(cells):
        blank = pc.is_null(cells, nan_is_null=True)
        return np.full(len(cells), np.nan), blank.false_count

    def parse(text: pa.Array) -> Floats:
        values = _parse(text, day_first, last_year)
        if periods and (rest := np.isnan(values)).any():
            values[rest] = parse_periods(text.filter(rest), last_year)
        return values

    return read_distinct(cells, parse)


def written_years(cells: pa.Array) -> np.ndarray:
    """The distinct years of a column of dates, sorted. One written with two digits is below 100."""
    if is_text(cells):
        text = pc.utf8_lower(trimmed(pc.unique(cells)))
        found = [(rows, parts) for rows, parts, _ in _matches(text)]
        rest = np.ones(len(text), bool)
        for rows, _ in found:
            rest[rows] = False
        found += match_periods(text.filter(rest))
        years = [digits_to_floats(parts.field("year")) for _, parts in found]
    else:
        years = [floats(pc.year(cells.cast(pa.timestamp("s"), safe=False)).drop_null())]
    return np.unique(np.concatenate([[], *years])).astype(int)


def order_evidence(text: pa.Array) -> tuple[Counter[bool], str | None]:
    """Count the cells valid only day first (True) or month first, and give an ambiguous one."""
    text = trimmed(text)
    by_day, by_month = _by_pattern(text, lambda: True), _by_pattern(text, lambda: False)
    day, month = ~np.isnan(by_day), ~np.isnan(by_month)
    votes = Counter({True: int((day & ~month).sum()), False: int((month & ~day).sum())})
    ambiguous = text.filter(day & month & (by_day != by_month))
    return +votes, ambiguous[0].as_py() if len(ambiguous) else None


def _seconds(stamps: pa.Array) -> Floats:
    zone = getattr(stamps.type, "tz", None)
    return floats(stamps.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())) / 1e6


def _parse(text: pa.Array, day_first: Callable[[], bool], last_year: int) -> Floats:
    # Arrow reads ISO 8601 quickly, if the cells all have an offset or all lack one.
    stamps = pc.if_else(pc.greater(pc.binary_length(text), 13), text, None)
    for zone in (None, "UTC"):
        try:
            stamps[:32].cast(pa.timestamp("us", zone))
            values = _seconds(stamps.cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            continue
        rest = np.isnan(values)
        values[rest] = _by_pattern(text.filter(rest), day_first, last_year)
        return values
    values = _by_pattern(text, day_first, last_year)
    if (rest := np.isnan(values)).any() and (rest := rest & matches(text, _WHOLE_HOUR)).any():
        with_minutes = pc.replace_substring_regex(text.filter(rest), _WHOLE_HOUR, r"\1:00\2")
        values[rest] = _by_pattern(with_minutes, day_first)
    return values


def _by_pattern(
    text: pa.Array, day_first: Callable[[], bool], last_year: int = LAST_YEAR
) -> Floats:
    values = np.full(len(text), np.nan)
    for rows, parts, ambiguous in _matches(pc.utf8_lower(text)):
        day, month = parts.field("day"), parts.field("month")
        if ambiguous and not day_first():
            day, month = month, day
        days = _days(parts.field("year"), month, day, last_year)
        values[rows] = (days * 864e8 + _time_of_day(parts)) / 1e6
    return values


def _matches(text: pa.Array) -> Iterator[tuple[np.ndarray, pa.StructArray, bool]]:
    # Every pattern has two runs of digits, and this one is far quicker to compile.
    rows = np.flatnonzero(candidates := matches(text, r"\d\D+\d\d|\d\d\D+\d"))
    text = text.filter(candidates)
    for pattern in (*_UNAMBIGUOUS, *_AMBIGUOUS):
        if not len(rows):
            return
        parts = pc.extract_regex(text, f"^{_WEEKDAY}{pattern}{_CLOCK}$")
        matched = parts.is_valid().to_numpy(zero_copy_only=False)
        if matched.any():
            yield rows[matched], parts.filter(matched), pattern in _AMBIGUOUS
            rows, text = rows[~matched], text.filter(~matched)


def _days(years: pa.Array, months: pa.Array, days: pa.Array, last_year: int) -> Floats:
    """Days since 1970, or NaN for a day that the calendar lacks."""
    year, month, day = full_years(years, last_year), month_indices(months), digits_to_floats(days)
    start, end = (month_starts(year, np.nan_to_num(month) + later) for later in (0, 1))
    valid = (month >= 0) & (month < 12) & (day >= 1) & (day <= end - start)
    return np.where(valid, start + day - 1, np.nan)


def _time_of_day(parts: pa.StructArray) -> Floats:
    """Microseconds since the day began in UTC."""
    hour, minute, second, offset_hours, offset_minutes = (
        digits_to_floats(parts.field(name))
        for name in ("hour", "minute", "second", "offset_hours", "offset_minutes")
    )
    am, pm, west = (
        pc.equal(parts.field(name), value).to_numpy(zero_copy_only=False)
        for name, value in (("half", "am"), ("half", "pm"), ("sign", "-"))
    )
    valid = (hour <= 24) & (minute < 60) & (second <= 60)
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    minutes = hour * 60 + minute - np.where(west, -1, 1) * (offset_hours * 60 + offset_minutes)
    micros = floats(pc.utf8_rpad(pc.utf8_slice_codeunits(parts.field("part"), 0, 6), 6, "0"))
    return np.where(valid, (minutes * 60 + second) * 1e6 + micros, np.nan)
