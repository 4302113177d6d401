"""Months, quarters, half-years and ISO weeks, each read as its first day."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.text import Floats, digits_to_floats, floats, matches

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NAMES = [name[:length] for length in (3, 4, 9) for name in _MONTHS.split()]
_MONTHS_IN = {"month": 1, "quarter": 3, "half": 6}
# Any other four digits are more likely part of a code.
_YEAR, _ANY_YEAR = r"(?P<year>(?:1[89]|2[01])\d\d)", r"(?P<year>(?:1[89]|2[01])\d\d|\d\d)"
_NAME, _NUMBER = r"(?P<month>[a-z]{3,9})\.?", r"(?P<month>\d\d?)"
_QUARTER, _WEEK = r"(?:q|qtr ?|quarter )(?P<quarter>[1-4])", r"(?:c?w|wk|kw|week) ?(?P<week>\d\d?)"
_GAP, _QUOTE = r"(?:[-/_ ]|, | - )?", r"['\x{2019}]"
_PATTERNS = (
    rf"{_YEAR}(?:[-/]|-?m|年){_NUMBER}月?",
    rf"{_NUMBER}[-/]{_YEAR}",
    rf"{_NAME}{_GAP}{_YEAR}",
    # With only a space, Mar 21 is a day.
    rf"{_NAME}(?:[-/]| ?{_QUOTE})(?P<year>\d\d)",
    rf"{_YEAR}{_GAP}{_QUARTER}",
    rf"{_QUARTER}{_GAP}{_YEAR}",
    rf"{_QUARTER}(?:[-/ ]| ?{_QUOTE})(?P<year>\d\d)",
    rf"(?P<quarter>[1-4])q{_GAP}{_ANY_YEAR}",
    rf"{_YEAR}{_GAP}h(?P<half>[12])",
    rf"h(?P<half>[12]){_GAP}{_YEAR}",
    rf"{_YEAR}{_GAP}{_WEEK}(?:-(?P<weekday>[1-7]))?",
    rf"{_WEEK}(?:[-/ ]|, ){_YEAR}",
    rf"{_YEAR}{_GAP}{_NAME}",
    # A week, as pandas writes it.
    rf"{_YEAR}-(?P<month>\d\d)-(?P<day>[0-3]\d)/\d{{4}}-\d\d-\d\d",
)


def parse_periods(text: pa.Array, last_year: int) -> Floats:
    """Epoch seconds, of trimmed cells."""
    values = np.full(len(text), np.nan)
    for rows, parts in match_periods(pc.utf8_lower(text)):
        fields = dict(zip(parts.type.names, parts.flatten(), strict=True))
        year = full_years(fields["year"], last_year)
        days = _week_starts(year, fields) if "week" in fields else _period_starts(year, fields)
        values[rows] = days * 86400
    return values


def match_periods(text: pa.Array) -> list[tuple[np.ndarray, pa.StructArray]]:
    """For each pattern that some of these lower-case cells fit, their rows and their parts."""
    rows = np.flatnonzero(candidates := matches(text, r"\d\d") if len(text) else np.zeros(0, bool))
    text, found = text.filter(candidates), []
    for pattern in _PATTERNS:
        if not len(rows):
            break
        parts = pc.extract_regex(text, f"^{pattern}$")
        if (matched := parts.is_valid().to_numpy(zero_copy_only=False)).any():
            found.append((rows[matched], parts.filter(matched)))
            rows, text = rows[~matched], text.filter(~matched)
    return found


def only_resemble_periods(text: pa.Array) -> bool:
    """Seasons such as 2010-11, in which one year follows the other, or days such as Mar-21."""
    seasons = pc.extract_regex(text, r"^\d\d(?P<first>\d\d)[-/](?P<second>\d\d)$").drop_null()
    if 2 * len(seasons) > len(text):
        first, second = map(floats, seasons.flatten())
        return bool(((first + 1) % 100 == second).all())
    days = pc.extract_regex(text, r"^\pL{3,9}\.?[-/](?P<day>\d\d)$").drop_null()
    numbers = floats(days.field("day"))
    return 2 * len(days) > len(text) and 1 <= numbers.min() <= 7 and 28 <= numbers.max() <= 31


def full_years(digits: pa.Array, last_year: int) -> Floats:
    year, short = digits_to_floats(digits), pc.binary_length(digits).to_numpy() == 2
    return np.where(short, last_year - (last_year - year) % 100, year)


def month_indices(months: pa.Array) -> Floats:
    """January is 0. The cells are all digits, or all lower-case names."""
    if months[0].as_py().isdigit():
        return digits_to_floats(months) - 1
    return floats(pc.index_in(months, pa.array(_MONTH_NAMES))) % 12


def month_starts(year: Floats, month: Floats | int) -> Floats:
    """Days since 1970."""
    months = ((year - 1970) * 12 + month).astype(np.int64).astype("datetime64[M]")
    return np.asarray(months.astype("datetime64[D]").astype(np.float64))


def _period_starts(year: Floats, fields: dict[str, pa.Array]) -> Floats:
    (period,) = fields.keys() & _MONTHS_IN
    month = month_indices(fields[period]) * _MONTHS_IN[period]
    day = floats(fields["day"]) if "day" in fields else 1
    start = month_starts(year, np.nan_to_num(month)) + day - 1
    return np.where((month >= 0) & (month < 12), start, np.nan)


def _week_starts(year: Floats, fields: dict[str, pa.Array]) -> Floats:
    """ISO 8601's week 1 holds 4 January. strftime's %W also counts a week 0 before it."""
    fourth, week = month_starts(year, 0) + 3, floats(fields["week"])
    weekday = np.maximum(digits_to_floats(fields["weekday"]), 1) if "weekday" in fields else 1
    return np.where(week <= 53, fourth - (fourth + 3) % 7 + 7 * (week - 1) + weekday - 1, np.nan)
