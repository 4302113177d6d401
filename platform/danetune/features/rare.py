"""Keep what few training rows have out of a model's files, where it would be someone's data."""

import numpy as np

from danetune.tables.background import COMMON_ROWS

# A level, a combination of levels or a number is rare if fewer training rows than this have it.
MIN_ROWS = COMMON_ROWS


def lower_rare_values(column: np.ndarray, min_rows: int) -> np.ndarray:
    """Move each rare number halfway down to the next smaller one. NaN and the range stay.

    The order is unchanged. So for a value `t` of the result, `x < t` splits the column as it splits
    the result, and `t` can be stored as a threshold without being one row's cell.
    """
    if min_rows == 1:
        return column
    values, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    below, inner, above = values[:-2], values[1:-1], values[2:]
    middles = below / 2 + inner / 2
    # Neighbouring floats have no number between them.
    moves = (counts[1:-1] < min_rows) & (below < middles) & ~np.isnan(above)
    values[1:-1] = np.where(moves, middles, inner)
    return np.asarray(values[places])
