"""Numbers as people write them: either decimal mark, thousands marks, units of money, percent."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.text import (
    Floats,
    Parsed,
    cell_bytes,
    floats,
    is_missing,
    is_text,
    matches,
    read_distinct,
    trimmed,
)
from danetune.tables.schema import Mark

Parser = Callable[[pa.Array, Mark], Floats]

# Some learners hold their inputs as float32, where anything larger is infinite.
LARGEST = float(np.finfo(np.float32).max)

_LONG = 2000
_AMBIGUOUS = r"(?i)^[+-]?[1-9]\d{0,2}(\.\d{3}|,\d{3}(e[+-]?\d+)?)$"
POINT_OR_THOUSANDS = re.compile(r"(?i)[+-]?[1-9]\d{0,2}\.\d{3}(e.*)?")
_THOUSANDS_GAP = r"[ '\x{2019}\x{a0}\x{2009}\x{202f}]"
_MONEY = r"[\s\x{a0}\x{202f}]*\p{Sc}[\s\x{a0}\x{202f}]*"


def _pattern(decimal: str, thousands: str) -> str:
    # Groups of two are the Indian 1,23,456.
    whole = rf"\d+|[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}"
    return rf"(?i)^[+-]?((({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$"


_POINT, _COMMA = _pattern(".", ","), _pattern(",", ".")


def read_numbers(
    cells: pa.Array, decimal: Callable[[], Mark], parse: Parser | None = None
) -> Parsed:
    """`decimal` is called only if a cell has . or , and decides only ambiguous ones like 1,234.

    `parse` replaces `parse_numbers`, for the text that is no plain number.
    """
    if pa.types.is_decimal(cells.type):
        # Arrow's direct cast is not correctly rounded, so it would differ from the same CSV.
        return floats(cells.cast(pa.string())), 0
    if pa.types.is_duration(cells.type):
        return floats(cells.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6, 0
    if pa.types.is_temporal(cells.type):
        return np.full(len(cells), np.nan), len(cells) - cells.null_count
    if not is_text(cells):
        return floats(cells), 0
    return _read_text(cells, decimal, parse or parse_numbers)


def decimal_evidence(text: pa.Array) -> tuple[Counter[Mark], str | None]:
    """How many cells can be read under only one decimal mark, and a cell that fits both."""
    if quick := _point_evidence(text):
        return quick
    bare = _strip_symbols(trimmed(text.filter(matches(text, "[.,]"))))
    point, comma = matches(bare, _POINT), matches(bare, _COMMA)
    votes = Counter[Mark]({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})
    ambiguous = bare.filter(point & comma)
    return +votes, ambiguous[0].as_py() if len(ambiguous) else None


def _point_evidence(text: pa.Array) -> tuple[Counter[Mark], str | None] | None:
    """`decimal_evidence` with no patterns to compile, if each cell with a mark is like -1.5e3."""
    offsets, data = cell_bytes(text)
    if text.null_count or b"," in data:
        return None
    if b"." not in data:
        return Counter(), None
    characters = np.frombuffer(data, np.uint8)
    points = np.flatnonzero(characters == ord("."))
    rows = offsets.searchsorted(points, "right") - 1
    every_cell = len(rows) == len(text) and (np.diff(rows) == 1).all()
    if (values := _cast(text if every_cell else text.take(rows))) is None:
        return None
    after = points + len(".000")
    maybe = (offsets[rows + 1] == after) & (np.abs(values) >= 1)
    maybe |= ((next_one := characters.take(after, mode="clip")) == ord("e")) | (
        next_one == ord("E")
    )
    cells = (data[offsets[row] : offsets[row + 1]].decode() for row in rows[maybe].tolist())
    ambiguous = list(filter(POINT_OR_THOUSANDS.fullmatch, cells))
    return +Counter[Mark]({".": len(rows) - len(ambiguous)}), next(iter(ambiguous), None)


def are_plain_numbers(text: pa.Array) -> bool:
    """Whether the cells are like -1.5e3, with no leading zero, and any others are blank or NA."""
    offsets, data = cell_bytes(text)
    if text.null_count or not data or data.translate(None, b"0123456789.-+eENA"):
        return False
    characters, lengths = np.frombuffer(data + b" ", np.uint8), np.diff(offsets)
    first, second = characters[offsets[:-1]], characters.take(offsets[:-1] + 1, mode="clip")
    if ((lengths > 1) & (first == ord("0")) & (second != ord("."))).any():
        return False
    filled = (lengths > 0) & ~((lengths == 2) & (first == ord("N")) & (second == ord("A")))
    values = _cast(text if filled.all() else text.filter(filled))
    return values is not None and not np.isnan(values).all()


def _cast(text: pa.Array) -> Floats | None:
    try:
        # A failing cast is slow and does not stop early, so try a few cells of a long array first.
        if len(text) > _LONG:
            floats(text[:32])
        return floats(text)
    except pa.ArrowInvalid:
        return None


def _read_text(text: pa.Array, decimal: Callable[[], Mark], parse: Parser) -> Parsed:
    offsets, data = cell_bytes(text)
    if b" " in data:
        text = pc.ascii_trim_whitespace(text)
        offsets, data = cell_bytes(text)
    mark = decimal() if b"." in data or b"," in data else "."
    quick = _fast_cast(text, offsets, data, mark)
    if quick is None:
        return read_distinct(text, lambda distinct: parse(distinct, mark))
    rest = np.isnan(quick)
    if not rest.any() or is_missing(pc.unique(text.filter(rest))).all():
        return quick, 0
    quick[rest], unreadable = read_distinct(text.filter(rest), lambda cells: parse(cells, mark))
    return quick, unreadable


def _fast_cast(text: pa.Array, offsets: np.ndarray, data: bytes, mark: Mark) -> Floats | None:
    """Arrow's own parser, 30 times as fast as the patterns, on the cells that end in a digit.

    The others, usually blanks and words, are left as NaN. None if a cell needs the patterns.
    """
    if not data or (b"," if mark == "." else b".") in data:
        return None
    last = np.frombuffer(data, np.uint8)[offsets[1:] - 1]
    tried = (last >= ord("0")) & (last <= ord("9")) & (offsets[1:] > offsets[:-1])
    if text.null_count:
        tried &= text.is_valid().to_numpy(zero_copy_only=False)
    buffers = np.packbits(tried, bitorder="little"), offsets, data.replace(b",", b".")
    cells = pa.Array.from_buffers(pa.string(), len(text), [pa.py_buffer(b) for b in buffers])
    return _cast(cells)


def _strip_symbols(text: pa.Array) -> pa.Array:
    """Drop what surrounds a number, and the thousands marks that cannot be decimal marks."""
    if not matches(text, r"[^\w.,+-]|\d-$").any():
        return text
    for pattern, replacement in (
        (r"\x{2212}", "-"),
        # Accountants write a debt as (12) or 12-.
        (r"^\((.*\d.*)\)$|^(.*\d)-$", r"-\1\2"),
        (rf"^([+-]?){_MONEY}|({_MONEY}|[\s\x{{a0}}\x{{202f}}]*%)$", r"\1"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    spaced = matches(text, rf"^[+-]?[1-9]\d{{0,2}}({_THOUSANDS_GAP}\d{{3}})+([.,]\d+)?$")
    return pc.if_else(spaced, pc.replace_substring_regex(text, _THOUSANDS_GAP, ""), text)


def parse_numbers(text: pa.Array, mark: Mark) -> Floats:
    """Trimmed cells, by the slow and general patterns."""
    bare = _strip_symbols(text)
    point, comma = matches(bare, _POINT), matches(bare, _COMMA)
    comma &= ~point if mark == "." else ~point | matches(bare, _AMBIGUOUS)
    point &= ~comma
    values = np.full(len(text), np.nan)
    values[point] = floats(pc.replace_substring(bare.filter(point), ",", ""))
    unmarked = pc.replace_substring(bare.filter(comma), ".", "")
    values[comma] = floats(pc.replace_substring(unmarked, ",", "."))
    values[matches(text, "%$")] /= 100
    return values
