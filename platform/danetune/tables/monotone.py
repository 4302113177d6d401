"""Mark the columns that --monotone names, and refuse those whose values have no order."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.settings import TableSettings
from danetune.tables.dataset import FOLD, LABEL, TRAIN
from danetune.tables.inference import CONSTANT, EMPTY
from danetune.tables.schema import Column, LeftOut, Schema
from danetune.tables.target import Target
from danetune.tables.wording import listed

# A direction is doubted if the rank correlation is this far the other way, and is not noise.
_MIN_CORRELATION, _MIN_STANDARD_ERRORS = 0.1, 4
_MAX_LISTED = 40


def with_directions(schema: Schema, settings: TableSettings) -> Schema:
    """Every name in `settings.monotone` is a column of the table."""
    directions = settings.monotone
    if not directions:
        return schema
    if settings.target in directions:
        raise InputError(f"{settings.target!r} is the target, so --monotone cannot name it.")
    known: list[Column | LeftOut] = [*schema.columns, *schema.left_out]
    for column in known:
        if column.name in directions and (fault := _fault(column)):
            raise InputError(f"--monotone cannot name {column.name!r}, which {fault}")
    columns = (c.model_copy(update={"monotone": directions.get(c.name)}) for c in schema.columns)
    return schema.model_copy(update={"columns": tuple(columns)})


def _fault(column: Column | LeftOut) -> str | None:
    if isinstance(column, LeftOut):
        is_flat = column.reason in (CONSTANT, EMPTY)
        return None if is_flat else f"is left out of the features ({column.reason})."
    if column.exposure:
        return "is the exposure. A prediction is already proportional to it."
    if column.kind == "category":
        return (
            f"is read as {'text' if column.text else 'a category'} ({column.reason}), and has no "
            "order. Give it as numbers, booleans or dates."
        )
    return None


def check_target(settings: TableSettings, target: Target) -> None:
    if settings.monotone and target.task == "multiclass":
        raise InputError(
            f"--monotone is for a number or two classes, and {target.name!r} is multiclass. If its "
            "classes are ordered numbers, pass --task regression."
        )
    if settings.monotone and target.classes:
        target.require_positive("--monotone")


def rises_with(column: Column, target: Target) -> bool:
    """Whether a model's value, or the probability of its last class, may only rise with it."""
    return (column.monotone == "+") == (target.positive != 0)


def describe_constraints(schema: Schema, target: Target) -> list[str]:
    """One sentence, or none."""
    clauses = [
        f"never {verb} with a rise in {listed(names, _MAX_LISTED)}"
        for sign, verb in (("+", "falls"), ("-", "rises"))
        if (names := [repr(c.name) for c in schema.columns if c.monotone == sign])
    ]
    if not clauses:
        return []
    return [f"With the other columns fixed, the {_subject(target)} {'; and it '.join(clauses)}."]


def describe_reading(column: Column) -> str:
    return f"{column.read_as}, monotone {column.monotone}" if column.monotone else column.read_as


def _subject(target: Target) -> str:
    if target.positive is None:
        return "prediction"
    return f"probability of {target.labels[target.positive]!r}"


def constraint_notices(
    sample: pa.Table, schema: Schema, target: Target, settings: TableSettings
) -> Iterator[str]:
    """`sample` has the columns of a shard, and `schema` those that screening kept."""
    features = set(schema.names())
    if unread := [repr(name) for name in settings.monotone if name not in features]:
        yield f"No model reads {listed(unread)}, so no prediction can break that constraint."
    rows = sample.filter(pc.field(FOLD) >= TRAIN)
    if opposed := [
        repr(c.name) for c in schema.columns if c.monotone and _opposes(rows, c, target)
    ]:
        yield (
            f"In the training rows, the {_subject(target)} would move with {listed(opposed)} in "
            "the other direction than --monotone allows. Check the signs: a model is flat where "
            "its rows and a constraint disagree."
        )


def _opposes(rows: pa.Table, column: Column, target: Target) -> bool:
    # Imported here, since SciPy is slow to import and few tables need it.
    from scipy.stats import spearmanr

    values, labels = rows[column.name].to_numpy(), rows[LABEL].to_numpy()
    values, labels = values[filled := ~np.isnan(values)], labels[filled]
    if not (len(values) and np.ptp(values) and np.ptp(labels)):
        return False
    correlation = spearmanr(values, labels).statistic * (1 if rises_with(column, target) else -1)
    return bool(-correlation > max(_MIN_CORRELATION, _MIN_STANDARD_ERRORS / math.sqrt(len(values))))
