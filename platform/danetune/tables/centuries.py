"""The century of two-digit years, chosen for each date column from its training rows."""

import re

import numpy as np
import pyarrow as pa

from danetune.tables.cells.dates import written_years
from danetune.tables.schema import LAST_YEAR, Column

_BIRTH = re.compile(r"birth|born|(?<![a-z])(dob|bday)(?![a-z])", re.IGNORECASE)
# These are fixed, and not read from the clock, so that a table is read alike in any year.
_PRESENT, _LATEST_BIRTH, _LATEST_MIDDLE = 2025, 2035, 2044
# The years that are left free after the last one written in full, for the rows to come.
_MIN_HEADROOM = 10


def with_century(column: Column, cells: pa.Array) -> Column:
    """The column with its `last_year`, if it holds dates."""
    if column.kind != "date":
        return column
    years = written_years(cells)
    if len(short := years[years < 100]):
        last = _window_end(*_shortest_span(short, births=bool(_BIRTH.search(column.name))))
        reason = f"{column.reason}, with two-digit years read as {last - 99} to {last}"
        return column.model_copy(update={"last_year": last, "reason": reason})
    # A file to predict may still have short years. 1900 and 2099 are often placeholders.
    if not len(years := years[(years > 1900) & (years <= LAST_YEAR)]):
        return column
    last = max(_window_end(int(years[0]), int(years[-1])), int(years[-1]) + _MIN_HEADROOM)
    return column.model_copy(update={"last_year": last})


def _shortest_span(short: np.ndarray, *, births: bool) -> tuple[int, int]:
    """The first and last year of the reading that keeps these sorted years closest together."""
    gaps = np.diff(short, append=short[0] + 100)
    widest = short[gaps == gaps.max()]
    end = 2000 + int(widest[abs(widest - _PRESENT % 100).argmin()])
    start = end - 100 + int(gaps.max())
    too_late = end > _LATEST_BIRTH if births else (start + end) / 2 > _LATEST_MIDDLE
    return (start - 100, end - 100) if too_late else (start, end)


def _window_end(start: int, end: int) -> int:
    """Of the century's spare years, most go after the span, since new rows tend to be later."""
    return max(end, min(end + (99 - (end - start)) * 3 // 4, LAST_YEAR))
