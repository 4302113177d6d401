"""Time zones: the offsets that stamps are written with, and the clocks of a named zone."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import chain, pairwise
from zoneinfo import available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.settings.values import find_zone
from danetune.tables.cells.text import (
    Floats,
    Mask,
    cell_bytes,
    digits_to_floats,
    floats,
    is_text,
    trimmed,
)
from danetune.tables.schema import MIXED_ZONES, NO_HOURS, NO_ZONE, Column

_WEEK = 7 * 86_400
# 1900 and 2100. Beyond them a zone keeps its offset.
_FIRST, _LAST = -2_208_988_800, 4_102_444_800
_OFFSET = r"(?i)(?:z|utc|gmt|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)$"
# Many zones share their offsets for years. Of those that fit, these are named before the others.
_POPULOUS = (
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "Australia/Sydney",
    "Pacific/Auckland",
)


@lru_cache(maxsize=32)
def offset_steps(name: str) -> tuple[Floats, Floats]:
    """A zone's offset from UTC as a function of epoch seconds: knots and values for `np.interp`."""
    weeks = range(_FIRST, _LAST, _WEEK)
    offsets = [_offset(name, week) for week in weeks]
    knots, values = [float(_FIRST)], offsets[:1]
    for start, (old, new) in zip(weeks, pairwise(offsets), strict=False):
        if old != new:
            before, after = start, start + _WEEK
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (
                    (middle, after) if _offset(name, middle) == old else (before, middle)
                )
            knots += [after - 1e-3, after]
            values += [old, new]
    return np.array([*knots, _LAST]), np.array([*values, values[-1]])


def find_timezone(cells: pa.Array, seconds: Floats, option: str | None) -> str:
    """`Column.timezone`, from the training cells and what `read_dates` gives for them."""
    stamps = _has_hours(cells) & ~np.isnan(seconds)
    stored = getattr(cells.type, "tz", None)
    offsets = np.full(len(cells), np.nan) if stored else _written_offsets(cells)
    zoned = stamps & ~np.isnan(offsets)
    if not (stored or zoned.any() or (seconds[stamps] % 86_400).any()):
        return NO_HOURS
    if known := option or stored:
        return str(known)
    if not zoned.any():
        return NO_ZONE
    if 2 * zoned.sum() <= stamps.sum():
        return "UTC"
    zone = _zone_of_offsets(seconds[zoned], offsets[zoned])
    return "UTC" if zone == MIXED_ZONES and (stamps & ~zoned).any() else zone


def to_local(seconds: Floats, cells: pa.Array, column: Column, option: str | None) -> Floats:
    """From what `read_dates` gives to the column's clocks. `option` is the zone of bare stamps."""
    zone, stored = column.timezone, getattr(cells.type, "tz", None)
    if zone == "UTC" and not option:
        return seconds
    if zone in (NO_ZONE, NO_HOURS) and not (stored or _may_have_offsets(cells)):
        return seconds
    offsets = _offsets(stored, seconds) if stored else _written_offsets(cells)
    zoned = ~np.isnan(offsets + seconds)
    if zone in (NO_ZONE, NO_HOURS):
        if not zoned.any():
            return seconds
        if zone == NO_ZONE and not option:
            raise InputError(
                f"Column {column.name!r} has {_first(cells, zoned)!r}, with a time zone, but the "
                "training times had none. Name their zone, as in --timezone Europe/Paris, or give "
                "local times with no zone."
            )
        return np.where(
            zoned, seconds + (_offsets(option, seconds) if option else offsets), seconds
        )
    clocks = "UTC" if zone == MIXED_ZONES else zone
    local = np.where(zoned, seconds + _offsets(clocks, seconds), seconds)
    if zoned.all() or (option or zone) == clocks:
        return local
    bare = ~zoned & ~np.isnan(seconds) & _has_hours(cells)
    if option:
        instants = seconds - _offsets(option, seconds - _offsets(option, seconds))
        return np.where(bare, instants + _offsets(clocks, instants), local)
    if bare.any():
        raise InputError(
            f"Column {column.name!r} has {_first(cells, bare)!r}, with no time zone, but the "
            "training times had several. Name its zone, as in --timezone Europe/Paris."
        )
    return local


def stamp_to_local(
    seconds: float, offset: float | None, column: Column, option: str | None
) -> float:
    """`to_local` for one stamp with hours and this written offset, and NaN in place of an error."""

    def offset_in(zone: str, instant: float) -> float:
        return 0.0 if zone == "UTC" else float(np.interp(instant, *offset_steps(zone)))

    zone = column.timezone
    if zone in (NO_ZONE, NO_HOURS):
        if offset is None:
            return seconds
        if option:
            return seconds + offset_in(option, seconds)
        return seconds + offset if zone == NO_HOURS else np.nan
    clocks = "UTC" if zone == MIXED_ZONES else zone
    if offset is None:
        if (option or zone) == clocks:
            return seconds
        if not option:
            return np.nan
        seconds -= offset_in(option, seconds - offset_in(option, seconds))
    return seconds + offset_in(clocks, seconds)


def is_named_zone(zone: str) -> bool:
    """Whether typed values differ from UTC."""
    return zone not in ("UTC", NO_ZONE, MIXED_ZONES, NO_HOURS)


def _offset(name: str, second: float) -> float:
    zone = find_zone(name)
    offset = zone.fromutc(datetime(1970, 1, 1, tzinfo=zone) + timedelta(seconds=second)).utcoffset()
    return offset.total_seconds() if offset else 0.0


def _offsets(name: str, seconds: Floats) -> Floats:
    return np.asarray(np.interp(seconds, *offset_steps(name)))


def _has_hours(cells: pa.Array) -> Mask:
    if is_text(cells):
        return np.asarray(pc.match_substring(cells, ":").fill_null(False))
    return np.full(len(cells), pa.types.is_timestamp(cells.type))


def _first(cells: pa.Array, rows: Mask) -> str:
    return str(cells[int(rows.argmax())].as_py())


def _written_offsets(cells: pa.Array) -> Floats:
    """In seconds, and NaN for a cell with none."""
    if not _may_have_offsets(cells):
        return np.full(len(cells), np.nan)
    # The ends of stamps repeat, where whole stamps do not.
    ends = pc.utf8_slice_codeunits(trimmed(cells), -len("+02:00")).dictionary_encode()
    parts = pc.extract_regex(ends.dictionary, _OFFSET)
    sign, hours, minutes = parts.flatten()
    sizes = 3600 * digits_to_floats(hours) + 60 * digits_to_floats(minutes)
    offsets = (sizes * (1 - 2 * floats(pc.equal(sign, "-"))))[ends.indices.to_numpy()]
    # 05-Mar-2024 also ends like an offset.
    return np.where(_has_hours(cells), offsets, np.nan)


def _may_have_offsets(cells: pa.Array) -> bool:
    """False for the usual stamps, which end in digits with no sign among their last six."""
    if not is_text(cells):
        return False
    bounds, data = cell_bytes(cells)
    if b":" not in data:
        return False
    characters, ends = (
        np.frombuffer(data, np.uint8),
        bounds[1:][np.diff(bounds) > len("2024-03-05")],
    )
    signs = (characters[ends - back] for back in (3, 5, 6))
    last = characters[ends - 1]
    return bool(((last < ord("0")) | (last > ord("9"))).any()) or any(
        ((sign == ord("+")) | (sign == ord("-"))).any() for sign in signs
    )


def _zone_of_offsets(seconds: Floats, offsets: Floats) -> str:
    """One fixed offset, or else a zone whose summer time explains every stamp."""
    distinct, first = np.unique(offsets, return_index=True)
    if len(distinct) == 1:
        hours, minutes = divmod(abs(int(distinct[0])) // 60, 60)
        fixed = f"{'-' if distinct[0] < 0 else '+'}{hours:02}:{minutes:02}"
        return "UTC" if not distinct[0] else fixed if hours < 24 and minutes < 60 else MIXED_ZONES
    seconds = seconds.clip(_FIRST, _LAST)
    probe = [*first, *range(0, len(seconds), max(1, len(seconds) // 50))]
    for name in chain(_POPULOUS, _all_zones()):
        likely = all(_offset(name, seconds[row]) == offsets[row] for row in probe)
        if likely and (_offsets(name, seconds) == offsets).all():
            return name
    return MIXED_ZONES


def _all_zones() -> Iterator[str]:
    yield from sorted(name for name in available_timezones() if "/" in name)
