"""Screen the columns of a very wide table, for each fold from that fold's training rows alone.

One list for all folds would have seen the labels of every validation row. Among thousands of
columns some match those labels by chance, and noise would then score as signal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from danetune.settings import TableSettings
from danetune.tables.dataset import (
    EXPOSURE,
    FOLD,
    GROUP,
    LABEL,
    REFOLD,
    ROW,
    TRAIN,
    WEIGHT,
    TableInfo,
)
from danetune.tables.folds import FoldScheme, assign_folds
from danetune.tables.input_file import InputFile
from danetune.tables.names import is_key_name
from danetune.tables.roles import Roles
from danetune.tables.schema import Schema
from danetune.tables.splits import COPY_OF, count_rows
from danetune.tables.target import Target
from danetune.tables.typed import type_columns

# The most cells to screen on, unless they make under so many rows.
_MAX_CELLS, _MIN_ROWS = 25_000_000, 2000
# Up to this many dates, and as many columns named like keys, are never screened out.
_MAX_EXEMPT = 20


@dataclass(frozen=True)
class Screening:
    """The names of the columns that each fold keeps, and last those of a fit on all rows."""

    by_fold: tuple[frozenset[str], ...]

    @classmethod
    def recorded_in(cls, table: TableInfo) -> "Screening":
        names = table.features.names()
        return cls(tuple(frozenset(names[index] for index in own) for own in table.fold_columns))

    @property
    def kept(self) -> frozenset[str]:
        return frozenset().union(*self.by_fold)

    def apply(self, schema: Schema) -> tuple[Schema, tuple[tuple[int, ...], ...]]:
        """The schema of the columns that some fold keeps, and `TableInfo.fold_columns`."""
        if all(own >= set(schema.names()) for own in self.by_fold):
            return schema, ()
        kept = self.kept
        columns = tuple(column for column in schema.columns if column.name in kept)
        changes = {"columns": columns, "screened_out": len(schema.columns) - len(columns)}
        return schema.model_copy(update=changes), tuple(
            tuple(index for index, column in enumerate(columns) if column.name in own)
            for own in self.by_fold
        )


def is_very_wide(columns: int, training_rows: int) -> bool:
    return columns > max(training_rows, 500) or columns > min(max(training_rows / 4, 1000), 5000)


def screen_files(
    files: dict[int, InputFile],
    schema: Schema,
    target: Target,
    settings: TableSettings,
    seed: int,
    earlier: TableInfo | None,
) -> Screening | None:
    """None if the table is not very wide. The files are split, and have no folds yet."""
    roles = {side: file.roles for side, file in files.items()}
    if not is_very_wide(len(schema.columns), count_rows(roles, TRAIN)):
        return None
    # Rounding may rank two columns the other way on another machine, so a resume does not screen.
    if earlier and (recorded := Screening.recorded_in(earlier)).kept <= set(schema.names()):
        return recorded
    # The same folds as `prepare` will assign.
    roles = {side: own | {FOLD: own[FOLD].copy()} for side, own in roles.items()}
    scheme = assign_folds(roles, target, settings, seed)
    tables, parts, first = [], [], 0
    for side, file in files.items():
        usable = file.roles[FOLD] >= TRAIN
        rows = np.flatnonzero(usable & file.rows.in_sampled_parts() if file.rows.lazy else usable)
        if len(rows := screening_sample(rows, file.roles[LABEL], len(schema.columns), target)):
            tables.append(_typed_rows(file, schema, rows))
            parts.append({name: values[rows] for name, values in roles[side].items()})
            parts[-1][ROW] = first + parts[-1].pop(COPY_OF, rows).astype(np.int64)
        first += file.rows.count
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return screen(pa.concat_tables(tables), joined, schema, target, scheme, settings.time)


def screen(
    typed: pa.Table,
    roles: Roles,
    schema: Schema,
    target: Target,
    scheme: FoldScheme,
    time: str | None = None,
) -> Screening:
    """`typed` has the features of training and validation rows. Copies of a row share their ROW."""
    # Imported here, since SciPy is slow to import and few tables need it.
    from danetune.tables.design import Design
    from danetune.tables.relevance import relevant_columns

    design, names, exempt = Design.of(typed), schema.names(), _exempt(schema, time)
    weights, units = roles.get(WEIGHT, np.ones(len(typed))), roles.get(GROUP, roles[ROW])
    exposures = roles.get(EXPOSURE, 1)
    labels, weights = roles[LABEL] / exposures, weights * exposures
    trains = [
        roles[FOLD if fold < scheme.folds else REFOLD] != fold
        for fold in range(scheme.folds * scheme.repeats)
    ]
    by_fold = []
    for rows in (*trains, np.ones(len(typed), bool)):
        kept = relevant_columns(
            design.take(rows),
            labels[rows],
            weights[rows],
            units[rows],
            classes=bool(target.classes),
        )
        by_fold.append(frozenset(names[index] for index in kept) | exempt)
    return Screening(tuple(by_fold))


def screening_notice(schema: Schema, fold_columns: Sequence[Sequence[int]]) -> str:
    fewest, most = min(map(len, fold_columns)), max(map(len, fold_columns))
    each = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    return (
        f"Screened {len(schema.columns) + schema.screened_out:,} columns for signal, on each "
        f"fold's own training rows. A model learns from {each} of them. "
        f"{len(schema.columns):,} are kept in all, and {schema.screened_out:,} are screened out."
    )


def _exempt(schema: Schema, time: str | None) -> set[str]:
    """The tests miss cycles in dates and words in text. Data checks warn of dates and keys."""
    names = schema.names()
    keys, timed = list(filter(is_key_name, names)), [name for name in names if name == time]
    kinds = schema.names("date"), schema.names("text"), schema.names("exposure"), keys, timed
    return {name for kind in kinds if len(kind) <= _MAX_EXEMPT for name in kind}


def screening_sample(
    rows: np.ndarray, labels: np.ndarray, columns: int, target: Target
) -> np.ndarray:
    """These rows or, if they are too many, a sample that favours rare classes. Ascending."""
    priority = np.random.default_rng(0).random(len(rows))
    if target.classes:
        classes = labels[rows].astype(int)
        priority *= np.bincount(classes)[classes]
    return np.sort(rows[priority.argsort()[: max(_MAX_CELLS // columns, _MIN_ROWS)]])


def _typed_rows(file: InputFile, schema: Schema, rows: np.ndarray) -> pa.Table:
    if np.isin(rows, file.rows.sampled).all():
        return file.sample.take(file.rows.sampled.searchsorted(rows))
    return type_columns(file.rows.take(schema.names(), rows), schema.columns, file.notation)[0]
