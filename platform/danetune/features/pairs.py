"""Choose the pairs of categorical columns whose interaction predicts the target."""

import math
from itertools import combinations

import numpy as np
import pyarrow as pa

from danetune.features.primitives import Cross
from danetune.features.statistics import TargetStatistics, centred_targets
from danetune.metrics import Labels

# The candidates are the pairs of the most predictive columns, scored on a sample of the rows.
_MAX_COLUMNS = 12
_MAX_ROWS = 30_000
_PRIOR_WEIGHT = 2.0
# About 1% of the pairs with no effect exceed this squared t statistic.
_MIN_T_SQUARED = 6.0


def choose_pairs(
    rows: pa.Table, codes: np.ndarray, classes: int, max_pairs: int, min_rows: int = 1
) -> np.ndarray:
    """codes: [rows, columns]. Returns up to `max_pairs` pairs of its columns, as [pairs, 2].

    Forward selection: each is the pair whose ordered statistic best explains the residual of
    the target, given the single columns and the pairs chosen before it. A combination of under
    `min_rows` rows explains nothing, since it will not be stored.
    """
    if not max_pairs or codes.shape[1] < 2:
        return np.empty((0, 2), np.int64)
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS])
    min_sampled = math.ceil(min_rows * len(sample) / len(rows))
    rows, codes = rows.take(sample), codes[sample]
    labels = Labels.of(rows, None)
    root_weights = np.sqrt(labels.weights / labels.weights.mean())
    residual = centred_targets(labels, classes).T * root_weights

    def statistics(codes: np.ndarray) -> np.ndarray:
        """[columns, targets, rows]."""
        fitted = TargetStatistics(rows, codes, classes, "ordered", 1, _PRIOR_WEIGHT)
        values = fitted.training(rows, codes, 0).T * root_weights
        return np.ascontiguousarray(values).reshape(codes.shape[1], *residual.shape)

    singles = statistics(codes)
    strongest = np.argsort(-_t_squared(singles, residual), kind="stable")[:_MAX_COLUMNS]
    pairs = np.array(list(combinations(sorted(strongest), 2)))
    cross = Cross.of(codes, [], pairs, min_sampled)
    if not len(cross.pairs):
        return cross.pairs
    candidates = statistics(cross(codes))
    columns = np.concatenate([singles[strongest], candidates])
    for index in range(len(strongest)):
        _project_out(columns[index].copy(), columns, residual)
    candidates, chosen = columns[len(strongest) :], list[int]()
    while (
        len(chosen) < max_pairs
        and (scores := _t_squared(candidates, residual)).max() > _MIN_T_SQUARED
    ):
        chosen.append(int(scores.argmax()))
        _project_out(candidates[chosen[-1]].copy(), candidates, residual)
    return np.asarray(cross.pairs[chosen])


def _dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...r,...r->...", x, y))


def _t_squared(columns: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Each column's mean squared t statistic, over the targets. A negative slope counts as none."""
    spread = _dot(columns, columns) * _dot(residual, residual) / residual.shape[1]
    return np.asarray((np.maximum(_dot(columns, residual), 0) ** 2 / (spread + 1e-6)).mean(axis=1))


def _project_out(direction: np.ndarray, columns: np.ndarray, residual: np.ndarray) -> None:
    """Remove, in place, the component along a direction of [targets, rows] (Gram-Schmidt)."""
    unit = direction / np.sqrt(_dot(direction, direction) + 1e-12)[:, None]
    for vector in (*columns, residual):
        vector -= _dot(vector, unit)[:, None] * unit
