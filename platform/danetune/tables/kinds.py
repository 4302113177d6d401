"""The kind of one column, from a sample of its cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.dates import read_dates
from danetune.tables.cells.numbers import are_plain_numbers, read_numbers
from danetune.tables.cells.text import FEW_CELLS, is_missing, is_text, matches, trimmed
from danetune.tables.schema import Column

# The share of cells that may be strays (unparseable text) in a column of numbers or dates.
MAX_STRAY_SHARE = 0.05
_PROBE_CELLS = 200
# Every number, date and boolean starts like this. A genotype such as 0/1 does not.
_MAY_BE_VALUE = re.compile(
    r"(?i)[^a-z]*(inf|true|false)|(?!\d[/|]\d$)[^a-z]*\d|[a-z]{3}.*\d\D+\d", re.ASCII | re.DOTALL
)
MIXED = f"numbers, but with other text in over {MAX_STRAY_SHARE:.0%} of the cells"
DATES_AS_TEXT = "declared as text, though it looks like dates"


def find_kind(name: str, cells: pa.Array, *, declared: bool) -> Column:
    """With `declared`, the format stores types, so strings are text whatever they look like."""
    kind = cells.type
    if pa.types.is_boolean(kind):
        return Column(name=name, kind="boolean", reason="true or false")
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Column(name=name, kind="date", reason="dates")
    if pa.types.is_time(kind):
        return Column(name=name, kind="category", reason="times of day")
    if not is_text(cells):
        return Column(name=name, kind="number", reason="numbers")
    column = _from_text(name, trimmed(cells))
    if not declared or column.kind == "category":
        return column
    reason = DATES_AS_TEXT if column.kind == "date" else "declared as text"
    return Column(name=name, kind="category", reason=reason, codes=column.kind == "number")


def holds_numbers(text: pa.Array) -> bool:
    # The same cells parse under either decimal mark.
    values, strays = read_numbers(text, lambda: ".")
    return nearly_all_parsed(int(np.count_nonzero(~np.isnan(values))), strays)


def _from_text(name: str, text: pa.Array) -> Column:
    if are_plain_numbers(text):
        return Column(name=name, kind="number", reason="numbers")
    if _are_few_words(text):
        return Column(name=name, kind="category", reason="text")
    # The regexes are slow, so a kind is tried on all cells only if it fits a small subsample.
    probe = text.filter(pc.binary_length(text).to_numpy() > 0)
    probe = probe.take(np.arange(0, len(probe), max(1, len(probe) // _PROBE_CELLS)))
    values, strays = read_numbers(probe, lambda: ".")
    if _mostly_parsed(strays, probe) and holds_numbers(text):
        if matches(text, r"^0\d+$").any() and not matches(text, r"\d[.,]\d*[1-9]").any():
            return Column(name=name, kind="category", reason="codes with leading zeros", codes=True)
        return Column(name=name, kind="number", reason="numbers")
    filled = text.filter(~is_missing(text))
    if len(filled) and matches(filled, "(?i)^(true|false)$").all():
        return Column(name=name, kind="boolean", reason="true or false")
    if _mostly_parsed(_count_non_dates(probe), probe):
        strays = _count_non_dates(filled)
        if nearly_all_parsed(len(filled) - strays, strays):
            return Column(name=name, kind="date", reason="dates")
    mixed = len(np.unique(values)) > len(probe) / 2 > _PROBE_CELLS / 20
    return Column(name=name, kind="category", reason=MIXED if mixed else "text")


def _are_few_words(text: pa.Array) -> bool:
    """A quick test for the plainest categories, of which a table may have thousands."""
    if any(map(_MAY_BE_VALUE.match, text[:4].to_pylist())):
        return False
    distinct = pc.unique(text)
    return len(distinct) <= FEW_CELLS and not any(map(_MAY_BE_VALUE.match, distinct.to_pylist()))


def _count_non_dates(text: pa.Array) -> int:
    """Count the non-missing cells that parse as a date neither day first nor month first."""
    rest = text.filter(np.isnan(read_dates(text, lambda: True)[0]))
    return read_dates(rest, lambda: False)[1]


def _mostly_parsed(strays: int, cells: pa.Array) -> bool:
    return 2 * strays < len(cells)


def nearly_all_parsed(parsed: int, strays: int) -> bool:
    """One stray is allowed even in a short column, if at least five other cells parse."""
    return parsed > 4 * strays and strays <= max(1, MAX_STRAY_SHARE * (parsed + strays))
