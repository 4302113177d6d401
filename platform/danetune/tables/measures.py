"""Text that is a measure in disguise: amounts with a unit, clock times, months and quarters.

`find_kind` knows only plain numbers and whole dates, as format 1 did. `refined` builds on it.
"""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.settings import ReadOptions
from danetune.tables.cells.amounts import amount_evidence, read_amounts, split
from danetune.tables.cells.clocks import are_surely_clocks, has_minutes_first, parse_clocks
from danetune.tables.cells.dates import order_evidence, read_dates
from danetune.tables.cells.percents import find_sizes, has_percent_sign
from danetune.tables.cells.periods import only_resemble_periods
from danetune.tables.cells.text import (
    Floats,
    Mask,
    cell_bytes,
    holds_any,
    is_missing,
    is_text,
    matches,
    trimmed,
)
from danetune.tables.cells.units import (
    fits,
    is_common_unit,
    is_currency,
    is_doubtful_multiplier,
    unit_key,
)
from danetune.tables.cells.zones import find_timezone, is_named_zone
from danetune.tables.kinds import DATES_AS_TEXT, MAX_STRAY_SHARE, MIXED, nearly_all_parsed
from danetune.tables.schema import (
    CLOCKS,
    HOURS_MINUTES,
    MINUTES_SECONDS,
    MIXED_ZONES,
    NO_HOURS,
    Column,
    Mark,
)

MIXED_UNITS = f"numbers, but with other units in over {MAX_STRAY_SHARE:.0%} of the cells"
# With no more distinct numbers than this, a column of numbers and words is an ordinary category.
_FEW_NUMBERS = 20
# With more text than this, a column is not numbers at all.
_MAX_TEXT_SHARE = 0.95
# The unit is saved with the model, which holds no word from fewer rows.
_MIN_UNIT_CELLS = 3
_PROBE_CELLS = 32
# A table may have thousands of categories, so Arrow's patterns run only where these fit a probe.
_LIKE_PERIOD = re.compile(
    r"(?i)\d{4}\D|.{1,10}(?<!\d)[12]\d{3}$|[a-z. ]{3,10}[-/'\u2019]\d\d$|\d?q\d"
)
_LIKE_CLOCK = re.compile(r"(?i)-?([\d.]+(:\d\d|\s?([dhms]|[ap]\.?m))|p[t\d])")
_LIKE_AMOUNT = re.compile(r"[-+(\s]*([^\d\s(+-]{0,4})[-+(\s]*\d(?![/|]\d$)")
# Declared text is a code unless some cell has decimals, a currency or a percent sign.
_NOT_A_CODE = r"[.,]\d|\p{Sc}|%"


@dataclass(frozen=True)
class _Distinct:
    """A column's distinct cells that are not missing, and how often each occurs."""

    text: pa.Array
    counts: np.ndarray

    @classmethod
    def of(cls, cells: pa.Array) -> "_Distinct":
        text, counts = pc.value_counts(trimmed(cells)).flatten()
        filled = ~is_missing(text)
        return cls(text.filter(filled), counts.to_numpy()[filled])

    def nearly_all(self, parsed: Mask) -> bool:
        return nearly_all_parsed(int(self.counts[parsed].sum()), int(self.counts[~parsed].sum()))


def refined(column: Column, cells: pa.Array, options: ReadOptions) -> Column:
    """From what `find_kind` gives for these cells, to the column as a new model reads it."""
    if pa.types.is_time(cells.type) or pa.types.is_duration(cells.type):
        column = _numbers(column, HOURS_MINUTES)
    elif column.reason == DATES_AS_TEXT:
        column = Column(name=column.name, kind="date", reason="dates")
    elif is_text(cells) and (column.kind == "number" or column.codes):
        column = _from_numbers(column, cells)
    elif is_text(cells) and column.kind == "category":
        column = _from_words(column, cells)
    if column.kind == "date":
        return _with_timezone(column, cells, options)
    return column.model_copy(update={"syntax": 2}) if column.kind == "number" else column


def with_sizes(column: Column, cells: pa.Array, values: Floats | None = None) -> Column:
    """The column with its `sizes`, if it may hold percentages. `values` took . for decimals."""
    if column.kind != "number" or column.unit not in (None, "%"):
        return column
    # The file's decimal mark is not known yet. A percentage has no thousands.
    if is_text(cells) and holds_any(cells, b","):
        values = _read(cells, column, "." if "." in amount_evidence(pc.unique(cells))[0] else ",")
    elif values is None:
        values = _read(cells, column, ".")
    usual = has_percent_sign(cells) == (column.unit == "%")
    return column.model_copy(update={"sizes": find_sizes(values[usual])})


def commonest_stray(cells: pa.Array) -> tuple[str, float] | None:
    """The commonest cell that keeps a column from being numbers, and the share of such cells."""
    distinct = _Distinct.of(cells)
    strays = ~_are_amounts(distinct.text, _find_unit(distinct)[0])
    strays &= np.isnan(parse_clocks(distinct.text)) | ~are_surely_clocks(distinct.text)
    counts = distinct.counts * strays
    if not 0 < counts.sum() <= _MAX_TEXT_SHARE * distinct.counts.sum():
        return None
    return distinct.text[int(counts.argmax())].as_py(), counts.sum() / distinct.counts.sum()


def _read(cells: pa.Array, column: Column, mark: Mark) -> Floats:
    return read_amounts(cells, lambda: mark, column.unit)[0]


def _numbers(column: Column, unit: str | None) -> Column:
    if unit in CLOCKS:
        reason = f"times or durations ({unit}), in seconds"
    else:
        reason = f"numbers, in {unit}" if unit else "numbers"
    return Column(name=column.name, kind="number", reason=reason, unit=unit)


def _from_numbers(column: Column, cells: pa.Array) -> Column:
    """Plain numbers, or the same as declared text or with leading zeros."""
    data = cell_bytes(cells)[1]
    has_symbols = not data.isascii() or b"$" in data or b"%" in data
    if column.codes and not (has_symbols or holds_any(cells, b".,")):
        return column
    if column.codes and (_has_leading_zeros(cells) or not matches(cells, _NOT_A_CODE).any()):
        return column
    if not has_symbols:
        return _numbers(column, None)
    distinct = _Distinct.of(cells)
    unit, other_share = _find_unit(distinct)
    if other_share > MAX_STRAY_SHARE:
        return Column(name=column.name, kind="category", reason=MIXED_UNITS)
    return _numbers(column, unit if unit and fits(unit, None) else None)


def _from_words(column: Column, cells: pa.Array) -> Column:
    probe = [cell.strip() for cell in pc.unique(cells)[:_PROBE_CELLS].to_pylist() if cell]
    likes = [
        3 * sum(1 for cell in probe if test(cell)) >= max(len(probe), 1)
        for test in (_LIKE_PERIOD.match, _LIKE_CLOCK.match, _is_like_amount)
    ]
    if not any(likes):
        return column
    distinct = _Distinct.of(cells)
    for like, find in zip(likes, (_as_periods, _as_clocks, _as_amounts), strict=True):
        if like and (found := find(column, distinct)):
            return found
    return column


def _is_like_amount(cell: str) -> bool:
    found = _LIKE_AMOUNT.match(cell)
    return bool(found and (not found[1].strip(".,\N{MINUS SIGN}") or is_currency(found[1])))


def _as_periods(column: Column, distinct: _Distinct) -> Column | None:
    parsed = ~np.isnan(read_dates(distinct.text, lambda: True, periods=True)[0])
    if distinct.nearly_all(parsed) and not only_resemble_periods(distinct.text):
        return Column(name=column.name, kind="date", reason="dates")
    return None


def _as_clocks(column: Column, distinct: _Distinct) -> Column | None:
    parsed = ~np.isnan(parse_clocks(distinct.text))
    if not (parsed & are_surely_clocks(distinct.text)).any():
        return None
    if distinct.nearly_all(parsed | matches(distinct.text, "^0$")):
        minutes_first = has_minutes_first(distinct.text)
        return _numbers(column, MINUTES_SECONDS if minutes_first else HOURS_MINUTES)
    return _as_mixed(column, parsed)


def _as_amounts(column: Column, distinct: _Distinct) -> Column | None:
    if _has_leading_zeros(distinct.text):
        return None
    unit, other_share = _find_unit(distinct)
    parsed = _are_amounts(distinct.text, unit)
    if distinct.nearly_all(parsed):
        # Among a few amounts, 1 TB or 10+ years is one more level, which must not become a blank.
        is_level = ~parsed & (distinct.counts >= _MIN_UNIT_CELLS)
        return None if len(parsed) <= _FEW_NUMBERS and is_level.any() else _numbers(column, unit)
    if other_share > MAX_STRAY_SHARE:
        return column.model_copy(update={"reason": MIXED_UNITS})
    return _as_mixed(column, parsed)


def _as_mixed(column: Column, parsed: Mask) -> Column | None:
    mostly = parsed.sum() > max(_FEW_NUMBERS, len(parsed) / 2)
    return column.model_copy(update={"reason": MIXED}) if mostly else None


def _has_leading_zeros(text: pa.Array) -> bool:
    return bool(
        matches(text, r"^\s*[0\x{ff10}]\p{Nd}").any() and not matches(text, r"\d[.,]\d*[1-9]").any()
    )


def _are_amounts(text: pa.Array, unit: str | None) -> Mask:
    return ~np.isnan(read_amounts(text, lambda: ".", unit)[0])


def _find_unit(distinct: _Distinct) -> tuple[str | None, float]:
    """`Column.unit`, and the share of the cells that are amounts in another unit."""
    parts, total = split(distinct.text), max(distinct.counts.sum(), 1)
    counts = np.bincount(parts.codes, distinct.counts[parts.rows])
    decimals = np.bincount(parts.codes, matches(parts.numbers, r"[.,]\d")) > 0
    with_decimals = {a.unit for a, has in zip(parts.affixes, decimals, strict=True) if a and has}
    # 12A is a code, and 12.5A a current.
    shapes = [
        (affixes, count)
        for affixes, count in zip(parts.affixes, counts, strict=True)
        if affixes and (affixes.certain or affixes.unit in with_decimals)
    ]
    multiplied = any(affixes.power for affixes, _ in shapes)
    if multiplied and matches(distinct.text.take(parts.rows), r"^[\d.,]+ K$").all():
        return "K", 0
    # 1.2B beside 850K is billions, and 512B is bytes.
    large = set(filter(is_doubtful_multiplier, with_decimals)) if multiplied else set()
    unclear = sum(
        count
        for a, count in zip(parts.affixes, counts, strict=True)
        if a and not a.certain and a.unit not in large and is_doubtful_multiplier(a.unit)
    )
    if multiplied and unclear > MAX_STRAY_SHARE * total and not any(a.unit for a, _ in shapes):
        return None, 0
    spellings, by_key = Counter[str](), Counter[str]()
    for affixes, count in shapes:
        if affixes.unit and affixes.unit not in large:
            spellings[affixes.unit] += int(count)
            by_key[unit_key(affixes.unit)] += int(count)
    unit = max(spellings, key=lambda u: (by_key[unit_key(u)], spellings[u]), default="")
    share = by_key[unit_key(unit)] / total
    # Elsewhere a cell with no unit may be in the column's. Here it is a fraction.
    enough = share > 0.5 or (is_common_unit(unit) and unit != "%") if unit else False
    if not enough or spellings[unit] < _MIN_UNIT_CELLS:
        return "" if multiplied else None, 0
    if multiplied and is_doubtful_multiplier(unit):
        # 800m beside 5k.
        return None, min(share, 1 - share)
    others = sum(count for other, count in spellings.items() if not fits(other, unit))
    return unit, others / total if is_common_unit(unit) or unit in with_decimals else 0


def _with_timezone(column: Column, cells: pa.Array, options: ReadOptions) -> Column:
    def day_first() -> bool:
        if options.day_first is not None:
            return options.day_first
        votes, _ = order_evidence(pc.unique(cells))
        return votes[True] >= votes[False]

    zone = NO_HOURS
    if not is_text(cells) or holds_any(cells, b":"):
        zone = find_timezone(cells, read_dates(cells, day_first)[0], options.timezone)
    where = "UTC, from several zones" if zone == MIXED_ZONES else zone
    reason = f"dates, in {where}" if is_named_zone(zone) or zone == MIXED_ZONES else column.reason
    return column.model_copy(update={"syntax": 2, "timezone": zone, "reason": reason})
