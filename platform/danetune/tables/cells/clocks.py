"""Times of day and durations, as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.text import Floats, Mask, digits_to_floats, floats, matches

# By `unit_key`.
SECONDS_IN = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec second",
        60: "min minute",
        3600: "h hr hour",
        86_400: "d day",
        604_800: "wk week",
    }.items()
    for name in names.split()
}
_SIZES = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_SIGN, _SECONDS = r"(?P<sign>-)?", r"(?P<seconds>[0-5]\d(?:[.,]\d+)?)"
_HALF = r" ?(?P<half>[ap])\.?m\.?"
_AMOUNT = r"\d+(?:[.,]\d+)?"
_LAP = rf"{_SIGN}(?P<minutes>\d+):(?P<seconds>[0-5]\d[.,]\d+)"
_MINUTES_FIRST = rf"{_SIGN}(?P<minutes>\d+):{_SECONDS}"
_PATTERNS = (
    # The offset of a time with no date is passed over: the time is local as it stands.
    rf"{_SIGN}(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::{_SECONDS}(?:z|[+-]\d\d(?::?\d\d)?)?)?",
    rf"(?P<hours>0?\d|1[0-2])(?:[:.](?P<minutes>[0-5]\d)(?::{_SECONDS})?)?{_HALF}",
    # Python, pandas and PostgreSQL give the days a sign of their own.
    rf"(?P<days>-?\d+) days?(?:,? \+?(?P<hours>\d\d?):(?P<minutes>[0-5]\d):{_SECONDS})?",
    rf"{_SIGN}(?P<days>\d+)[.:](?P<hours>[0-2]\d):(?P<minutes>[0-5]\d):{_SECONDS}",
    rf"{_SIGN}(?P<hours>\d+) ?h ?(?P<minutes>[0-5]\d)",
    # ISO 8601, where an M before the T would be months.
    rf"{_SIGN}p(?:(?P<days>\d+)d)?(?:t(?:(?P<hours>{_AMOUNT})h)?(?:(?P<minutes>{_AMOUNT})m)?"
    rf"(?:(?P<seconds>{_AMOUNT})s)?)?",
    _SIGN
    + "".join(
        rf"(?:(?P<{name}>{_AMOUNT}) ?(?:{name[0]}|{short}s?|{name}?)\.?,? ?)?"
        for name, short in zip(_SIZES, ("day", "hr", "min", "sec"), strict=True)
    ),
)


def stored_seconds(cells: pa.Array) -> Floats:
    """Of Arrow's times and durations."""
    micros = pa.time64("us") if pa.types.is_time(cells.type) else pa.duration("us")
    return floats(cells.cast(micros, safe=False).cast(pa.int64())) / 1e6


def parse_clocks(text: pa.Array, *, minutes_first: bool = False) -> Floats:
    """Of trimmed cells. With `minutes_first`, 12:30 is minutes and seconds."""
    values = np.full(len(text), np.nan)
    rows = np.flatnonzero(candidates := matches(text, r"\d"))
    text = pc.utf8_lower(text.filter(candidates))
    text = pc.replace_substring_regex(text, r"[\x{a0}\x{202f}]", " ")
    for pattern in (_MINUTES_FIRST if minutes_first else _LAP, *_PATTERNS):
        if not len(rows):
            break
        if (matched := matches(text, f"^{pattern}$")).any():
            values[rows[matched]] = _seconds(pc.extract_regex(text.filter(matched), f"^{pattern}$"))
            rows, text = rows[~matched], text.filter(~matched)
    return values


def are_surely_clocks(text: pa.Array) -> Mask:
    """Among cells that parse, those that are more than a number with a unit, such as 45m."""
    return matches(text, r"(?i):|[ap]\.?m|^-?pt|\d ?[dhm]\D*\d")


def has_minutes_first(text: pa.Array) -> bool:
    """Whether the cells such as 12:30 are minutes and seconds, as the other cells show.

    Race times go from 59:58 to 1:00:03, and never start with 0 hours.
    """
    if matches(text, r"^\d+:\d\d[.,]\d+$").any():
        return True
    short, long = (
        floats(pc.extract_regex(text, rf"^(?P<first>\d+){rest}$").drop_null().field("first"))
        for rest in (r":\d\d", r":\d\d:\d\d\S*")
    )
    if not (len(short) and len(long)):
        return False
    return bool(long.min() > 0 and max(23, long.max()) < short.max() < 60)


def _seconds(parts: pa.StructArray) -> Floats:
    fields = dict(zip(parts.type.names, parts.flatten(), strict=True))
    amounts = {
        name: digits_to_floats(pc.replace_substring(fields[name], ",", "."))
        for name in _SIZES
        if name in fields
    }
    if "half" in fields:
        amounts["hours"] = amounts["hours"] % 12 + 12 * floats(pc.equal(fields["half"], "p"))
    total = np.sum([amount * _SIZES[name] for name, amount in amounts.items()], axis=0)
    return np.asarray(
        total * (1 - 2 * floats(pc.equal(fields["sign"], "-"))) if "sign" in fields else total
    )
