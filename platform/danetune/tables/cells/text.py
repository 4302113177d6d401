"""Steps that every kind of column shares."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from danetune.errors import InputError

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
# The values, with NaN for missing, and how many cells held something that could not be read.
Parsed = tuple[Floats, int]

_TO_FLOAT = pc.CastOptions.unsafe(pa.float64())
_MISSING = (
    r"(?i)^(|na|n/a|n\.a\.?|#n/a|#na|<na>|-?nan|nat|null|\(null\)|none|nil|missing"
    r"|\?|-+|\.|\x{2013}|\x{2014}|\\n)$"
)


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, without the encodings that differ between formats."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain(column.cast(kind.value_type))
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return column.cast(pa.string())
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column


def is_readable(kind: pa.DataType) -> bool:
    """Whether a cell of this type is one value: not a list, a record or bytes."""
    tests = pa.types.is_primitive, pa.types.is_decimal, pa.types.is_string
    return any(test(kind) for test in tests) and not pa.types.is_interval(kind)


def readable(column: pa.Array | pa.ChunkedArray, name: str) -> pa.Array:
    """The plain cells of a column that cannot be left out."""
    cells = plain(column)
    if not is_readable(cells.type):
        raise InputError(f"Column {name!r} holds {cells.type}, not numbers, text or dates.")
    return cells


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type))


def trimmed(text: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(text.fill_null("") if text.null_count else text)


def matches(text: pa.Array, pattern: str) -> Mask:
    mask = pc.match_substring_regex(text, pattern)
    mask = mask.fill_null(False) if mask.null_count else mask
    return np.asarray(mask.to_numpy(zero_copy_only=False))


def is_missing(text: pa.Array) -> Mask:
    """Blanks and words such as NA, among trimmed cells. In a text category these are levels."""
    return matches(text, _MISSING)


def floats(cells: pa.Array) -> Floats:
    """A copy that can be written to, with NaN for null."""
    # A call to Arrow costs more than NumPy's cast of a thousand numbers.
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = pc.cast(cells, options=_TO_FLOAT)
    return np.array(cells.to_numpy(zero_copy_only=False), np.float64)


def read_distinct(text: pa.Array, parse: Callable[[pa.Array], Floats]) -> Parsed:
    """Parse each distinct cell once, which makes the slow and general patterns affordable."""
    encoded = text.fill_null("").dictionary_encode()
    distinct = trimmed(encoded.dictionary)
    values = parse(distinct)
    unreadable = np.isnan(values)
    unreadable[unreadable] = ~is_missing(distinct.filter(unreadable))
    codes = encoded.indices.to_numpy()
    return values[codes], int(unreadable[codes].sum())
