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

# Digits with the marks of an amount, a date or a time: what a column's name hardly ever is.
_FIGURE = re.compile(r"[-+\u2212($€£¥ ]*[.,]?\d([\d\s.,:/'+-]|[eET](?=[-+\d]))*[%)Z$€£¥]?")
_GAP = re.compile(r"\W*|[-+#]?(n/?a|nan|null|none|inf)|\\n", re.IGNORECASE)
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
        return sample.under(0)
    if header == "none":
        return sample.headless(sure=True)
    names = set(expected)
    # A title may mention a column too, but it seldom reaches the table's last one.
    hits = [(len(names.intersection(row.cells)), sample.is_whole(row)) for row in rows]
    if (best := max(hits))[0]:
        at = hits.index(best)
        # A lone match below the top may be a value that happens to spell a column's name.
        if best[0] > 1 or not any(map(sample.is_data, rows[:at])):
            return sample.under(at)
    return sample.guess(bool(expected) and all(map(_NUMBERED.fullmatch, expected)))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of equally common ones, the greatest."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def is_figure(cell: str) -> bool:
    return _FIGURE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not is_figure(cell) and not _GAP.fullmatch(cell)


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
            if sum(map(is_figure, cells)) >= max(1, sum(map(_is_word, cells)))
        ]

    def is_whole(self, row: Row) -> bool:
        return len(row.cells) == self.width and bool(row.cells[self.used[-1]])

    def is_data(self, row: Row) -> bool:
        return self.is_whole(row) and any(is_figure(row.cells[n]) for n in self.numeric)

    def is_labels(self, row: Row) -> bool:
        """Words, and no figures, over the columns of figures."""
        cells = [row.cells[n] for n in self.numeric if n < len(row.cells)]
        return any(map(_is_word, cells)) and not any(map(is_figure, cells))

    def is_title(self, row: Row) -> bool:
        comment = row.cells[0].startswith("#") and len(row.cells) != self.width
        return comment or (not self.is_whole(row) and _filled(row) * 2 <= len(self.used))

    def guess(self, headless: bool) -> Layout:
        """`headless` says that the caller's names are those of a file without a header."""
        rows = self.rows
        at = next((n for n, row in enumerate(rows) if self.is_whole(row)), 0)
        if not self.is_labels(rows[at]):
            at = next((n for n, row in enumerate(rows) if not self.is_title(row)), 0)
        first, below = rows[at], [row for row in rows[at + 1 :] if row.cells != rows[at].cells]
        figures = [cell for cell in first.cells if is_figure(cell)]
        if self.is_labels(first) and not figures and not (headless and self._repeats(first, below)):
            if below and self.is_labels(below[0]) and _filled(below[0]) == _filled(first) > 1:
                raise self.doubt(below[0], "is the header, or the row above it is")
            return self.under(at)
        if headless:
            return self.headless(sure=True)
        repeats = self._repeats(first, below)
        if not figures and not repeats:
            return self.under(at)
        return self._weigh(at, figures, repeats, below)

    def _weigh(self, at: int, figures: list[str], repeats: int, below: list[Row]) -> Layout:
        """Judge a first row that looks in some way like data."""
        first = self.rows[at]
        values = {cell for row in below for cell in row.cells}
        labels = sum(
            _is_word(cell) and cell not in values
            for cell in (first.cells[n] for n in self.numeric if n < len(first.cells))
        )
        if labels > len(figures) + repeats:
            return self.under(at)
        # Years, or the 0, 1, 2 of an unnamed frame, are names as often as values.
        counting = len(figures) > 2 and any(
            figures == [str(start + n) for n in range(len(figures))]
            for start in (0, *(int(cell) for cell in figures[:1] if re.fullmatch(r"\d{4}", cell)))
        )
        if labels or counting or (not figures and repeats * 2 < _filled(first)):
            raise self.doubt(first, "is the header or a row of data")
        return self.headless(sure=False)

    def _repeats(self, first: Row, below: Sequence[Row]) -> int:
        """How many of the row's words come again in their own column."""
        return sum(
            _is_word(cell) and any(row.cells[n : n + 1] == [cell] for row in below)
            for n, cell in enumerate(first.cells)
        )

    def under(self, at: int) -> Layout:
        header, below = self.rows[at], self.rows[at + 1 :]
        names = list(header.cells)
        width = usual_width(below) if below else len(names)
        while len(names) > width and not names[-1]:
            names.pop()
        if not any(any(row.cells[len(names) :]) for row in below):  # a separator ends each row
            names += [""] * (width - len(names))
        return Layout(names, header.end, self._skipped(at))

    def headless(self, *, sure: bool) -> Layout:
        at = next((n for n, row in enumerate(self.rows) if not self._is_caption(row)), 0)
        first = self.rows[at]
        if not sure and (self.is_title(first) or (at and self.width == 2)):
            raise self.doubt(self.rows[0], "is a title, the header or a row of data")
        notices = self._skipped(at)
        if not sure:
            notices.append(
                f"{self.table} seems to have no header, so its columns are named column_1 to "
                f"column_{self.width}. If it has one, give its row with --header."
            )
        return Layout([""] * self.width, first.line, notices)

    def _is_caption(self, row: Row) -> bool:
        """A title that cannot be data. With no header below it, no other may be skipped."""
        alone = _filled(row) == 1 or row.cells[0].startswith("#")
        misplaced = len(row.cells) != self.width or (self.width > 1 and 0 in self.numeric)
        return alone and misplaced and _is_word(row.cells[0])

    def _skipped(self, count: int) -> list[str]:
        if not count:
            return []
        title = shown(" ".join(filter(None, self.rows[0].cells)))
        more = f" and {count - 1} more" if count > 1 else ""
        return [f"Skipped the line {title}{more} above the table in {self.table}."]

    def doubt(self, row: Row, question: str) -> InputError:
        return InputError(
            f"Cannot tell whether line {row.line} of {self.table} "
            f"({shown(', '.join(row.cells))}) {question}. "
            "Give the header's row with --header ROW, or say --header none."
        )
