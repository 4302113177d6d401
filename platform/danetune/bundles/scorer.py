"""Run a bundle over a table of any length, a batch at a time."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.bundles.forks import fork_safe
from danetune.bundles.manifest import Manifest
from danetune.bundles.members import load_member
from danetune.families.contract import Files
from danetune.features.encoder import Encoder
from danetune.features.text.terms import sharing_bags
from danetune.features.vocabulary import Vocabulary
from danetune.settings import ReadOptions
from danetune.tables.background import read_background
from danetune.tables.few_rows import FewRows, TypedRows, numbers
from danetune.tables.names import match_columns, require_columns
from danetune.tables.readers import Source, open_table
from danetune.tables.readers.mixed import with_types_apart
from danetune.tables.record_reader import RecordReader, Records, is_nested
from danetune.tables.roles import require_exposures
from danetune.tables.typed import InvalidCellCounts, convert
from danetune.tables.wording import counted, listed

# Limits rows * classes per batch. A narrow table with a thousand classes would take gigabytes.
_MAX_PROBABILITIES = 2_000_000
# Text is scored in batches so small that the members can share its tokens.
_MAX_TEXT_ROWS = 8192
# With fewer rows, a column may be entirely blank by chance.
_MIN_ROWS_FOR_BLANK_WARNING = 20
# Up to so many dicts are read cell by cell in Python, which is then quicker than a table.
_MAX_RECORDS = 256


@dataclass
class PredictionWarnings:
    """What the reader skipped or assumed, and the input values that the model could not use.

    `examples` has one unseen level per column, which often shows how the data source has changed.
    """

    reader_notices: Sequence[str] = ()
    cells: InvalidCellCounts = field(default_factory=InvalidCellCounts)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    all_blank: Sequence[str] = ()

    def add_unseen(self, name: str, count: int, level: str) -> None:
        self.unseen[name] += count
        self.examples.setdefault(name, level if len(level) < 40 else f"{level[:37]}...")

    def notices(self) -> list[str]:
        notices = [*self.reader_notices, *self.cells.notices()]
        if self.unseen:
            where = listed(
                f"{count:,} in {name!r}"
                + (f" (such as {self.examples[name]!r})" if name in self.examples else "")
                for name, count in self.unseen.most_common()
            )
            cells = counted(self.unseen.total(), "cell")
            notices.append(f"{cells} held a level that was unseen or rare in training: {where}.")
        if self.all_blank:
            names = listed(map(repr, self.all_blank))
            notices.append(f"No row has a value for {names}, although most training rows did.")
        return notices

    def warn(self, stacklevel: int) -> None:
        """`stacklevel` counts from the caller, as that of `warnings.warn` does."""
        for notice in self.notices():
            warnings.warn(notice, stacklevel=stacklevel + 1)


class Scorer:
    """A bundle's members, loaded. `files` has those of each member.

    `needed` lists the features that some member reads, in the schema's order.
    """

    def __init__(
        self, manifest: Manifest, files: Sequence[Files], threads: int | None = None
    ) -> None:
        self.manifest, self._files, self._threads = manifest, files, threads
        self._predictors = [
            fork_safe(partial(load_member, manifest, member, own, threads or pa.cpu_count()))
            for member, own in zip(manifest.members, files, strict=True)
        ]
        self.encoders = [predictor.encoder for predictor in self._predictors]
        read = set().union(*(encoder.columns for encoder in self.encoders))
        self.needed = [name for name in manifest.features.names() if name in read]
        self._unread = set(manifest.features.names()) - read
        self._known = _known_levels(self.encoders, read)
        self._exposure = manifest.features.exposure
        self._kinds = {column.name: column.read_as for column in manifest.features.columns}
        self._has_text = any(encoder.texts for encoder in self.encoders)
        # With no reference to this scorer, which can then be freed as soon as it is dropped.
        match = partial(_match, manifest, self.needed, ())
        self._records = RecordReader(manifest.features, self.needed, match)

    def __reduce__(self) -> tuple[type["Scorer"], tuple[Manifest, list[Files], int | None]]:
        """Pickle the bundle: its loaded members hold handles, and code compiled for this CPU."""
        return Scorer, (self.manifest, [dict(own) for own in self._files], self._threads)

    @property
    def max_rows(self) -> int:
        """How many rows to predict at once."""
        rows = _MAX_PROBABILITIES // self.manifest.target.outputs
        return min(rows, _MAX_TEXT_ROWS) if self._has_text else rows

    @cached_property
    def background(self) -> pa.Table | None:
        return read_background(self.manifest.features, self.needed)

    def open(
        self,
        table: object,
        options: ReadOptions,
        others: Sequence[str] = (),
        *,
        keep_blank: bool = True,
    ) -> Source:
        """A table that must have the needed features, and these other columns.

        If the target is among them, the table is labelled, and may have weights and groups too.
        """
        features = self.manifest.features.names()
        if isinstance(table, dict) and not others:
            table = self._records.without_nested_extras(table)
        source = open_table(table, options, expected=[*features, *others], keep_blank=keep_blank)
        # Only a feature's reader takes a column of several types.
        typed = set(features).difference(others) if others else set(source.columns)
        return _match(self.manifest, self.needed, others, with_types_apart(table, source, typed))

    def typed_batches(
        self,
        source: Source,
        options: ReadOptions,
        input_warnings: PredictionWarnings,
        carried: Sequence[str] = (),
        size: int | None = None,
        kept: np.ndarray | None = None,
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yields at least one batch: the `carried` columns as written, and the typed rows.

        `kept` is a mask of the source's rows. The others are skipped, and cause no warning.
        """
        size, seen, empty = size or self.max_rows, 0, self.needed
        for raw in source.batches([*self.needed, *carried]):
            wanted = raw
            if kept is not None:
                wanted, kept = raw.filter(kept[: len(raw)]), kept[len(raw) :]
            rows, counts = convert(wanted, self.manifest.features, source, options, self._unread)
            if exposure := self._exposure:
                where = f"column {exposure.name!r} of {source.name}"
                exposures = rows[exposure.name].to_numpy()
                if np.isnan(exposures).any():
                    # A spreadsheet's empty row keeps its place, and gets a blank prediction.
                    blanks = [_is_blank(cells) for cells in rows.columns]
                    exposures = np.where(np.all(blanks, axis=0), 0, exposures)
                require_exposures(exposures, where, source.first_row + seen)
            input_warnings.cells += counts
            self._count_unseen(rows, input_warnings)
            seen += len(rows)
            enough_rows = seen >= _MIN_ROWS_FOR_BLANK_WARNING
            empty = [name for name in empty if enough_rows and _is_blank(rows[name]).all()]
            for start in range(0, max(len(rows), 1), size):
                yield wanted.select(carried).slice(start, size), rows.slice(start, size)
        input_warnings.reader_notices = source.notices
        self._note_all_blank(empty, input_warnings)

    def check_typed(self, rows: TypedRows, input_warnings: PredictionWarnings) -> None:
        """Find the unseen levels and the blank columns of rows that the caller has typed."""
        self._count_unseen(rows, input_warnings)
        if len(rows) >= _MIN_ROWS_FOR_BLANK_WARNING:
            empty = [name for name in self.needed if _is_blank(rows[name]).all()]
            self._note_all_blank(empty, input_warnings)

    def _note_all_blank(self, empty: Sequence[str], input_warnings: PredictionWarnings) -> None:
        input_warnings.all_blank = [
            name
            for name in empty
            if name not in input_warnings.cells.unreadable
            and self.background is not None
            and _is_blank(self.background[name]).mean() < 0.5
        ]

    def typed_records(
        self, table: object, options: ReadOptions, input_warnings: PredictionWarnings
    ) -> FewRows | None:
        """The short path of `typed_batches`, for a dict or a few. None if it does not apply.

        A column with any cell that is not plain is read as in a table, which gives its notices.
        """
        if not (records := _few_records(table)):
            return None
        layout = self._records.layout(f"the {type(table).__name__}", records)
        if not layout:
            return None
        cells, counts = self._records.read(records, layout, options), None
        if len(cells) < len(self.needed):
            if isinstance(table, dict) and any(is_nested(table[k]) for _, k, _ in layout.columns):
                return None  # a dict of columns
            source, rest = self.open(table, options), [n for n in self.needed if n not in cells]
            skipped = self._unread.union(cells)
            typed, counts = convert(
                source.read(rest), self.manifest.features, source, options, skipped
            )
            cells |= typed.to_pydict()
        rows = FewRows(cells, self._kinds, len(records))
        if self._exposure and not all(cell >= 0 for cell in rows.cells[self._exposure.name]):
            return None
        if len(rows) >= _MIN_ROWS_FOR_BLANK_WARNING and rows.has_blank_column():
            return None
        if counts:
            input_warnings.cells += counts
        input_warnings.reader_notices, input_warnings.all_blank = layout.notices, ()
        self._count_unseen(rows, input_warnings)
        return rows

    def _count_unseen(self, rows: TypedRows, input_warnings: PredictionWarnings) -> None:
        for name, known in self._known.items():
            if isinstance(rows, FewRows):
                if 0 in (few := known.look_up(rows.cells[name])):
                    input_warnings.add_unseen(name, few.count(0), rows.cells[name][few.index(0)])
            elif count := int(np.count_nonzero((codes := known(rows[name])) == 0)):
                input_warnings.add_unseen(name, count, rows[name][int(codes.argmin())].as_py())

    def predict_table(
        self, table: object, options: ReadOptions, input_warnings: PredictionWarnings
    ) -> np.ndarray:
        """What `predict` gives, for all the rows of a table in any form."""
        if few := self.typed_records(table, options, input_warnings):
            return self.predict(few)
        batches = self.typed_batches(self.open(table, options), options, input_warnings)
        return np.concatenate([self.predict(rows) for _, rows in batches])

    def predict(self, rows: TypedRows) -> np.ndarray:
        """Typed rows to calibrated probabilities or values, of the target's `shape`."""
        if not len(rows):
            return np.empty(self.manifest.target.shape(0))
        predicted = self.manifest.output(fork_safe(partial(self._blend, rows)))
        if self.manifest.output.ranges and (exposure := self._exposure):
            # Calibration moves even the quantiles of a row with no exposure.
            predicted[numbers(rows, exposure.name) == 0] = 0
        return predicted

    def _blend(self, rows: TypedRows) -> np.ndarray:
        members = zip(self.manifest.members, self._predictors, strict=True)
        with sharing_bags() if self._has_text else nullcontext():
            return np.asarray(sum(member.weight * predict(rows) for member, predict in members))


def _match(
    manifest: Manifest, needed: Sequence[str], others: Sequence[str], source: Source
) -> Source:
    schema, target = manifest.features, manifest.target.name
    wanted = schema.names()
    if target in others:
        roles = schema.weight.name if schema.weight else None, schema.group
        needed, wanted = [*needed, target], [*wanted, *filter(None, roles)]
    known = [target, *(column.name for column in schema.left_out)]
    source = match_columns(source, needed, wanted, known)
    require_columns(source.name, source.columns, others)
    return source


def _few_records(table: object) -> Records:
    """Empty for any other table. Only its cells can tell a row from a dict of columns."""
    if isinstance(table, dict):
        return (table,)
    if isinstance(table, list | tuple) and len(table) <= _MAX_RECORDS:
        return table if all(isinstance(row, dict) for row in table) else ()
    return ()


def _known_levels(encoders: Sequence[Encoder], read: set[str]) -> dict[str, Vocabulary]:
    """The levels that any member has seen, since each fold trains on different rows."""
    levels: dict[str, list[pa.Array]] = {}
    for encoder in encoders:
        for name in filter(read.__contains__, encoder.levels):
            # A blank is missing, not a new level, even if training had none.
            levels.setdefault(name, [pa.array([""])]).append(encoder.levels[name])
    return {name: Vocabulary(pa.concat_arrays(arrays).unique()) for name, arrays in levels.items()}


def _is_blank(typed: pa.ChunkedArray) -> np.ndarray:
    blank = pc.is_nan(typed) if pa.types.is_floating(typed.type) else pc.equal(typed, "")
    return np.asarray(blank)
