"""From scikit-learn's X, y, weights and groups to the one table that a search reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from danetune.errors import InputError
from danetune.estimators.columns import NAME, take_rows
from danetune.estimators.dataset import Examples, require_shape
from danetune.settings import IN_MEMORY, TableSettings
from danetune.tables.notation import Notation
from danetune.tables.readers import Source
from danetune.tables.readers.source import InMemory
from danetune.tables.roles import find_role_columns
from danetune.tables.rows import Rows
from danetune.tables.splits import MIN_ROWS
from danetune.tables.tasks import find_target
from danetune.tables.wording import counted


@dataclass(frozen=True)
class SearchTable:
    """`roles` has the settings that name the added columns: `target`, `weight` and `group`.

    `labels` has what stands for each class in the table. It is empty for a regression.
    """

    source: Source
    roles: dict[str, str]
    labels: list[Any]


def search_table(
    features: Source, examples: Examples, *, weighted: bool, groups: Any
) -> SearchTable:
    """It has only the rows of `examples`. An added column's name gives way to a feature's."""
    if len(examples.rows) < MIN_ROWS:
        raise InputError(
            f"{NAME} has {counted(len(examples.rows), 'sample')} to learn from, and a search "
            f"needs at least {MIN_ROWS}."
        )
    kept = np.zeros(len(features.read()), bool)
    kept[examples.rows] = True
    table = take_rows(features, kept).read()
    declared = features.declared or not any(map(_is_text, table.schema.types))
    labels, target = [], pa.array(examples.labels)
    if examples.target.classes:
        labels = _class_labels(examples, declared=declared)
        target = pa.array(labels).take(examples.labels.astype(int))
    added = {"target": (examples.target.name, target)}
    if weighted:
        added["weight"] = "sample_weight", pa.array(examples.weights)
    if groups is not None:
        require_shape("groups", values := np.asarray(groups, object), len(kept))
        added["group"] = "groups", pa.array(pd.factorize(values[kept])[0])
    roles = {}
    for role, (name, column) in added.items():
        while name in table.column_names:
            name += "_"
        table, roles[role] = table.append_column(name, column), name
    return SearchTable(InMemory(NAME, table, declared=declared), roles, labels)


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _class_labels(examples: Examples, *, declared: bool) -> list[Any]:
    """The classes themselves if a search would read them unchanged, and else their positions.

    It trims text, takes a blank for no label, and may read numbers or NA in text.
    """
    classes, name = examples.target.classes, examples.target.name
    settings = TableSettings(table=IN_MEMORY, target=name, task=examples.target.task)
    try:
        cells = pa.array(classes).take(examples.labels.astype(int))
        rows = Rows(InMemory(NAME, pa.table({name: cells}), declared=declared), [name])
        column = find_role_columns(rows, settings).target
        read = find_target(rows, column, Notation(rows.source, settings, [column]), settings, None)
    except (InputError, OverflowError):
        read = None
    return list(classes if read and read.classes == classes else range(len(classes)))
