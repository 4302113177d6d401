"""CSV and other delimited text. Every column is read as text.

Arrow parses each well-formed block of lines. It cannot report a line number, skip the spaces before
a quote or detect an unclosed quote, so Python's slower reader parses the other blocks.
"""

import csv
import io
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.cells.text import matches
from danetune.tables.readers.dialect import find_dialect, first_line
from danetune.tables.readers.files import File
from danetune.tables.readers.header import find_layout
from danetune.tables.readers.limits import MAX_CELL, MAX_LINE
from danetune.tables.readers.row_rules import RowRules
from danetune.tables.readers.source import Source
from danetune.tables.readers.subtotals import Subtotals, find_subtotals, labelled_rows, without_rows
from danetune.tables.readers.text import blocks, shown
from danetune.tables.readers.totals import ends_in_total, total_notice
from danetune.tables.readers.units import without_units
from danetune.tables.wording import counted

# Arrow makes an array for each column of each block, so a wide table is parsed in larger blocks.
_WIDE_COLUMNS, _BLOCK_PER_COLUMN = 1000, 1500


class Delimited(Source):
    declared = False

    def __init__(
        self, file: File, head: str, options: ReadOptions, expected: Sequence[str], rules: RowRules
    ) -> None:
        start = options.header if isinstance(options.header, int) else first_line(head)
        dialect = find_dialect(file.name, head, start, options.separator, expected)
        rows = dialect.sample(head, start)
        if not rows and len(head) > MAX_CELL and not head.isspace() and start == 1:
            raise _too_long(file.name, start)
        layout = find_layout(file.name, rows, options.header, expected)
        if not rules.legacy:
            layout = without_units(file.name, layout, rows)
        literal = [] if dialect.quoted else [f"The quotes in {file.name} are read as plain text."]
        super().__init__(file.name, layout.names, layout.notices + literal)
        self.separator = dialect.separator if len(self.columns) > 1 else None
        self._file = file
        self._encoding = options.encoding
        self._dialect = dialect
        self._layout = layout
        self._rules = rules
        self._subtotals: Subtotals | None = None
        # In a file of one column, an empty line is how a blank cell is written.
        self._keeps_empty_lines = rules.keep_blank and len(self.columns) == 1
        self._schema = pa.schema([(name, pa.string()) for name in self.columns])

    def _pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        # `last` ends in the last filled row so far, and `blanks` blank rows have followed it.
        last, blanks = pa.Table.from_batches([], self._schema), 0
        for table in self._data_tables():
            if end := self._filled_length(table):
                yield last.select(columns)
                yield from self._blank_rows(blanks, columns)
                last, blanks = table.slice(0, end), 0
            blanks += table.num_rows - end
        if ends_in_total(last):
            last = last.slice(0, self._filled_length(last.slice(0, last.num_rows - 1)))
            self._note(total_notice(self.name))
        if blanks and len(self.columns) > 1:
            self._note(f"Skipped {counted(blanks, 'blank row')} at the end of {self.name}.")
        yield last.select(columns)

    def _note(self, *notices: str) -> None:
        self.notices = tuple(dict.fromkeys([*self.notices, *notices]))

    def _filled_length(self, table: pa.Table) -> int:
        """The number of rows up to the last that is not blank."""
        if not self._rules.keep_blank:
            return int(table.num_rows)
        filled = np.flatnonzero(~_equal_rows(table, [""] * table.num_columns))
        return int(filled[-1]) + 1 if len(filled) else 0

    def _blank_rows(self, count: int, columns: list[str]) -> Iterator[pa.Table]:
        step = max(1, MAX_CELL // len(self.columns))
        for start in range(0, count, step):
            cells = pa.repeat("", min(step, count - start))
            yield pa.table([cells] * len(self.columns), schema=self._schema).select(columns)

    def _data_tables(self) -> Iterator[pa.Table]:
        """The rows without subtotals. Only a file with such a label is read again to find them."""
        offset = 0
        for table in self._tables():
            first, offset = offset, offset + table.num_rows
            if not self._rules.legacy and labelled_rows(table):
                self._subtotals = self._subtotals or find_subtotals(self.name, self._tables())
                self._note(*self._subtotals.notices)
                table = without_rows(table, self._subtotals.rows - first)
            yield table

    def _tables(self) -> Iterator[pa.Table]:
        unfinished = ""  # a row whose quoted cell runs on into the next block
        for line, block in self._blocks():
            if line < self._layout.start:
                block = block.split("\n", self._layout.start - line)[-1]
                line = self._layout.start
            line, block = line - unfinished.count("\n"), unfinished + block
            table, unfinished = self._parse_fast(block), ""
            if table is None:
                table, unfinished = self._parse_slowly(block, line)
            yield self._tidy(table)
        if unfinished:
            opened = line + block.count("\n") - unfinished.count("\n")
            raise InputError(f"Line {opened} of {self.name} opens a quote that is never closed.")

    def _blocks(self) -> Iterator[tuple[int, str]]:
        least = _BLOCK_PER_COLUMN * len(self.columns) * (len(self.columns) > _WIDE_COLUMNS)
        first, texts = 1, list[str]()
        for line, block in blocks(self._file, self._encoding):
            first = first if texts else line
            texts.append(block)
            if sum(map(len, texts)) >= least:
                yield first, "".join(texts)
                texts = []
        if texts:
            yield first, "".join(texts)

    def _parse_fast(self, block: str) -> pa.Table | None:
        dialect = self._dialect
        data = block.encode()
        quotes = dialect.quoted and '"' in block
        if dialect.separator == " " or (quotes and not self._is_well_quoted(data)):
            return None
        if len(self.columns) > _WIDE_COLUMNS:
            table = self._read_csv(data, quotes, len(data) + 1)
            if table is None or all(c.get_total_buffer_size() < MAX_CELL for c in table.columns):
                return table
        # Arrow fails on a row longer than two of its blocks, and so on any overlong cell.
        return self._read_csv(data, quotes, MAX_CELL // 2)

    def _read_csv(self, data: bytes, quotes: bool, block_size: int) -> pa.Table | None:
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=self.columns, block_size=block_size),
                arrow_csv.ParseOptions(
                    delimiter=self._dialect.separator,
                    quote_char=quotes and '"',
                    newlines_in_values=quotes,
                    ignore_empty_lines=not self._keeps_empty_lines,
                ),
                arrow_csv.ConvertOptions(column_types=self._schema, check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None

    def _is_well_quoted(self, data: bytes) -> bool:
        end = rf"\x{ord(self._dialect.separator):02x}\n"
        lead, pad = (" *", " ") if self._dialect.padded else ("", "")
        cell = rf'"(?:[^"]|"")*"|{lead}(?:[^"{pad}{end}][^{end}]*)?'
        offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
        text = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
        return bool(matches(text, rf"\A(?:(?:{cell})[{end}])*\z")[0])

    def _parse_slowly(self, block: str, first: int) -> tuple[pa.Table, str]:
        """The block's whole rows, and the text of a last row that it leaves open."""
        lines = io.StringIO(block).readlines()
        reader = self._dialect.reader(lines)
        width = len(self.columns)
        rows: list[list[str]] = []
        done = 0
        try:
            for cells in reader:
                if len(cells) == width:
                    rows.append(cells)
                elif "".join(cells).strip():
                    rows.append(self._pad_or_trim(cells, first + done, lines[done]))
                elif self._keeps_empty_lines or len(cells) > 1:
                    rows.append([""] * width)
                done = reader.line_num
        except csv.Error as error:
            if "expected after" in str(error):
                raise InputError(
                    f"Line {first + done} of {self.name} ({shown(lines[done])}) has a quote that "
                    "does not close at the end of its cell. A quote inside a quoted cell is "
                    'written twice ("").'
                ) from error
            if "end of data" not in str(error) or sum(map(len, lines[done:])) > MAX_LINE:
                raise _too_long(self.name, first + done) from error
        arrays = list(zip(*rows, strict=True)) or [()] * width
        return pa.table(arrays, schema=self._schema), "".join(lines[done:])

    def _pad_or_trim(self, cells: list[str], line: int, text: str) -> list[str]:
        """Fit a row to the header's width. Only blanks past the last name may be added or cut."""
        names = self._layout.names
        short = any(names[len(cells) :]) or (len(cells) < len(names) and not any(names))
        if short or "".join(cells[len(names) :]).strip():
            raise InputError(
                f"Line {line} of {self.name} ({shown(text)}) has {len(cells)} "
                f"cell{'s' * (len(cells) > 1)}, not {len(names)}. Fix that line or, if the format "
                "was detected wrongly, give --separator or --header."
            )
        return (cells + [""] * len(names))[: len(names)]

    def _tidy(self, table: pa.Table) -> pa.Table:
        """Drop unwanted blank rows, and repeats of the header left by concatenating exports."""
        names = self._layout.names
        if not self._rules.keep_blank:
            table = _without(table, [""] * len(names))
        if sum(map(bool, names)) > 1:
            table = _without(table, names)
        if self._dialect.padded:
            return pa.table([pc.ascii_trim(column, " ") for column in table], schema=self._schema)
        return table


def _without(table: pa.Table, row: Sequence[str]) -> pa.Table:
    equal = _equal_rows(table, row)
    return table.filter(~equal) if equal.any() else table


def _equal_rows(table: pa.Table, row: Sequence[str]) -> np.ndarray:
    """Which rows equal `row`. The first column nearly always shows that none does."""
    equal = np.ones(table.num_rows, bool)
    for n, cell in enumerate(row):
        if not equal.any():
            break
        equal &= np.asarray(pc.equal(pc.utf8_trim(table[n], " \t\xa0\ufeff"), cell))
    return equal


def _too_long(table: str, line: int) -> InputError:
    return InputError(
        f"Line {line} of {table} has a cell of over {MAX_CELL:,} characters, the limit, or a "
        "quote that is never closed."
    )
