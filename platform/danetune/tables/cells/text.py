"""Steps that every kind of column shares."""

import re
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

_PLAIN = {kind.id for kind in (pa.float64(), pa.float32(), pa.int64(), pa.string())}
_TO_FLOAT = pc.CastOptions.unsafe(pa.float64())
_MISSING_WORDS = (
    "na n/a n.a n.a. #n/a #na <na> nan -nan nat null (null) none nil missing ? . \\n "
    "\N{EN DASH} \N{EM DASH}"
)
_MISSING = frozenset(_MISSING_WORDS.split())
_MISSING_PATTERN = f"(?i)^(-*|{'|'.join(map(re.escape, _MISSING_WORDS.split()))})$"
# Arrow compiles a pattern anew in every call. For up to so many cells, Python is faster.
FEW_CELLS = 64


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, without the encodings that differ between formats."""
    kind = column.type
    if kind.id in _PLAIN and isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        return column.chunk(0)
    if pa.types.is_dictionary(kind):
        return plain(column.cast(kind.value_type))
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return column.cast(pa.string())
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column


def is_readable(kind: pa.DataType) -> bool:
    """Whether a cell of this type is one value: not a list, a record or bytes."""
    if kind.id in _PLAIN:
        return True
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


def cell_bytes(text: pa.Array) -> tuple[np.ndarray, bytes]:
    """Where each cell starts and ends, and the bytes of all of them."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.zeros(len(text) + 1, np.int32), b""
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return bounds - bounds[0], data[int(bounds[0]) : int(bounds[-1])].to_pybytes()


def holds_any(text: pa.Array, characters: bytes) -> bool:
    """Far quicker than a pattern, and so the test for whether one is needed."""
    data = cell_bytes(text)[1]
    return any(character in data for character in characters)


def digits_to_floats(digits: pa.Array) -> Floats:
    """A pattern's group, with 0 where it matched nothing."""
    return floats(pc.utf8_lpad(digits, 1, "0"))


def is_missing(text: pa.Array) -> Mask:
    """Blanks and words such as NA, among trimmed cells. In a text category these are levels."""
    if len(text) > FEW_CELLS:
        return matches(text, _MISSING_PATTERN)
    return np.array([c is not None and means_missing(c) for c in text.to_pylist()], bool)


def means_missing(cell: str) -> bool:
    return cell.lower() in _MISSING or not cell.strip("-")


def floats(cells: pa.Array) -> Floats:
    """A copy that can be written to, with NaN for null."""
    # A call to Arrow costs more than NumPy's cast of a thousand numbers.
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = pc.cast(cells, options=_TO_FLOAT)
    return np.array(cells.to_numpy(zero_copy_only=False), np.float64)


def read_distinct(text: pa.Array, parse: Callable[[pa.Array], Floats]) -> Parsed:
    """Parse each distinct cell once, which makes the slow and general patterns affordable."""
    encoded = (text.fill_null("") if text.null_count else text).dictionary_encode()
    distinct = trimmed(encoded.dictionary)
    values = parse(distinct)
    unreadable = np.isnan(values)
    unreadable[unreadable] = ~is_missing(distinct.filter(unreadable))
    codes = encoded.indices.to_numpy()
    return values[codes], int(unreadable[codes].sum())
