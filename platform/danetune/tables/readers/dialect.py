"""Detect a delimited file's dialect: its separator, its quoting and its padding.

The first rows are split with each common separator, and the results are scored. Unlike csv.Sniffer,
which always answers, a tie raises an error that asks for --separator.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from danetune.errors import InputError
from danetune.tables.readers.header import (
    SAMPLE_ROWS,
    Row,
    count_names,
    is_number_like,
    usual_width,
)
from danetune.tables.readers.limits import MAX_CELL

_COMMON_SEPARATORS = ",;\t|"
# The separator of a file of one column. It is ASCII's own, which no sentence holds.
_NO_SEPARATOR = "\x1f"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's separator line
_AMOUNT = re.compile(r"[^,]*,\d[^,]*|\D*\d{1,3}(,\d{3})+(\.\d+)?")
_QUOTED_OR_TAB = re.compile(r'("[^"]*")|\t')
_ALIGNED_FIGURES = re.compile(r"\d {2,}[-+.]?\d")

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))


@dataclass(frozen=True)
class Dialect:
    """In a `padded` file, spaces around a cell are layout and not part of it."""

    separator: str
    padded: bool = False
    quoted: bool = True

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        if self.separator == " ":
            lines = map(_spaced, lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.padded,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            strict=strict,
        )

    def rows(self, head: str, start: int) -> Iterator[Row]:
        """The rows from line `start` on. Errors are ignored here: the full read reports them."""
        reader = self.reader(islice(io.StringIO(head), start - 1, None), strict=False)
        line = start
        with suppress(csv.Error):
            for cells in reader:
                first, line = line, start + reader.line_num
                if "".join(cells).strip():
                    yield Row(first, line, cells)

    def sample(self, head: str, start: int) -> list[Row]:
        return [row.trimmed() for row in islice(self.rows(head, start), SAMPLE_ROWS)]


def _spaced(line: str) -> str:
    """Where spaces separate the cells, so does a tab that is not in quotes."""
    if "\t" in line:
        line = _QUOTED_OR_TAB.sub(lambda found: found[1] or " ", line)
    return line.strip(" \n") + "\n"


def find_dialect(
    table: str, head: str, start: int, separator: str | None, expected: Sequence[str]
) -> Dialect:
    """`head` is the top of the file, where lines before `start` do not count."""
    if separator is None:
        hint = _HINT.match(head)
        separator = hint[1] if hint else _choose_separator(table, head, start, expected)
    separator = _SEPARATOR_NAMES.get(separator, separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(
            f"The separator cannot be {separator!r}. Give --separator one ASCII character, "
            "'tab' or 'space'."
        )
    rows = islice(Dialect(separator).rows(head, start), SAMPLE_ROWS)
    # Look only at the second cell: a space before a quote splits the later ones wrongly.
    spaced = [cell[0] == " " for row in rows for cell in row.cells[1:2] if cell]
    padded = separator == " " or sum(spaced) * 2 > len(spaced)
    dialect = Dialect(separator, padded)
    may_not_quote = separator in ("\t", _NO_SEPARATOR)
    return replace(dialect, quoted=not may_not_quote or _uses_quoting(head, dialect))


def first_line(head: str) -> int:
    return 2 if _HINT.match(head) else 1


def _uses_quoting(head: str, dialect: Dialect) -> bool:
    """Many writers of TSV or of plain lines never quote, so a cell may start with a quotation."""
    try:
        deque(dialect.reader(io.StringIO(head)) if '"' in head else (), maxlen=0)
    except csv.Error as error:
        return "expected after" not in str(error)
    return True


def _choose_separator(table: str, head: str, start: int, expected: Sequence[str]) -> str:
    samples = {mark: Dialect(mark, padded=True).sample(head, start) for mark in _COMMON_SEPARATORS}
    scores = {mark: _score(rows, expected) for mark, rows in samples.items()}
    named, regular_share, _ = best = max(scores.values())
    leaders = [mark for mark, score in scores.items() if score == best]
    if not regular_share or ("\t" in leaders and _tabs_only_align(samples["\t"])):
        spaces = _score(Dialect(" ", padded=True).sample(head, start), expected)
        if spaces[0] >= named and spaces[1] == 1:  # they split every row into equally many cells
            return " "
    if not regular_share:
        top = Dialect(_NO_SEPARATOR).sample(head, start)[:1]
        is_one_name = any(count_names(top, expected)) or all(
            len(row.cells) == 1 for rows in samples.values() for row in rows[:1]
        )
        return _NO_SEPARATOR if is_one_name else leaders[0]
    if "\t" in leaders:  # nobody types a tab inside a cell
        return "\t"
    others = [mark for mark, score in scores.items() if score[0] >= named and score[1] >= 0.5]
    for mark in others if "," in leaders else ():
        if mark != "," and _commas_are_decimal(samples[mark]):
            return mark
    if len(leaders) > 1:
        raise InputError(
            f"Cannot tell whether {leaders[0]!r} or {leaders[1]!r} separates the cells of "
            f"{table}. Say which with --separator."
        )
    return leaders[0]


def _tabs_only_align(rows: Sequence[Row]) -> bool:
    """Whether some rows have extra tabs, or most have runs of spaces between figures."""
    width = usual_width(rows)
    aligned = sum(any(map(_ALIGNED_FIGURES.search, row.cells)) for row in rows)
    return aligned * 2 > len(rows) or any(any(row.cells[width:]) for row in rows)


def _score(rows: Sequence[Row], expected: Sequence[str]) -> tuple[int, float, int]:
    """(expected names found, share of rows of the usual width, -cells with an unpaired quote)."""
    if not rows:
        return 0, 0.0, 0
    width = usual_width(rows)
    regular = [row for row in rows if len(row.cells) == width]
    named = max(count_names([row for row in rows if len(row.cells) >= width], expected))
    if width == 1:
        return named, 0.0, 0
    unpaired = sum(cell.count('"') % 2 for row in regular for cell in row.cells)
    return named, len(regular) / len(rows), -unpaired


def _commas_are_decimal(rows: Sequence[Row]) -> bool:
    cells = [cell for row in rows[len(rows) // 2 :] for cell in row.cells if "," in cell]
    return bool(cells) and all(is_number_like(cell) and _AMOUNT.fullmatch(cell) for cell in cells)
