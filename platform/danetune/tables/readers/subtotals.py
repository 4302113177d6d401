"""Subtotals: rows that are labelled as totals, and whose numbers add up the rows above them."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.numbers import read_numbers
from danetune.tables.cells.text import matches
from danetune.tables.readers.header import is_number_like, is_word
from danetune.tables.readers.totals import total_notice
from danetune.tables.wording import counted, listed

_TOTAL = r"(sub[- ]?)?totals?"
_LABEL = rf"(?i)^\s*({_TOTAL}(\W.{{0,40}})?|.{{1,40}}\s{_TOTAL}:?|sum:?)\s*$"
_LABEL_PARTS = (b"otal", b"OTAL", b"sum", b"Sum", b"SUM")
LABEL_COLUMNS = 50
# A total of subtotals may reach back over this many, or to the top of the table.
_MAX_NESTED = 200
# After this many labelled rows that do not add up, and none that does, the word is a value.
_MAX_MISSES = 20


@dataclass(frozen=True)
class Subtotals:
    rows: np.ndarray
    notices: list[str]


@dataclass(frozen=True)
class _Sums:
    """Of the first `count` rows that have a number. `values` is [decimal marks, columns]."""

    count: int
    values: np.ndarray

    def plus(self, numbers: np.ndarray) -> "_Sums":
        count = int((~np.isnan(numbers)).any(axis=(1, 2)).sum())
        return _Sums(self.count + count, self.values + np.nansum(numbers, axis=0))


def labelled_rows(table: pa.Table) -> dict[int, int]:
    """The rows of a table of text that have a label such as Total, and the label's column."""
    found: dict[int, int] = {}
    for n, column in enumerate(table.columns[:LABEL_COLUMNS]):
        # Searching the bytes is far quicker than the pattern, and rules out nearly every column.
        texts = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
        if any(part in text for text in texts for part in _LABEL_PARTS):
            rows = np.flatnonzero(matches(column.combine_chunks(), _LABEL))
            found |= dict.fromkeys(rows.tolist(), n)
    return dict(sorted(found.items()))


def find_subtotals(name: str, tables: Iterable[pa.Table]) -> Subtotals:
    """`tables` are all the rows, as text. If one row with a label is data, all with it are."""
    proved: dict[str, list[int]] = defaultdict(list)
    refuted: dict[str, None] = {}
    top = sums = _Sums(0, np.zeros(1))
    starts: deque[_Sums] = deque(maxlen=_MAX_NESTED)
    offset, misses, longest = 0, 0, 0
    above: list[str] = []
    for table in filter(len, tables):
        numbers, done = _numbers(table), 0
        for row, column in labelled_rows(table).items():
            cells = _cells(table, row)
            if (label := cells[column]) in refuted and proved:
                continue
            sums, done = sums.plus(numbers[done:row]), row
            cells[column] = ""
            previous = _cells(table, row - 1) if row else above
            spans = (_span(cells, previous, numbers[row], s, sums) for s in (*starts, top))
            if label not in refuted and (span := max(spans)):
                proved[label].append(offset + row)
                starts.append(sums)
                done, longest = row + 1, max(longest, span)
            else:
                refuted[label], misses = None, misses + 1
                if misses >= _MAX_MISSES and not proved:
                    return _verdict(name, offset, {}, refuted)
        sums, above = sums.plus(numbers[done:]), _cells(table, len(table) - 1)
        offset += len(table)
    # A row that only repeats the one above it proves nothing by itself.
    return _verdict(name, offset, proved if longest > 1 else {}, refuted)


def _verdict(
    name: str, count: int, proved: dict[str, list[int]], refuted: dict[str, None]
) -> Subtotals:
    rows = sorted(row for label in proved if label not in refuted for row in proved[label])
    notices = []
    if rows == [count - 1]:
        notices.append(total_notice(name))
    elif rows:
        notices.append(f"Skipped {counted(len(rows), 'row')} of totals or subtotals in {name}.")
    if doubtful := [repr(x) for x in refuted if x in proved or x.lower().startswith("sub")]:
        notices.append(
            f"The rows of {name} labelled {listed(doubtful)} are read as data, since not all are "
            "sums of the rows above. If they are not data, delete them."
        )
    return Subtotals(np.array(rows, np.int64), notices)


def _span(cells: list[str], above: list[str], numbers: np.ndarray, start: _Sums, end: _Sums) -> int:
    """The number of rows from `start` to `end` if this row is their total, and otherwise 0.

    Each cell must be its column's sum, be blank, or repeat the cell above, as a group's name does.
    """
    count = end.count - start.count
    if not count:
        return 0
    # Each amount may have been rounded to cents.
    rounding = np.minimum(0.005 * (count + 1), 1e-3 * abs(numbers)) * (numbers % 1 != 0)
    adds_up = abs(numbers - (end.values - start.values)) <= rounding + 1e-12 * abs(end.values)
    neutral = [
        cell == previous or not (is_word(cell) or is_number_like(cell))
        for cell, previous in zip(cells, above, strict=True)
    ]
    is_total = (adds_up | neutral).all(axis=1) & (adds_up & (numbers != 0)).any(axis=1)
    return count if is_total.any() else 0


def _numbers(table: pa.Table) -> np.ndarray:
    """[rows, decimal marks, columns], since the file's mark is not known yet."""
    columns = [column.combine_chunks() for column in table.columns]
    points = [read_numbers(cells, lambda: ".")[0] for cells in columns]
    commas = [read_numbers(cells, lambda: ",")[0] for cells in columns]
    numbers = np.array([points, commas]).transpose(2, 0, 1)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _cells(table: pa.Table, row: int) -> list[str]:
    return [(column[row].as_py() or "").strip() for column in table.columns]


def without_rows(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """`rows` may lie outside the table."""
    return table.filter(pc.invert(np.isin(np.arange(len(table)), rows)))
