"""Read labelled rows as a run reads its test file, and predict them with a bundle."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from danetune.bundles.manifest import Manifest
from danetune.bundles.scorer import PredictionWarnings, Scorer
from danetune.errors import InputError
from danetune.metrics import Labels
from danetune.settings import ReadOptions
from danetune.tables.dataset import LABEL
from danetune.tables.notation import Notation
from danetune.tables.readers import Source
from danetune.tables.roles import RoleColumns, add_groups, read_roles, skip_weightless
from danetune.tables.rows import Rows
from danetune.tables.schema import Column
from danetune.tables.slices import find_slices


@dataclass(frozen=True)
class Labelled:
    """The `rows` of a table that have a usable label and a weight above 0.

    `slices` has each slice's places among them, by title.
    """

    rows: np.ndarray
    labels: Labels
    predicted: np.ndarray
    slices: dict[str, np.ndarray]
    notices: list[str]


def read_labelled(
    scorer: Scorer,
    table: object,
    options: ReadOptions,
    by: str | None,
    needing_groups: str | None = None,
) -> Labelled:
    """`needing_groups` is a metric that cannot be scored without the run's groups."""
    manifest, input_warnings = scorer.manifest, PredictionWarnings()
    features, target = manifest.features, manifest.target
    required = [target.name, *filter(None, [by])]
    source = scorer.open(table, options, required, keep_blank=False)
    weight, group, notices = _weight_and_group(manifest, source, needing_groups)
    columns = RoleColumns(Column(name=target.name, kind="number"), weight, None, features.exposure)
    named = [column.name for column in (weight, features.exposure) if column]
    rows = Rows(source, list(dict.fromkeys([*required, *named, *filter(None, [group])])))
    if weight:
        skip_weightless(rows, weight.name)
    known_columns = [c for c in (*features.columns, *columns) if c.name in source.columns]
    notation = Notation(source, options, known_columns, features.separator)
    roles, left_out = read_roles(rows, target, columns, notation)
    if group:
        add_groups([rows], [roles], group)
    used = np.flatnonzero(usable := ~np.isnan(roles[LABEL]))
    labels = Labels.of(pa.table(roles).take(used), target.positive)
    slices = find_slices(rows, by, used) if by else {}
    batches = scorer.typed_batches(source, options, input_warnings, kept=usable)
    predicted = np.concatenate([scorer.predict(typed) for _, typed in batches])
    notices = [*input_warnings.notices(), *left_out, *notices]
    return Labelled(used, labels, predicted, slices, notices)


def _weight_and_group(
    manifest: Manifest, source: Source, needing_groups: str | None
) -> tuple[Column | None, str | None, list[str]]:
    """The run's weight and group columns if the table has them, and a notice for each it lacks."""
    weight, group, notices = manifest.features.weight, manifest.features.group, []
    if weight and weight.name not in source.columns:
        notices.append(
            f"The run weighted its rows by {weight.name!r}, which {source.name} lacks, "
            "so here all rows have equal weight."
        )
        weight = None
    if needing_groups and not group:
        raise InputError(f"{needing_groups} scores each query's rows, and the run had no --group.")
    if group and group not in source.columns:
        lacking = f"The run grouped its rows by {group!r}, which {source.name} lacks"
        if needing_groups:
            raise InputError(f"{lacking}, and {needing_groups} cannot be scored without it.")
        notices.append(f"{lacking}, so the intervals may be too narrow.")
        group = None
    return weight, group, notices
