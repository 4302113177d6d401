"""How a delimited file is written: its separator, its quoting and its padding.

Each usual separator splits the first rows, and the results are compared. A sniffer gives one answer
and no doubt; here a tie becomes a question for the user.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from danetune.errors import InputError
from danetune.tables.readers.header import SAMPLE_ROWS, Row, is_figure, usual_width
from danetune.tables.readers.limits import MAX_CELL

_USUAL = ",;\t|"
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # the line that Excel obeys
_AMOUNT = re.compile(r"[^,]*,\d[^,]*|\D*\d{1,3}(,\d{3})+(\.\d+)?")

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))


@dataclass(frozen=True)
class Dialect:
    """In a `padded` file, spaces around a cell are layout and not part of it."""

    separator: str
    padded: bool = False
    quoted: bool = True

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        if self.separator == " ":
            lines = (line.strip(" \n") + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.padded,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            strict=strict,
        )

    def rows(self, head: str, start: int) -> Iterator[Row]:
        """The rows from line `start` on. Faults are left for the reading proper to name."""
        reader = self.reader(islice(io.StringIO(head), start - 1, None), strict=False)
        line = start
        with suppress(csv.Error):
            for cells in reader:
                first, line = line, start + reader.line_num
                if "".join(cells).strip():
                    yield Row(first, line, cells)

    def sample(self, head: str, start: int) -> list[Row]:
        return [row.trimmed() for row in islice(self.rows(head, start), SAMPLE_ROWS)]


def find_dialect(
    table: str, head: str, start: int, separator: str | None, expected: Sequence[str]
) -> Dialect:
    """`head` is the top of the file, where lines before `start` do not count."""
    if separator is None:
        hint = _HINT.match(head)
        separator = hint[1] if hint else _choose(table, head, start, expected)
    separator = _SPELLED.get(separator, separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(
            f"The separator cannot be {separator!r}. Give --separator one ASCII character, "
            "'tab' or 'space'."
        )
    rows = islice(Dialect(separator).rows(head, start), SAMPLE_ROWS)
    # Only the second cell is sure to be one: a space before a quote tears those after it.
    spaced = [cell[0] == " " for row in rows for cell in row.cells[1:2] if cell]
    padded = separator == " " or sum(spaced) * 2 > len(spaced)
    return Dialect(separator, padded, separator != "\t" or _obeys_quotes(head, padded))


def first_line(head: str) -> int:
    return 2 if _HINT.match(head) else 1


def _obeys_quotes(head: str, padded: bool) -> bool:
    """Many writers of tab-separated text never quote, so a cell may start with a quotation."""
    try:
        deque(Dialect("\t", padded).reader(io.StringIO(head)) if '"' in head else (), maxlen=0)
    except csv.Error as error:
        return "expected after" not in str(error)
    return True


def _choose(table: str, head: str, start: int, expected: Sequence[str]) -> str:
    samples = {mark: Dialect(mark, padded=True).sample(head, start) for mark in _USUAL}
    scores = {mark: _score(rows, set(expected)) for mark, rows in samples.items()}
    named, even, _ = best = max(scores.values())
    leaders = [mark for mark, score in scores.items() if score == best]
    if not even:  # one column, unless spaces part every row alike
        rows = Dialect(" ", padded=True).sample(head, start)
        spaces = _score(rows, set(expected))
        return " " if spaces[0] >= named and spaces[1] == 1 else leaders[0]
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


def _score(rows: Sequence[Row], expected: set[str]) -> tuple[int, float, int]:
    """Names found, then the share of rows of one width, then the fewest cells split at quotes."""
    if not rows:
        return 0, 0.0, 0
    width = usual_width(rows)
    even = [row for row in rows if len(row.cells) == width]
    named = max(len(expected.intersection(row.cells)) for row in rows if len(row.cells) >= width)
    if width == 1:
        return named, 0.0, 0
    torn = sum(cell.count('"') % 2 for row in even for cell in row.cells)
    return named, len(even) / len(rows), -torn


def _commas_are_decimal(rows: Sequence[Row]) -> bool:
    cells = [cell for row in rows[len(rows) // 2 :] for cell in row.cells if "," in cell]
    return bool(cells) and all(is_figure(cell) and _AMOUNT.fullmatch(cell) for cell in cells)
