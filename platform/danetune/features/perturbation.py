"""Predictions for rows in which some cells come from other rows, as importances need."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

_PIECE_CELLS = 4_000_000


def predict_perturbed(
    predict: Callable[[pa.Table], np.ndarray],
    rows: pa.Table,
    bases: np.ndarray,
    donors: np.ndarray,
    changed: np.ndarray,
) -> np.ndarray:
    """Predict n rows: row i is `bases[i]`, with the columns `changed[i]` from `donors[i]`.

    bases, donors: [n], indices into `rows`. changed: [n, k], indices of columns.
    """
    columns, names, parts = rows.columns, rows.column_names, []
    size = max(_PIECE_CELLS // len(names), 1)
    for start in range(0, len(bases), size):
        chunk = slice(start, start + size)
        indices = np.tile(bases[chunk], (len(names), 1))
        indices[changed[chunk].T, np.arange(indices.shape[1])] = donors[chunk]
        mixed = [column.take(index) for column, index in zip(columns, indices, strict=True)]
        parts.append(predict(pa.table(mixed, names)))
    return np.concatenate(parts)
