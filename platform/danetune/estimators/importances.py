"""How much a model's predictions rest on each column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from danetune.families.contract import Predictor
from danetune.features.perturbation import predict_mixed

# Every column costs a prediction of every row, so a wide table gets fewer rows.
_FEWEST_ROWS, _MOST_ROWS, _PREDICTIONS = 32, 512, 30_000


def importances(predict: Predictor, rows: pa.Table, names: Sequence[str]) -> np.ndarray:
    """Each column's share of how far predictions move when its cells trade rows.

    It reads no labels, so it is as sound on training rows as on others.
    """
    read = [name for name in names if name in predict.encoder.columns]
    most = np.clip(_PREDICTIONS // len(read), _FEWEST_ROWS, _MOST_ROWS)
    rows = rows.select(read).take(np.random.default_rng(0).permutation(len(rows))[:most])
    moves = dict(zip(read, _moves(predict, rows), strict=True))
    found = np.array([moves.get(name, 0.0) for name in names])
    return np.asarray(found / (found.sum() or 1.0))


def _moves(predict: Predictor, rows: pa.Table) -> np.ndarray:
    """[columns]: the mean move when that column alone is moved on by a row."""
    (count, width), before = rows.shape, predict(rows)
    own, changed = np.tile(np.arange(count), width), np.arange(width).repeat(count)[:, None]
    moves = predict_mixed(predict, rows, own, (own - 1) % count, changed).reshape(width, -1)
    moves -= before.ravel()
    return np.asarray(np.abs(moves, out=moves).mean(axis=1))
