"""Count a column's cells in bins that give no row away."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.background import COMMON_ROWS
from danetune.tables.cells.text import Floats, Mask, plain
from danetune.tables.schema import Column
from danetune.tables.summaries import Histogram, Levels
from danetune.tables.text_columns import UNSPACED_LETTER

NO_WORD = "(no word)"
_HEAD_LETTERS = 200
_FIRST_WORD = rf"(?P<word>{UNSPACED_LETTER}|\pL[\pL\pM]{{0,11}})"
_TAIL = 0.01
# Values this close may be one value in another file's format, so no edge goes between them.
_RELATIVE_GAP, _SMALLEST_GAP = 1e-12, 1e-300
_MIN_SIZED_ROWS = 10
# How far the outer edges lie beyond the range, as a share of it. A column that advances gets the
# second, and at least the third as a share of its values: 40 years for 2024 or for 20240131.
_MARGIN, _ADVANCING_MARGIN, _ADVANCING_SHARE = 0.15, 10.0, 0.02
_YEARS_BEFORE, _YEARS_AFTER = 10, 30
_MAX_LEVELS = 1000
# A level is thin if fewer rows or groups have it. Counts are unbiased if few rows are in those.
_THIN_UNITS, _THIN_SHARE = 10, 0.01


@dataclass(frozen=True)
class Cells:
    """A typed column as it is summarised: the `numbers` and `levels` of its `filled` rows."""

    filled: Mask
    numbers: Floats | None = None
    levels: pa.Array | None = None

    @classmethod
    def of(cls, column: Column, typed: pa.ChunkedArray) -> Self:
        if column.kind != "category":
            values = typed.to_numpy()
            return cls(filled := ~np.isnan(values), values[filled])
        cells = plain(typed)
        filled = np.asarray(pc.not_equal(cells, ""))
        cells = cells.filter(filled)
        if not column.text:
            return cls(filled, levels=cells)
        return cls(filled, pc.utf8_length(cells).to_numpy().astype(float), _first_words(cells))


def _first_words(cells: pa.Array) -> pa.Array:
    """An e-mail address is no word. In a script with no spaces, each letter is one."""
    heads = pc.utf8_slice_codeunits(cells, 0, _HEAD_LETTERS)
    found = pc.extract_regex(pc.replace_substring_regex(heads, r"\S*@\S*", ""), _FIRST_WORD)
    return pc.utf8_lower(pc.struct_field(found, "word")).fill_null(NO_WORD)


def make_histogram(
    values: Floats, bins: int, *, dates: bool = False, advances: bool = False
) -> Histogram | None:
    """About so many bins of equal counts, and one for each tail. None for too few values."""
    if len(values) < 2 * COMMON_ROWS:
        return None
    ordered = np.sort(values)
    first, last = _date_bounds(ordered) if dates else _bounds(ordered, advances)
    inner = (_round_middle(ordered[at - 1], ordered[at]) for at in _cuts(ordered, bins))
    edges = (first, *(edge for edge in inner if first < edge < last), last)
    counts = np.diff([0, *ordered.searchsorted(edges, "right"), len(ordered)])
    size = None if dates else typical_size(values)
    return Histogram(edges=edges, counts=counts.tolist(), size=size and float(f"{size:.4g}"))


def typical_size(values: Floats) -> float | None:
    sizes = np.abs(values[values != 0])
    return float(np.exp(np.log(sizes).mean())) if len(sizes) >= _MIN_SIZED_ROWS else None


def _cuts(ordered: Floats, bins: int) -> list[int]:
    """The index of each bin's first value. A value that fills a bin gets one of its own."""
    rows, gaps = len(ordered), np.diff(ordered)
    parted = gaps > _RELATIVE_GAP * np.abs(ordered[1:]) + _SMALLEST_GAP
    starts = np.concatenate([[0], np.flatnonzero(parted) + 1, [rows]])
    shares = np.concatenate([[_TAIL], np.arange(1, bins) / bins, [1 - _TAIL]])
    after = starts.searchsorted((shares * rows).astype(int), "right")
    begins, ends = starts[after - 1], starts[after]
    alone = (ends - begins >= rows / bins) | (ends == rows)
    cuts = [0]
    for at in sorted({*ends.tolist(), *begins[alone].tolist()}):
        if cuts[-1] + COMMON_ROWS <= at <= rows - COMMON_ROWS:
            cuts.append(at)
    return cuts[1:]


def _round_middle(low: float, high: float) -> float:
    """A round number in the middle half of the gap."""
    return round(float(low + high) / 2, -math.floor(math.log10((high - low) / 2))) + 0.0


def _bounds(ordered: Floats, advances: bool) -> tuple[float, float]:
    low, high = float(ordered[COMMON_ROWS - 1]), float(ordered[-COMMON_ROWS])
    largest = max(-low, high)
    if (span := high - low) <= _RELATIVE_GAP * largest + _SMALLEST_GAP:
        span = largest if largest > _SMALLEST_GAP else 1.0
    margin = _MARGIN * span
    if advances:
        margin = max(_ADVANCING_MARGIN * span, _ADVANCING_SHARE * largest)
    return _round_middle(low - 2 * margin, low), _round_middle(high, high + 2 * margin)


def _date_bounds(ordered: Floats) -> tuple[float, float]:
    """Whole years, near enough that a wrong century falls outside them."""
    tail = max(COMMON_ROWS, int(_TAIL * len(ordered)))
    years = ordered[[tail - 1, -tail]].astype("datetime64[s]").astype("datetime64[Y]")
    years += np.array([-_YEARS_BEFORE, _YEARS_AFTER + 1])
    first, last = years.astype("datetime64[s]").astype(np.int64).tolist()
    return float(first), float(last)


def count_levels(cells: pa.Array, groups: np.ndarray | None, max_bytes: int) -> Levels | None:
    """The commonest levels whose names fit in `max_bytes`. None if there are no cells.

    Among many levels, those that are common in a sample are partly so by chance, and new rows
    would seem to have lost them. So half of the rows or groups choose them, and half count them.
    """
    if not len(cells):
        return None
    encoded = cells.dictionary_encode()
    codes, names = encoded.indices.to_numpy().astype(np.int64), encoded.dictionary
    units = np.arange(len(codes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    counts = np.bincount(codes)
    pairs = np.unique(units * len(names) + codes)
    thin = np.bincount(pairs % len(names)) < _THIN_UNITS
    listed = _commonest(counts, names, max_bytes)
    thin[np.setdiff1d(np.arange(len(names)), listed)] = True
    if counts[thin].sum() > _THIN_SHARE * len(codes) and units.max():
        choosing = np.random.default_rng(0).permutation(units.max() + 1)[units] % 2 == 1
        listed = _commonest(np.bincount(codes[choosing], minlength=len(names)), names, max_bytes)
        counts = np.bincount(codes[~choosing], minlength=len(names))
    others = np.delete(counts, listed)
    return Levels(
        names=names.take(listed).to_pylist(),
        counts=(*counts[listed].tolist(), int(others.sum())),
        largest_other=int(others.max(initial=0)),
    )


def _commonest(counts: np.ndarray, names: pa.Array, max_bytes: int) -> np.ndarray:
    order = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
    fits = pc.binary_length(names).to_numpy()[order].cumsum() <= max_bytes
    return np.asarray(order[fits & (counts[order] >= COMMON_ROWS)])
