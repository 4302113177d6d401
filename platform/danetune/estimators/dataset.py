"""From scikit-learn's y and weights to a dataset that is split and ready to fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from danetune.errors import InputError
from danetune.estimators.columns import NAME
from danetune.estimators.options import Options
from danetune.settings import Value
from danetune.tables.background import with_background
from danetune.tables.dataset import FOLD, LABEL, TRAIN, WEIGHT, Dataset, TableInfo
from danetune.tables.sampling import by_class
from danetune.tables.schema import Schema
from danetune.tables.shards import ReadyShard, join_columns, role_table
from danetune.tables.splits import VALID
from danetune.tables.target import Target
from danetune.tables.wording import counted

_MONITORING_ROWS = 512


@dataclass(frozen=True)
class Examples:
    """Each row's class index or value, and its weight."""

    target: Target
    labels: np.ndarray
    weights: np.ndarray


def class_examples(y: Any, sample_weight: Any, rows: int) -> tuple[Examples, np.ndarray]:
    """Also gives the classes in y's own type."""
    values, weights = _labels(y, rows, None), _weights(sample_weight, rows)
    check_classification_targets(values)
    classes, labels, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(np.unique(labels[weights > 0])) < 2:
        among = "" if weights.all() else " among the rows that have weight"
        raise InputError(f"y has only one class{among}, so there is nothing to learn.")
    binary = len(classes) == 2
    target = Target(
        name=_name(y),
        task="binary" if binary else "multiclass",
        classes=tuple(c if isinstance(c, Value) else str(c) for c in classes.tolist()),
        positive=int(counts[1] <= counts[0]) if binary else None,
        counts=tuple(counts.tolist()),
    )
    return Examples(target, labels.astype(np.float64), weights), classes


def number_examples(y: Any, sample_weight: Any, rows: int) -> Examples:
    target = Target(name=_name(y), task="regression")
    return Examples(target, _labels(y, rows, np.float64), _weights(sample_weight, rows))


def to_dataset(rows: pa.Table, schema: Schema, examples: Examples, options: Options) -> Dataset:
    """Rows of zero weight are left out. The rest are split as in a run with the same seed."""
    target, pool = examples.target, examples.weights > 0
    rng = np.random.default_rng(options.random_state)
    if fraction := options.validation_fraction:
        strata = examples.labels.astype(int) if target.classes else np.zeros(len(pool), int)
        valid_size = max(round(fraction * pool.sum()), 1)
        is_valid = by_class(pool, strata, valid_size, rng, at_least_one=target.task == "binary")
        train, valid = np.flatnonzero(pool & ~is_valid), np.flatnonzero(is_valid)
        split = "Validation rows are drawn at random."
    else:
        # The trainer needs rows on which to notice divergence and check the compressed net.
        train = np.flatnonzero(pool)
        valid, split = rng.permutation(train)[:_MONITORING_ROWS], "All rows train."
    if len(train) < 2 or not len(valid):
        raise InputError(
            f"{NAME} has {counted(int(pool.sum()), 'sample')} to learn from, which is too few "
            f"with validation_fraction={fraction:g}."
        )
    shards = []
    for side, chosen in ((TRAIN, train), (VALID, valid)):
        folds = np.full(len(pool), side, np.int8)
        roles = role_table({LABEL: examples.labels, WEIGHT: examples.weights, FOLD: folds}, chosen)
        shards.append(ReadyShard(join_columns(rows.take(chosen), roles)))
    info = TableInfo(
        name=NAME,
        features=with_background(schema, shards[0]()),
        target=target,
        train_rows=len(train),
        valid_rows=len(valid),
        test_rows=0,
        split=split,
        fingerprint="",
    )
    return Dataset(info, shards, held_out=roles)


def _name(y: Any) -> str:
    name = getattr(y, "name", None)
    return (name.strip() if isinstance(name, str) else "") or "target"


def _labels(y: Any, rows: int, dtype: type | None) -> np.ndarray:
    values = column_or_1d(y, warn=True)
    if blanks := int(pd.isna(values).sum()):
        raise InputError(f"y has {counted(blanks, 'blank')} (NaN). Leave those rows out.")
    return _one_per_row("y", values, rows, dtype)


def _weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = _one_per_row("sample_weight", sample_weight, rows, np.float64)
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must have no negative value, and not be all zero.")
    return weights


def _one_per_row(name: str, array: Any, rows: int, dtype: type | None) -> np.ndarray:
    values = np.asarray(check_array(array, dtype=dtype, ensure_2d=False, input_name=name))
    if values.shape != (rows,):
        raise InputError(
            f"{NAME} has {counted(rows, 'row')}, but {name} has the shape {values.shape}."
        )
    return values
