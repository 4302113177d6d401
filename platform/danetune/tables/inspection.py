"""What `danetune inspect` shows: a table as a fit would read it."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from danetune.frozen import Frozen
from danetune.settings import TableSettings
from danetune.tables.cautions import Caution
from danetune.tables.data_checks import run_data_checks, suggest_codes
from danetune.tables.dataset import TRAIN
from danetune.tables.inference import left_out_cautions, schema_notices
from danetune.tables.layout import build_layout, read_features
from danetune.tables.notation import Notation
from danetune.tables.rows import Rows, blocks
from danetune.tables.schema import Schema
from danetune.tables.splits import describe_split
from danetune.tables.target import Target
from danetune.tables.tasks import TaskHint
from danetune.tables.typed import InvalidCellCounts, type_columns


class Inspection(Frozen):
    """The result of inspecting a table.

    `missing` counts each feature's missing cells in all rows. `codes` are the numeric columns that
    may be categories, for --categorical. The task, its reason and the class balance are in
    `target`.
    """

    name: str
    rows: int
    features: Schema
    missing: dict[str, int]
    codes: tuple[str, ...]
    target: Target | None
    split: str | None
    notices: tuple[str, ...]
    warnings: tuple[str, ...]
    cautions: tuple[Caution, ...]


def inspect_table(
    settings: TableSettings, *, seed: int, task_hint: TaskHint | None = None
) -> Inspection:
    """With a blank target, every column is a feature and no row is split."""
    if settings.target:
        layout = build_layout(settings, seed, task_hint)
        rows, notation = layout.files[TRAIN].rows, layout.files[TRAIN].notation
        schema, target = layout.schema, layout.target
        notices, cautions, sample = layout.notices, layout.cautions, layout.sample()
    else:
        rows, schema = read_features(settings)
        notation, target = Notation(rows.source, settings, schema.columns), None
        notices = [*rows.source.notices, *schema_notices(schema)]
        cautions = left_out_cautions(schema)
        sample, _ = type_columns(rows.sample, schema.columns, notation)
    missing, counts = _count_cells(rows, schema, notation)
    return Inspection(
        name=rows.source.name,
        rows=rows.count,
        features=notation.resolved_schema(schema),
        missing={name: missing[name] for name in schema.names()},
        codes=tuple(suggest_codes(sample, schema)),
        target=target,
        split=describe_split(settings, target) if target else None,
        notices=(*notices, *counts.notices()),
        warnings=tuple(run_data_checks(sample, schema, target, settings)),
        cautions=tuple(cautions),
    )


def _count_cells(
    rows: Rows, schema: Schema, notation: Notation
) -> tuple[Counter[str], InvalidCellCounts]:
    missing, counts = Counter[str](), InvalidCellCounts()
    for part in rows.parts:
        for block in blocks(part, schema.columns):
            raw = part.read([column.name for column in block])
            typed, block_counts = type_columns(raw, block, notation)
            counts += block_counts
            for name, values in zip(typed.column_names, typed.columns, strict=True):
                text = not pa.types.is_floating(values.type)
                missing[name] += pc.sum(pc.equal(values, "") if text else pc.is_nan(values)).as_py()
    return missing, counts
