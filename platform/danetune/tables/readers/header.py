"""Which of a file's first rows is the header, if any is. CSV and spreadsheets share the rules."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from danetune.errors import InputError
from danetune.tables.readers.limits import check_width
from danetune.tables.readers.text import shown

SAMPLE_ROWS = 100

# An amount, a date or a time, which a column's name hardly ever is.
_NUMBER_LIKE = re.compile(r"[-+\u2212($€£¥ ]*[.,]?\d([\d\s.,:/'+-]|[eET](?=[-+\d]))*[%)Z$€£¥]?")
_MISSING = re.compile(r"\W*|[-+#]?(n/?a|nan|null|none|inf)|\\n", re.IGNORECASE)
_NUMBERED = re.compile(r"column_\d+")


class Row(NamedTuple):
    """A row that is not blank. It starts on `line`, from 1, and the next row on `end`."""

    line: int
    end: int
    cells: list[str]

    def trimmed(self) -> "Row":
        return Row(self.line, self.end, [cell.strip() for cell in self.cells])


@dataclass(frozen=True)
class Layout:
    """`names` is blank where the file gives none. The data start at line `start`."""

    names: list[str]
    start: int
    notices: list[str]


def find_layout(
    table: str, rows: Sequence[Row], header: int | Literal["none"] | None, expected: Sequence[str]
) -> Layout:
    """`rows` are the file's first rows or, with a `header` number, those from it on, trimmed."""
    if isinstance(header, int) and (not rows or rows[0].line != header):
        raise InputError(f"--header {header} names no row of {table}: that line has no cells.")
    if not rows:
        raise InputError(f"{table} is empty.")
    sample = _Sample(table, rows)
    check_width(table, sample.width)
    if isinstance(header, int):
        return sample.with_header(0)
    if header == "none":
        return sample.without_header(sure=True)
    # A title may mention a column's name too, but it seldom fills the full width.
    hits = list(zip(count_names(rows, expected), map(sample.is_full_width, rows), strict=True))
    if (best := max(hits))[0]:
        at = hits.index(best)
        # A lone match below the top may be a value that happens to spell a column's name.
        if best[0] > 1 or not any(map(sample.is_data, rows[:at])) or sample.must_be_names(rows[at]):
            return sample.with_header(at)
    return sample.guess(bool(expected) and all(map(is_numbered, expected)))


def count_names(rows: Sequence[Row], expected: Sequence[str]) -> list[int]:
    """How many of the expected names each row has, in any capitals."""
    names = set(map(str.casefold, expected))
    return [len(names.intersection(map(str.casefold, row.cells))) for row in rows]


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of equally common ones, the greatest."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def is_numbered(name: str) -> bool:
    return _NUMBERED.fullmatch(name) is not None


def is_number_like(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not is_number_like(cell) and not _MISSING.fullmatch(cell)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


class _Sample:
    def __init__(self, table: str, rows: Sequence[Row]) -> None:
        self.table = table
        self.rows = rows
        # Titles and the header are at the top, so the lower half shows what data look like.
        lower = rows[len(rows) // 2 :]
        self.width = usual_width(lower)
        self.body = [row.cells for row in lower if len(row.cells) == self.width]

    @cached_property
    def used(self) -> list[int]:
        """The columns that hold anything."""
        whole = [row.cells for row in self.rows if len(row.cells) == self.width]
        return [n for n, cells in enumerate(zip(*whole, strict=True)) if any(cells)]

    @cached_property
    def numeric(self) -> list[int]:
        return [
            n
            for n, cells in enumerate(zip(*self.body[-20:], strict=True))
            if sum(map(is_number_like, cells)) >= max(1, sum(map(is_word, cells)))
        ]

    def is_full_width(self, row: Row) -> bool:
        return len(row.cells) == self.width and bool(row.cells[self.used[-1]])

    def is_data(self, row: Row) -> bool:
        return self.is_full_width(row) and any(is_number_like(row.cells[n]) for n in self.numeric)

    def looks_like_names(self, row: Row) -> bool:
        """Whether the row has words, and no numbers, in the numeric columns."""
        cells = [row.cells[n] for n in self.numeric if n < len(row.cells)]
        return any(map(is_word, cells)) and not any(map(is_number_like, cells))

    def must_be_names(self, row: Row) -> bool:
        """Whether the numeric columns have several different words here, and no number."""
        words = {row.cells[n] for n in self.numeric if n < len(row.cells) and is_word(row.cells[n])}
        return len(words) > 1 and self.looks_like_names(row)

    def is_title(self, row: Row) -> bool:
        comment = row.cells[0].startswith("#") and len(row.cells) != self.width
        return comment or (not self.is_full_width(row) and _filled(row) * 2 <= len(self.used))

    def guess(self, expects_no_header: bool) -> Layout:
        """With `expects_no_header`, the expected names are column_1, column_2 and so on."""
        rows = self.rows
        at = next((n for n, row in enumerate(rows) if self.is_full_width(row)), 0)
        if not self.looks_like_names(rows[at]):
            at = next((n for n, row in enumerate(rows) if not self.is_title(row)), 0)
        first, below = rows[at], [row for row in rows[at + 1 :] if row.cells != rows[at].cells]
        numbers = [cell for cell in first.cells if is_number_like(cell)]
        if (
            self.looks_like_names(first)
            and not numbers
            and not (expects_no_header and self._repeats(first, below))
        ):
            if (
                below
                and self.looks_like_names(below[0])
                and _filled(below[0]) == _filled(first) > 1
            ):
                raise self.ambiguity_error(below[0], "is the header, or the row above it is")
            return self.with_header(at)
        if expects_no_header:
            return self.without_header(sure=True)
        repeats = self._repeats(first, below)
        if not numbers and not repeats:
            return self.with_header(at)
        return self._header_or_data(at, numbers, repeats, below)

    def _header_or_data(
        self, at: int, numbers: list[str], repeats: int, below: list[Row]
    ) -> Layout:
        """Decide on a first row that has numbers, or words that recur below it."""
        first = self.rows[at]
        values = {cell for row in below for cell in row.cells}
        names = sum(
            is_word(cell) and cell not in values
            for cell in (first.cells[n] for n in self.numeric if n < len(first.cells))
        )
        if names > len(numbers) + repeats:
            return self.with_header(at)
        # Consecutive years, or the 0, 1, 2 of an unnamed frame, may be either names or values.
        counting = len(numbers) > 2 and any(
            numbers == [str(start + n) for n in range(len(numbers))]
            for start in (0, *(int(cell) for cell in numbers[:1] if re.fullmatch(r"\d{4}", cell)))
        )
        if names or counting or (not numbers and repeats * 2 < _filled(first)):
            raise self.ambiguity_error(first, "is the header or a row of data")
        if below and self.must_be_names(below[0]):  # under a row that numbers the columns
            raise self.ambiguity_error(below[0], "is the header or a row of data")
        return self.without_header(sure=False)

    def _repeats(self, first: Row, below: Sequence[Row]) -> int:
        """How many of the row's words come again in their own column."""
        return sum(
            is_word(cell) and any(row.cells[n : n + 1] == [cell] for row in below)
            for n, cell in enumerate(first.cells)
        )

    def with_header(self, at: int) -> Layout:
        header, below = self.rows[at], self.rows[at + 1 :]
        names = list(header.cells)
        width = usual_width(below) if below else len(names)
        while len(names) > width and not names[-1]:
            names.pop()
        if not any(any(row.cells[len(names) :]) for row in below):  # a separator ends each row
            names += [""] * (width - len(names))
        return Layout(names, header.end, self._skipped(at))

    def without_header(self, *, sure: bool) -> Layout:
        at = next((n for n, row in enumerate(self.rows) if not self._is_caption(row)), 0)
        first = self.rows[at]
        if not sure and (self.is_title(first) or (at and self.width == 2)):
            raise self.ambiguity_error(self.rows[0], "is a title, the header or a row of data")
        notices = self._skipped(at)
        if not sure:
            notices.append(
                f"{self.table} seems to have no header, so its columns are named column_1 to "
                f"column_{self.width}. If it has one, give its row with --header."
            )
        return Layout([""] * self.width, first.line, notices)

    def _is_caption(self, row: Row) -> bool:
        """A title that cannot be data: the only kind of row skipped in a file with no header."""
        alone = _filled(row) == 1 or row.cells[0].startswith("#")
        misplaced = len(row.cells) != self.width or (self.width > 1 and 0 in self.numeric)
        return alone and misplaced and is_word(row.cells[0])

    def _skipped(self, count: int) -> list[str]:
        if not count:
            return []
        title = shown(" ".join(filter(None, self.rows[0].cells)))
        more = f" and {count - 1} more" if count > 1 else ""
        return [f"Skipped the line {title}{more} above the table in {self.table}."]

    def ambiguity_error(self, row: Row, question: str) -> InputError:
        return InputError(
            f"Cannot tell whether line {row.line} of {self.table} "
            f"({shown(', '.join(row.cells))}) {question}. "
            "Give the header's row with --header ROW, or say --header none."
        )
