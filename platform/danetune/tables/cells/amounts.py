"""Numbers with a unit, a currency or a multiplier, and accountants' debts and zeros."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.clocks import SECONDS_IN, parse_clocks, stored_seconds
from danetune.tables.cells.numbers import decimal_evidence, parse_numbers, read_numbers
from danetune.tables.cells.text import Floats, Parsed, cell_bytes, holds_any, matches, trimmed
from danetune.tables.cells.units import Affixes, fits, is_currency, read_affixes, unit_key
from danetune.tables.schema import CLOCKS, MINUTES_SECONDS, Mark

_GAP = r" \x{a0}\x{2009}\x{202f}"
_PARTS = (
    r"^(?P<before>(?:\pL\.|[^\d.,]){0,10})"
    rf"(?P<number>[.,]?\d(?:[\d.,'\x{{2019}}{_GAP}]*\d)?(?:[eE][+-]?\d+)?)(?P<after>.{{0,32}})$"
)
# That takes 15 ms to compile. This is the same unless a stop follows a character beyond ASCII.
_ASCII_PARTS, _WIDE_STOP = _PARTS.replace(r"\pL", "[A-Za-z]"), re.compile(rb"\.(?<=[\x80-\xff]\.)")
# An accounting format pads the currency to the cell's edge, and writes zero as a dash.
_PADDING = rf"[{_GAP}]{{2,}}"
_DASH = r"[-\x{2013}\x{2014}]"
_ZERO = rf"^([^\d]{{1,5}}?)[{_GAP}]*{_DASH}$|^{_DASH}[{_GAP}]*([^\d]{{1,5}})$"


@dataclass(frozen=True)
class Split:
    """The cells that hold one number: their `rows`, and each one's index in `affixes`."""

    rows: np.ndarray
    numbers: pa.Array
    codes: np.ndarray
    affixes: list[Affixes | None]

    def each(self, value: Callable[[Affixes], float], default: float = 0) -> Floats:
        """By cell, with `default` where the text around the number has no meaning."""
        return np.array([value(a) if a else default for a in self.affixes], float).take(self.codes)


def split(text: pa.Array, unit: str | None = None) -> Split:
    """`text` is trimmed."""
    text = pc.replace_substring_regex(text, _PADDING, " ")
    # Only here, since NFKC would also turn 5² into 52.
    if (wide := matches(text, r"[\x{ff10}-\x{ff19}]")).any():
        text = pc.if_else(wide, pc.utf8_normalize(text, "NFKC"), text)
    if (dashes := matches(text, _ZERO)).any():
        dashed = text.filter(dashes)
        others = pc.replace_substring_regex(dashed, _ZERO, r"\1\2")
        money = pa.array(filter(is_currency, pc.unique(others).to_pylist()), pa.string())
        zeros = pc.binary_join_element_wise("0", others, " ")
        text = pc.replace_with_mask(
            text, dashes, pc.if_else(pc.is_in(others, money), zeros, dashed)
        )
    parts = pc.extract_regex(
        text, _PARTS if _WIDE_STOP.search(cell_bytes(text)[1]) else _ASCII_PARTS
    )
    rows = np.flatnonzero(parts.is_valid().to_numpy(zero_copy_only=False))
    before, numbers, after = parts.take(rows).flatten()
    # No digit comes before the number, so a 0 marks its place.
    shapes = pc.binary_join_element_wise(before, after, "0").dictionary_encode()
    affixes = [read_affixes(*shape.split("0", 1), unit) for shape in shapes.dictionary.to_pylist()]
    return Split(rows, numbers, shapes.indices.to_numpy(), affixes)


def read_amounts(cells: pa.Array, decimal: Callable[[], Mark], unit: str | None) -> Parsed:
    """As `read_numbers`, for a column of `unit`. A cell in another unit is unreadable."""
    if pa.types.is_time(cells.type) or pa.types.is_duration(cells.type):
        if seconds := SECONDS_IN.get(unit_key(unit) if unit and unit not in CLOCKS else "s"):
            return stored_seconds(cells) / seconds, 0
        return np.full(len(cells), np.nan), len(cells) - cells.null_count
    return read_numbers(cells, decimal, partial(_parse, unit=unit))


def amount_evidence(text: pa.Array) -> tuple[Counter[Mark], str | None]:
    """As `decimal_evidence`, with the numbers that have a unit too."""
    votes, ambiguous = decimal_evidence(text)
    if votes or not holds_any(text, b".,"):
        return votes, ambiguous
    if not (marked := matches(text, r"[.,].*[^\d.,]|[^\d.,+-].*[.,]")).any():
        return votes, ambiguous
    parts = split(trimmed(text.filter(marked)))
    votes, with_unit = decimal_evidence(parts.numbers.filter(parts.each(lambda _: 1) > 0))
    return votes, ambiguous or with_unit


def _parse(text: pa.Array, mark: Mark, unit: str | None) -> Floats:
    if unit in CLOCKS:
        values = parse_clocks(text, minutes_first=unit == MINUTES_SECONDS)
        if (rest := np.isnan(values)).any():
            values[rest] = parse_numbers(text.filter(rest), mark)
        return values
    values = parse_numbers(text, mark)
    rest = np.isnan(values)
    if unit:
        # That parser passes over any currency's sign.
        own = re.escape(unit) if len(unit) == 1 else ""
        rest |= matches(text, rf"[^\P{{Sc}}{own}]" + "|%" * (unit != "%"))
    if rest.any():
        values[rest] = _by_affixes(text.filter(rest), mark, unit)
    return values


def _by_affixes(text: pa.Array, mark: Mark, unit: str | None) -> Floats:
    parts, values = split(text, unit), np.full(len(text), np.nan)
    factors = parts.each(partial(_factor, unit=unit), np.nan)
    amounts = parse_numbers(parts.numbers, mark) * factors
    # As floats, 1.1 * 1000 is not quite 1100.
    whole = np.round(amounts)
    near = (np.abs(factors) > 1) & np.isclose(amounts, whole, rtol=1e-15, atol=0)
    percent = parts.each(lambda a: 100 if a.unit == "%" else 1, 1)
    values[parts.rows] = np.where(near, whole, amounts) / percent
    return values


def _factor(affixes: Affixes, unit: str | None) -> float:
    if not (fits(affixes.unit, unit) and (affixes.certain or unit)):
        return np.nan
    return (-1.0 if affixes.negative else 1.0) * 10.0**affixes.power
