"""The row of units that instruments and spreadsheets put under a header."""

import re
from collections.abc import Sequence
from dataclasses import replace

from danetune.tables.readers.header import Layout, Row, is_number_like, is_word
from danetune.tables.readers.text import shown

_SYMBOL = (
    r"(?:[kmcdhgnuµμ]?(?:m|g|l|s|w|wh|v|a|j|n|pa|hz|b|mol|bar|cal|ohm)|t|h|d|k|°? ?[cf]|°"
    r"|deg ?[cf]?|[%‰$€£¥]|usd|eur|gbp|jpy|chf|cad|aud|cny|inr|in|ft|yd|mi|lbs?|oz|gal|ha|psi"
    r"|rpm|mph|kph|hp|pp[mb]|mmhg|bpm|pcs"
    r"|(?:sec|min|hr|hour|day|week|month|yr|year|unit|piece)s?|percent|count)"
    r"\^?-?[23²³]?"
)
_UNIT = re.compile(rf"\(\D.*\)|\[\D.*\]|(?:1/)?{_SYMBOL}(?: ?[/*·] ?{_SYMBOL})*", re.IGNORECASE)
_NO_VALUE = re.compile(r"\W?(n/?a|null|none|blank|empty|missing|unknown)\W?", re.IGNORECASE)
_DATE_FORMAT = re.compile(r"([ymdhs]{1,4}[-/.: ])+[ymdhs]{1,4}", re.IGNORECASE)


def without_units(table: str, layout: Layout, rows: Sequence[Row]) -> Layout:
    """`rows` are the file's first. The data start after the first of them, if it holds units."""
    data = [row for row in rows if row.line >= layout.start]
    if len(data) < 2 or not any(layout.names) or not _holds_units(data[0], data[1:]):
        return layout
    units = shown(", ".join(filter(None, data[0].cells)))
    notice = f"Skipped the row of units {units} under the header of {table}."
    return replace(layout, start=data[0].end, notices=[*layout.notices, notice])


def _holds_units(first: Row, below: Sequence[Row]) -> bool:
    """It has no number, most of its words above numbers are units, and it has no other value."""
    above_numbers = []
    for n, cell in enumerate(first.cells):
        if is_number_like(cell):
            return False
        is_unit = bool(_UNIT.fullmatch(cell) or _DATE_FORMAT.fullmatch(cell))
        is_unit = is_unit and not _NO_VALUE.fullmatch(cell)
        if not (is_unit or is_word(cell)):
            continue
        column = [row.cells[n] for row in below if n < len(row.cells)]
        if cell in column:
            return False
        if sum(map(is_number_like, column)) > sum(map(is_word, column)):
            above_numbers.append(is_unit)
        elif any(column) and not (cell[0] in "([" or cell.lower() in ("unit", "units")):
            return False
    return 2 * sum(above_numbers) > len(above_numbers)
