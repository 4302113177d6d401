"""Role columns, which a fit uses but not as features: label, weight, group, time and exposure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.settings import TableSettings
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.numbers import read_numbers
from danetune.tables.cells.text import Floats, is_missing, trimmed
from danetune.tables.centuries import with_century
from danetune.tables.dataset import EXPOSURE, GROUP, LABEL, TIME, WEIGHT
from danetune.tables.kinds import find_kind
from danetune.tables.measures import refined
from danetune.tables.notation import Notation
from danetune.tables.rows import Rows
from danetune.tables.schema import Column
from danetune.tables.target import Target
from danetune.tables.typed import InvalidCellCounts, read_values
from danetune.tables.wording import counted, listed

# The arrays of one file, under the names that they have in a shard.
Roles = dict[str, np.ndarray]


@dataclass(frozen=True)
class RoleColumns:
    target: Column
    weight: Column | None
    time: Column | None
    exposure: Column | None = None

    def __iter__(self) -> Iterator[Column]:
        return (column for column in (self.target, self.weight, self.time) if column)

    def resolved(self, notation: Notation) -> "RoleColumns":
        weight, time = (c and notation.resolved(c) for c in (self.weight, self.time))
        exposure = self.exposure and notation.resolved(self.exposure)
        return RoleColumns(notation.resolved(self.target), weight, time, exposure)


def role_names(settings: TableSettings) -> list[str]:
    names = settings.target, settings.weight, settings.group, settings.time, settings.exposure
    return [name for name in names if name is not None]


def skip_weightless(rows: Rows, weight: str) -> None:
    """Keep the rows of weight 0 out of the sample, the target's classes and the labels."""
    # Zero is zero under either decimal mark. `read_roles` checks the other weights.
    kept = np.concatenate(
        [read_numbers(cells, lambda: ".")[0] != 0 for cells in rows.cells(weight)]
    )
    if not kept.any():
        raise InputError(f"Every weight in column {weight!r} of {rows.source.name} is 0.")
    if not kept.all():
        rows.keep(kept)


def find_role_columns(rows: Rows, settings: TableSettings, *, legacy: bool = False) -> RoleColumns:
    def kind_of(name: str, declared: bool) -> Column:
        return find_kind(name, rows.informative_cells(name), declared=declared)

    target = kind_of(settings.target, rows.source.declared)
    weight = Column(name=settings.weight, kind="number") if settings.weight else None
    time = kind_of(settings.time, False) if settings.time else None
    if time and time.codes:
        time = Column(name=time.name, kind="number")
    if time and not legacy:
        time = refined(time, rows.informative_cells(time.name), settings)
    if time and time.kind not in ("number", "date"):
        raise InputError(
            f"--time needs dates or numbers, but column {time.name!r} of {rows.source.name} holds "
            f"{time.reason}."
        )
    if time and not legacy:
        time = with_century(time, rows.informative_cells(time.name))
    return RoleColumns(target, weight, time)


def read_roles(
    rows: Rows, target: Target, columns: RoleColumns, notation: Notation
) -> tuple[Roles, list[str]]:
    """Read every role but the group. A row that cannot be used gets NaN for its label."""

    def values(column: Column) -> Floats:
        parts = (
            read_values(cells, column, notation, InvalidCellCounts())
            for cells in rows.cells(column.name)
        )
        return _concatenate(parts, rows.count)

    name = rows.source.name
    labels, notices = _labels(rows, target, columns.target, notation)
    if rows.kept is not None:
        kept_labels, labels = labels, np.full(rows.count, np.nan)
        labels[rows.kept] = kept_labels
        skipped = counted(rows.count - rows.kept_count, "row")
        notices.append(f"Left out {skipped} of {name} with weight 0.")
    roles = {LABEL: labels}
    if columns.time:
        roles[TIME] = values(columns.time)
        no_time = np.isnan(roles[TIME]) & ~np.isnan(labels)
        if count := int(no_time.sum()):
            labels[no_time] = np.nan
            notices.append(f"Left out {counted(count, 'row')} of {name} with no time.")
    if columns.weight:
        roles[WEIGHT] = values(columns.weight)
        bad = np.flatnonzero(~(roles[WEIGHT] >= 0) & ~np.isnan(labels))
        if len(bad):
            raise InputError(
                f"Weights must be finite numbers and not negative, but column "
                f"{columns.weight.name!r} of {name} has {counted(len(bad), 'invalid cell')}, "
                f"the first in row {bad[0] + 1:,} of the data."
            )
    if columns.exposure:
        roles[EXPOSURE] = values(columns.exposure)
        notices += _drop_unexposed(roles, columns.exposure.name, target.name, name)
    if np.isnan(labels).all():
        if target.classes:
            notices.append(f"The classes are {listed(map(repr, target.labels))}.")
        raise InputError(f"{name} has no row that can be used. {' '.join(notices)}")
    return roles, notices


def _drop_unexposed(roles: Roles, column: str, target: str, file: str) -> list[str]:
    labels, exposures, where = roles[LABEL], roles[EXPOSURE], f"column {column!r} of {file}"
    require_exposures(np.where(np.isnan(labels), 1, exposures), where)
    if len(bad := np.flatnonzero((exposures == 0) & (np.abs(labels) > 0))):
        raise InputError(
            f"A row with no exposure can have no {target!r}, but {where} is 0 in "
            f"{counted(len(bad), 'such row')}, the first in row {bad[0] + 1:,} of the data."
        )
    labels[empty := (exposures == 0) & (labels == 0)] = np.nan
    rows = counted(int(empty.sum()), "row")
    return [f"Left out {rows} of {file} with exposure 0."] if empty.any() else []


def require_exposures(exposures: Floats, where: str, first_row: int = 0) -> None:
    """`where` names their column, and `first_row` is the index of the first in its file."""
    if len(bad := np.flatnonzero(~(exposures >= 0))):
        raise InputError(
            f"An exposure must be a number and not negative, but {where} is blank, unreadable or "
            f"below 0 in row {first_row + bad[0] + 1:,} of the data."
        )


def add_groups(files: Sequence[Rows], roles: Sequence[Roles], name: str) -> None:
    """Number the groups by first appearance, consistently across files. Blanks are one group."""
    levels = [read_levels(cells) for rows in files for cells in rows.cells(name)]
    chunks = iter(pa.chunked_array(levels).unify_dictionaries().chunks)
    for rows, file_roles in zip(files, roles, strict=True):
        file_roles[GROUP] = np.concatenate([next(chunks).indices.to_numpy() for _ in rows.parts])


def _labels(
    rows: Rows, target: Target, column: Column, notation: Notation
) -> tuple[Floats, list[str]]:
    """The labels of the kept rows."""
    unknown_labels: dict[str, None] = {}
    numeric = not target.classes or not isinstance(target.classes[0], str | bool)
    column, counts = target.column or column, InvalidCellCounts()
    number = column.model_copy(update={"kind": "number", "decimal": target.decimal})

    def encoded(cells: pa.Array) -> Floats:
        read = pa.array(read_values(cells, number, notation, counts)) if numeric else cells
        labels = target.encode(read)
        text = trimmed(cells.filter(np.isnan(labels)).unique().cast(pa.string()))
        unknown_labels.update(dict.fromkeys(text.filter(~is_missing(text))[:100].to_pylist()))
        return labels

    labels = _concatenate(map(encoded, rows.kept_cells(target.name)), rows.kept_count)
    if not (count := int(np.isnan(labels).sum())):
        return labels, counts.assumptions()
    notice = f"Left out {counted(count, 'row')} of {rows.source.name} with no label"
    if unknown_labels:
        what = "that training never saw" if target.classes else "that is no finite number"
        notice += f", or with one {what}: {listed(map(repr, unknown_labels), 5)}"
    return labels, [*counts.assumptions(), f"{notice}."]


def _concatenate(parts: Iterable[Floats], count: int) -> Floats:
    """Concatenate without holding the column twice."""
    whole, start = np.empty(count), 0
    for part in parts:
        whole[start : start + len(part)] = part
        start += len(part)
    return whole
