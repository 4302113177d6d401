"""Permutation importance, measured on a model's predictions and not on its loss."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from danetune.families.contract import Predictor
from danetune.features.perturbation import predict_perturbed

# Every column costs a prediction of every row, so a wide table gets fewer rows.
_MIN_ROWS, _MAX_ROWS, _MAX_PREDICTIONS = 32, 512, 30_000


def importances(predict: Predictor, rows: pa.Table, names: Sequence[str]) -> np.ndarray:
    """Each column's mean absolute change in prediction when it is permuted, scaled to sum to 1.

    It uses no labels, so it is as valid on training rows as on held-out rows.
    """
    used = [name for name in names if name in predict.encoder.columns]
    row_count = np.clip(_MAX_PREDICTIONS // len(used), _MIN_ROWS, _MAX_ROWS)
    rows = rows.select(used).take(np.random.default_rng(0).permutation(len(rows))[:row_count])
    changes = dict(zip(used, _mean_changes(predict, rows), strict=True))
    by_column = np.array([changes.get(name, 0.0) for name in names])
    return np.asarray(by_column / (by_column.sum() or 1.0))


def _mean_changes(predict: Predictor, rows: pa.Table) -> np.ndarray:
    """[columns]: the mean absolute change when that column alone is shifted by one row."""
    (count, width), before = rows.shape, predict(rows)
    base_rows, changed = np.tile(np.arange(count), width), np.arange(width).repeat(count)[:, None]
    changes = predict_perturbed(predict, rows, base_rows, (base_rows - 1) % count, changed).reshape(
        width, -1
    )
    changes -= before.ravel()
    return np.asarray(np.abs(changes, out=changes).mean(axis=1))
