"""Predictions for rows in which some cells come from other rows, as importances need."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

_PIECE_CELLS = 4_000_000


def predict_mixed(
    predict: Callable[[pa.Table], np.ndarray],
    rows: pa.Table,
    own: np.ndarray,
    donors: np.ndarray,
    changed: np.ndarray,
) -> np.ndarray:
    """own, donors: [n], both places among `rows`. changed: [n, k], the columns donated."""
    columns, names, parts = rows.columns, rows.column_names, []
    size = max(_PIECE_CELLS // len(names), 1)
    for start in range(0, len(own), size):
        some = slice(start, start + size)
        places = np.tile(own[some], (len(names), 1))
        places[changed[some].T, np.arange(places.shape[1])] = donors[some]
        mixed = [column.take(place) for column, place in zip(columns, places, strict=True)]
        parts.append(predict(pa.table(mixed, names)))
    return np.concatenate(parts)
