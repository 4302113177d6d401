"""Guessing the task from the target column, and finding its classes."""

import re
from collections import Counter
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.settings import TableSettings, Task, Value
from danetune.tables.cells.amounts import read_amounts
from danetune.tables.cells.numbers import LARGEST, read_numbers
from danetune.tables.cells.text import is_missing, is_text, matches, plain, trimmed
from danetune.tables.inheritance import inherited_labels
from danetune.tables.kinds import MIXED, holds_numbers
from danetune.tables.measures import MIXED_UNITS, commonest_stray, refined, with_sizes
from danetune.tables.notation import Notation
from danetune.tables.rows import Rows
from danetune.tables.schema import Column
from danetune.tables.target import Costs, Target
from danetune.tables.wording import counted, listed

TaskHint = Literal["binary", "classes", "regression"]

MAX_CLASSES = 1000
# Up to this many whole numbers are taken as classes when nothing says otherwise.
FEW_VALUES = 20
_NUMERIC = re.compile(r"\W{0,3}\d")


def find_target(
    rows: Rows,
    column: Column,
    notation: Notation,
    settings: TableSettings,
    hint: TaskHint | None,
    *,
    legacy: bool = False,
    like: Target | None = None,
) -> Target:
    """`column` is the target's kind, as `find_kind` gives it. `like` spells the classes."""
    where = f"The target {column.name!r} of {rows.source.name}"
    requested = settings.task or hint
    cells, sizes = _distinct_cells(rows, column.name)

    def read_as(column: Column) -> tuple[Target, Counter[Value]]:
        counts = _count_labels(_values(cells, column, notation, requested), sizes, where)
        flag = "--task" if settings.task else settings.metric_flag
        task, reason = _choose_task(counts, requested, flag)
        decimal = notation.resolved(column).decimal
        return Target(name=column.name, task=task, reason=reason, decimal=decimal), counts

    sample = rows.informative_cells(column.name)
    if requested == "regression" and column.kind != "number" and _holds_numbers(column, sample):
        column = Column(name=column.name, kind="number")
    if not legacy and requested in (None, "regression"):
        amounts = refined(column, sample, settings)
        # Classes such as 36 months and 60 months stay as they were written.
        if amounts.kind == "number" and (target := read_as(amounts)[0]).task == "regression":
            target = target.model_copy(update={"column": with_sizes(amounts, sample)})
            return _with_positive(target, settings, where)
        if amounts.kind == "category" and is_text(sample):
            column = amounts
            if requested or (column.reason in (MIXED, MIXED_UNITS) and len(cells) > FEW_VALUES):
                _refuse_strays(sample, where)
    if requested == "regression" and column.kind != "number":
        raise InputError(f"{where} does not hold numbers, so it cannot be a regression.")
    target, label_counts = read_as(column)
    if target.task != "regression":
        label_counts = inherited_labels(label_counts, like, where) if like else label_counts
        _check_classes(label_counts, target.task, where)
        classes = tuple(sorted(label_counts))
        counts = tuple(label_counts[value] for value in classes)
        target = target.model_copy(update={"classes": classes, "counts": counts})
    return _with_positive(target, settings, where)


def find_target_like(
    rows: Rows, column: Column, notation: Notation, settings: TableSettings, like: Target
) -> Target:
    """With the task, the positive class and the unit of an earlier table's, whatever the rows."""
    positive = None if like.positive is None else like.classes[like.positive]
    fixed = settings.model_copy(update={"task": like.task, "positive": positive})
    target = find_target(rows, column, notation, fixed, None, like=like)
    given = like.positive is not None and not like.positive_is_arbitrary
    changes = {"column": like.column or target.column, "positive_given": given}
    return target.model_copy(update=changes | {"reason": "as in the run that is retrained"})


def _count_labels(values: list[Value | None], sizes: list[int], where: str) -> Counter[Value]:
    counts: Counter[Value] = Counter()
    for value, size in zip(values, sizes, strict=True):
        if value is not None:
            counts[value] += size
    if len(counts) < 2:
        holds = f"only one value, {next(iter(counts))!r}" if counts else "no values"
        raise InputError(f"{where} has {holds}, so there is nothing to learn.")
    return counts


def _holds_numbers(column: Column, sample: pa.Array) -> bool:
    return column.kind != "date" and (not is_text(sample) or holds_numbers(sample))


def _refuse_strays(sample: pa.Array, where: str) -> None:
    """Leaving those rows out would bias the model, since cells such as <1.0 are the smallest."""
    if stray := commonest_stray(sample):
        raise InputError(
            f"{where} holds numbers, but {stray[1]:.0%} of its cells are other text or in another "
            f"unit, such as {stray[0]!r}. Replace those with numbers in one unit, or blank them to "
            "leave their rows out. If the values are classes, give --task multiclass."
        )


def _distinct_cells(rows: Rows, name: str) -> tuple[pa.Array, list[int]]:
    """The distinct cells and their counts. Stops once there are too many for classes."""
    kind = plain(rows.sample[name]).type
    distinct = pa.table({"values": pa.array([], kind), "counts": pa.array([], pa.int64())})
    for cells in rows.kept_cells(name):
        part_counts = pa.Table.from_struct_array(pc.value_counts(cells.drop_null()))
        merged = pa.concat_tables([distinct, part_counts]).group_by("values", use_threads=False)
        distinct = merged.aggregate([("counts", "sum")]).rename_columns({"counts_sum": "counts"})
        distinct = distinct.select(["values", "counts"])
        if len(distinct) > 10 * MAX_CLASSES:
            distinct = distinct[: 10 * MAX_CLASSES]
            break
    return plain(distinct["values"]), distinct["counts"].to_pylist()


def _values(
    cells: pa.Array, column: Column, notation: Notation, requested: str | None
) -> list[Value | None]:
    """Each cell in the type that predictions will have, or None for no label."""
    text = trimmed(cells.cast(pa.string()))
    if column.kind == "number":
        read = partial(read_amounts, unit=column.unit) if column.syntax > 1 else read_numbers
        numbers, strays = read(
            notation.disambiguated(cells, column), lambda: notation.decimal(column)
        )
        finite = np.abs(numbers) <= LARGEST
        # With only a few distinct numbers, a word such as "3+" or "other" is one more class, so the
        # labels stay text. They also do if a code is too long for a float to hold exactly.
        exact = (np.abs(numbers[finite]) < 2**53).all()
        if (exact and not strays) or requested == "regression" or finite.sum() > FEW_VALUES:
            has_decimals = (
                pa.types.is_floating(cells.type) or matches(text.filter(finite), "[.,]").any()
            )
            number_type = (
                int if exact and not has_decimals and (numbers[finite] % 1 == 0).all() else float
            )
            return [
                number_type(number) if ok else None
                for number, ok in zip(numbers, finite, strict=True)
            ]
    if column.kind != "category" or column.codes:
        text = pc.if_else(is_missing(text), "", text)
    # Labels that are equal under Unicode NFC are one class, which keeps its first spelling.
    first: dict[str, str] = {}
    spellings = zip(pc.utf8_normalize(text, "NFC").to_pylist(), text.to_pylist(), strict=True)
    labels: list[Value | None] = [
        first.setdefault(composed, label) or None for composed, label in spellings
    ]
    # Other spellings, such as TRUE, stay text so that they come back as they were written.
    if column.kind == "boolean" and set(labels) <= {"true", "false", None}:
        return [label and label == "true" for label in labels]
    return labels


def _choose_task(
    label_counts: Counter[Value], requested: str | None, flag: str
) -> tuple[Task, str]:
    by_count: Task = "binary" if len(label_counts) == 2 else "multiclass"
    match requested:
        case "binary" | "multiclass" | "regression":
            return requested, f"set by {flag}"
        case "classes":
            return (
                by_count,
                f"classes were asked for, and the target has {len(label_counts)} values",
            )
    numbers = [value for value in label_counts if not isinstance(value, str)]
    if len(label_counts) == 2:
        return "binary", "the target has two values"
    if not numbers:
        reason = f"the target has {len(label_counts)} labels"
        if 2 * sum(bool(_NUMERIC.match(str(v))) for v in label_counts) > len(label_counts):
            reason += ", mostly numbers written as text; give --task regression if they are amounts"
        return "multiclass", reason
    if any(value % 1 for value in numbers):
        return "regression", "the target has numbers with fractions"
    if len(label_counts) > FEW_VALUES:
        return "regression", f"the target has more than {FEW_VALUES} different numbers"
    if label_counts.total() < 3 * len(label_counts):
        return "regression", "the target has numbers that hardly repeat"
    return "multiclass", (
        f"the target has only {len(label_counts)} whole numbers, from {min(numbers):.0f} to "
        f"{max(numbers):.0f}; give --task regression if they are amounts or ratings"
    )


def _check_classes(label_counts: Counter[Value], task: Task, where: str) -> None:
    if len(label_counts) > MAX_CLASSES:
        raise InputError(
            f"{where} has more than {MAX_CLASSES:,} values, which is the limit for classes. "
            "If they are amounts, give --task regression."
        )
    if len(label_counts) > max(FEW_VALUES, 0.9 * label_counts.total()):
        raise InputError(
            f"{where} has a different label in nearly every row, so none can be learned."
        )
    if task == "binary" and len(label_counts) > 2:
        raise InputError(
            f"{where} has {counted(len(label_counts), 'value')} "
            f"({listed(map(repr, sorted(label_counts)))}), "
            "but a binary task and its metrics need two."
        )


def _with_positive(target: Target, settings: TableSettings, where: str) -> Target:
    if settings.positive is not None:
        target = target.with_positive(settings.positive, where)
    elif target.task == "binary":
        target = target.model_copy(update={"positive": int(target.counts[1] <= target.counts[0])})
    if not settings.costs:
        return target
    target.require_positive("--costs")
    return target.model_copy(update={"costs": Costs(**settings.costs)})
