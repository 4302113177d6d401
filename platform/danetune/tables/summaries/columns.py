"""Summarise a table's features, from a sample of the rows that its models learn from."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from danetune.settings import TableSettings
from danetune.tables.dataset import FOLD, GROUP, TIME, TRAIN
from danetune.tables.input_file import InputFile
from danetune.tables.schema import Column, Schema
from danetune.tables.summaries import ColumnSummary, Summaries
from danetune.tables.summaries.bins import Cells, count_levels, make_histogram
from danetune.tables.summaries.dependence import (
    Binned,
    Clusters,
    Structure,
    Timeline,
    mean_size,
    measure_dependence,
)
from danetune.tables.typed import type_columns

# So many of the commonest levels are compared together, and the others only one by one.
MAIN_LEVELS = 30
# What all the columns share, so that a wide table's summaries are small too.
_ALL_BINS, _ALL_LEVEL_BYTES = 8000, 100_000
_MIN_BINS, _MAX_BINS, _MIN_LEVEL_BYTES = 4, 20, 500


def summarise_file(file: InputFile, schema: Schema, settings: TableSettings) -> Summaries:
    """Of the training and validation rows of a table's main file."""
    used = file.roles[FOLD] >= TRAIN
    rows, sample = _sample_used(file, schema, used)
    structure, group_rows = Structure(), 1.0
    if (groups := file.roles.get(GROUP)) is not None:
        structure = Structure(groups=Clusters.of(groups[rows]))
        group_rows = round(mean_size(np.bincount(groups[used])), 2)
    if file.rows.lazy:
        # A file may be sorted, and only some of its parts were sampled.
        ends = np.cumsum([part.rows for part in file.rows.parts])
        if len((parts := Clusters.of(ends.searchsorted(rows, "right"))).sizes) < len(ends):
            structure = replace(structure, parts=parts)
    if settings.time:
        structure = replace(structure, timeline=Timeline.of(file.roles[TIME][rows]))
    return summarise(sample, schema, structure, settings.time).model_copy(
        update={
            "group_rows": group_rows,
            "random_validation": not settings.time and settings.valid is None,
        }
    )


def _sample_used(file: InputFile, schema: Schema, used: np.ndarray) -> tuple[np.ndarray, pa.Table]:
    """The indices and the typed rows. Under `--max-rows`, the file's own sample may have few."""
    sampled = file.rows.sampled
    if (kept := used[sampled]).mean() >= 0.5:
        return sampled[kept], file.sample.filter(kept)
    near = used & file.rows.in_sampled_parts()
    pool = np.flatnonzero(near if near.any() else used)
    rows = np.sort(np.random.default_rng(0).choice(pool, min(len(pool), len(sampled)), False))
    raw = file.rows.take(schema.names(), rows)
    return rows, type_columns(raw, schema.columns, file.notation)[0]


def summarise(
    sample: pa.Table, schema: Schema, structure: Structure, time: str | None = None
) -> Summaries:
    """`sample` has typed rows. With `time`, the column of `--time`, `structure` has a timeline."""
    clock = time or _event_date(sample, schema)
    if clock and not time:
        structure = replace(structure, timeline=Timeline.of(sample[clock].to_numpy()))
    bins = int(np.clip(_ALL_BINS // len(schema.columns), _MIN_BINS, _MAX_BINS))
    named = max(len(schema.names("category", "text")), 1)
    level_bytes = max(_ALL_LEVEL_BYTES // named, _MIN_LEVEL_BYTES)
    columns = {
        column.name: _summarise_column(
            column, Cells.of(column, sample[column.name]), structure, bins, level_bytes, clock
        )
        for column in schema.columns
    }
    return Summaries(rows=len(sample), columns=columns, time=clock, ordered=bool(time))


def _event_date(sample: pa.Table, schema: Schema) -> str | None:
    """The latest of the dates that most rows have: that of an order, and not of a birth."""
    dates = {name: sample[name].to_numpy() for name in schema.names("date")}
    filled = [name for name, values in dates.items() if np.isnan(values).mean() < 0.5]
    return max(filled, key=lambda name: np.nanmedian(dates[name]), default=None)


def _summarise_column(
    column: Column,
    cells: Cells,
    structure: Structure,
    bins: int,
    level_bytes: int,
    clock: str | None,
) -> ColumnSummary:
    histogram = levels = None
    dates, views = column.kind == "date", list[Binned]()

    def add_view(of_filled: np.ndarray, *, ordered: bool) -> None:
        views.append(Binned(np.zeros(len(cells.filled), int), ordered))
        views[-1].bins[cells.filled] = 1 + of_filled

    numbers = cells.numbers
    if numbers is not None and (histogram := make_histogram(numbers, bins, dates=dates)):
        add_view(histogram.bins(numbers), ordered=True)
    if cells.levels is not None:
        groups = structure.groups.codes[cells.filled] if structure.groups else None
        if levels := count_levels(cells.levels, groups, level_bytes):
            add_view(_main_levels(cells.levels), ordered=False)
    if not views:
        add_view(np.zeros(cells.filled.sum(), int), ordered=True)
    dependence = measure_dependence(views, structure)
    if column.name == clock:
        dependence = dependence.model_copy(update={"on_time": 1.0, "advances": True})
    if dependence.advances and numbers is not None and not dates:
        histogram = make_histogram(numbers, bins, advances=True)
    blanks = int((~cells.filled).sum())
    return ColumnSummary(blanks=blanks, histogram=histogram, levels=levels, dependence=dependence)


def _main_levels(cells: pa.Array) -> np.ndarray:
    """Each cell's rank among the commonest levels, or one more for any other."""
    codes = cells.dictionary_encode().indices.to_numpy()
    ranks = np.argsort(-np.bincount(codes), kind="stable").argsort()
    return np.asarray(np.minimum(ranks, MAIN_LEVELS)[codes])
