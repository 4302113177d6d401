"""From scikit-learn's y and weights to a dataset that is split and ready to fit."""

import warnings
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
from danetune.tables.copies import copy_units
from danetune.tables.dataset import FOLD, LABEL, ROW, TRAIN, WEIGHT, Dataset, TableInfo
from danetune.tables.folds import FoldScheme
from danetune.tables.outliers import name_rows, wild_values
from danetune.tables.rows import sample_size
from danetune.tables.sampling import by_class, with_copies
from danetune.tables.schema import Schema
from danetune.tables.screening import is_very_wide, screen, screening_sample
from danetune.tables.shards import ReadyShard, join_columns, role_table
from danetune.tables.splits import VALID, is_tiny
from danetune.tables.summaries.columns import summarise
from danetune.tables.summaries.dependence import Structure
from danetune.tables.target import Target
from danetune.tables.wording import counted

_MONITORING_ROWS = 512


@dataclass(frozen=True)
class Examples:
    """The rows of positive weight: each one's class index or value, weight and index in X."""

    target: Target
    labels: np.ndarray
    weights: np.ndarray
    rows: np.ndarray


def class_examples(y: Any, weights: np.ndarray) -> tuple[Examples, np.ndarray]:
    """Also gives the classes in y's own type."""
    values, rows = _labels(y, weights, None), np.flatnonzero(weights)
    check_classification_targets(values)
    classes, labels, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(classes) < 2:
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
    return Examples(target, labels.astype(np.float64), weights[rows], rows), classes


def number_examples(y: Any, weights: np.ndarray) -> Examples:
    labels, rows = _labels(y, weights, np.float64), np.flatnonzero(weights)
    target = Target(name=_name(y), task="regression", non_negative=bool((labels >= 0).all()))
    return Examples(target, labels, weights[rows], rows)


def to_dataset(rows: pa.Table, schema: Schema, examples: Examples, options: Options) -> Dataset:
    """`rows` are those of the examples. They are split as in a run with the same seed."""
    target, pool = examples.target, ~_outliers(examples, options)
    rng = np.random.default_rng(options.random_state)
    if fraction := options.validation_fraction:
        is_valid = _validation_rows(rows, examples, fraction, rng)
        train, valid = np.flatnonzero(pool & ~is_valid), np.flatnonzero(pool & is_valid)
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
    schema = _screened(rows, schema, examples, train)
    rows, shards = rows.select(schema.names()), []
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
        tiny_holdout=is_tiny(examples.labels[valid], target),
    )
    sampled = np.sort(rng.permutation(np.flatnonzero(pool))[: sample_size(len(schema.columns))])
    summaries = summarise(rows.take(sampled), schema, Structure())
    return Dataset(info, shards, held_out=roles, summaries=summaries)


def _screened(rows: pa.Table, schema: Schema, examples: Examples, train: np.ndarray) -> Schema:
    if not is_very_wide(len(schema.columns), len(train)):
        return schema
    train = screening_sample(train, examples.labels, len(schema.columns), examples.target)
    roles = {LABEL: examples.labels[train], WEIGHT: examples.weights[train], ROW: train}
    kept = screen(rows.take(train), roles, schema, examples.target, FoldScheme(folds=0))
    schema, _ = kept.apply(schema)
    if schema.screened_out:
        warnings.warn(
            f"Screened {len(schema.columns) + schema.screened_out:,} columns for signal on the "
            f"training rows, and kept {len(schema.columns):,}.",
            stacklevel=4,
        )
    return schema


def _outliers(examples: Examples, options: Options) -> np.ndarray:
    if examples.target.classes or options.keep_outliers:
        return np.zeros(len(examples.labels), bool)
    if (wild := wild_values(examples.labels)).any():
        warnings.warn(
            f"Left out {name_rows(examples.rows[wild])} (counting from 1), where y is far beyond "
            "the tail of its other values. If those values are real, set keep_outliers=True.",
            stacklevel=4,
        )
    return wild


def _validation_rows(
    rows: pa.Table, examples: Examples, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    target, labels = examples.target, examples.labels
    pool, binary = np.ones(len(labels), bool), target.task == "binary"
    strata = labels.astype(int) if target.classes else np.zeros(len(labels), int)
    size = max(round(fraction * len(labels)), 1)
    if (copy_of := copy_units(rows, labels, target)) is not None:
        return with_copies(pool, strata, copy_of, size, rng, at_least_one=binary)
    return by_class(pool, strata, size, rng, at_least_one=binary)


def _name(y: Any) -> str:
    name = getattr(y, "name", None)
    return (name.strip() if isinstance(name, str) else "") or "target"


def _labels(y: Any, weights: np.ndarray, dtype: type | None) -> np.ndarray:
    """The labels of the rows that have weight. The others may hold anything."""
    values = column_or_1d(y, warn=True)
    _require_shape("y", values, len(weights))
    values = values[weights > 0]
    if blanks := int(pd.isna(values).sum()):
        raise InputError(f"y has {counted(blanks, 'blank')} (NaN). Leave those rows out.")
    return _checked("y", values, dtype)


def read_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = _checked("sample_weight", sample_weight, np.float64)
    _require_shape("sample_weight", weights, rows)
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must have no negative value, and not be all zero.")
    return weights


def _checked(name: str, array: Any, dtype: type | None) -> np.ndarray:
    return np.asarray(check_array(array, dtype=dtype, ensure_2d=False, input_name=name))


def _require_shape(name: str, values: np.ndarray, rows: int) -> None:
    if values.shape != (rows,):
        raise InputError(
            f"{NAME} has {counted(rows, 'row')}, but {name} has the shape {values.shape}."
        )
