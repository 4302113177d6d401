"""Ranks in place of the numbers that float32 would merge, such as 20240111 and 20240112."""

from collections.abc import Callable

import numpy as np

from danetune.features.primitives import Interpolate

# Above this, float32 cannot hold every whole number.
_LARGE = 2.0**24
# A range below this share of a column's magnitude spans only about 10,000 float32 values.
_NARROW = 2.0**-10
_EVEN_KNOTS, _WIDEST_GAPS = 256, 32
# See `crowded`.
_MAX_SURVIVING_SHARE, _MIN_SPACING = 0.9, 0.01


def imprecise(x: np.ndarray) -> np.ndarray:
    """Which columns of [rows, columns] float32 rounds, and are large or in a narrow range."""
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    size = np.maximum(np.abs(low), np.abs(high))
    chosen = (low < high) & ((size > _LARGE) | (high - low < _NARROW * size))
    chosen[chosen] = (np.abs(x[:, chosen].astype(np.float32) - x[:, chosen]) > 0).any(axis=0)
    return np.asarray(chosen)


def crowded(column: np.ndarray, scale: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether float32 merges many of a column's values, and `scale` does not pull them apart.

    That happens to clusters that lie far from each other, such as days and a 0 for "never". The
    median gap between scaled values is then a tiny share of the mean gap.
    """
    values = _distinct(column)
    if len(np.unique(values.astype(np.float32))) > _MAX_SURVIVING_SHARE * len(values):
        return False
    gaps = np.diff(scale(values[:, None])[:, 0])
    return bool(np.median(gaps) < _MIN_SPACING * gaps.mean())


def to_ranks(x: np.ndarray) -> Interpolate:
    """From each column's values to about their ranks among its distinct values."""
    maps = [_rank_map(_distinct(column)) for column in x.T]
    size = max(each.shape[1] for each in maps)
    padded = [np.pad(each, ((0, 0), (0, size - each.shape[1])), "edge") for each in maps]
    return Interpolate(*np.stack(padded, axis=1))


def _distinct(column: np.ndarray) -> np.ndarray:
    return np.asarray(np.unique(column[~np.isnan(column)]))


def _rank_map(values: np.ndarray) -> np.ndarray:
    """The knots and their ranks, [2, knots]. An inner knot is the middle of a gap, so not a cell.

    The widest gaps get a knot on each side, or they would squeeze the values next to them.
    """
    last = len(values) - 2
    widest = np.argsort(-np.diff(values), kind="stable")[:_WIDEST_GAPS]
    even = np.linspace(0, last, _EVEN_KNOTS).round().astype(int)
    gaps = np.unique(np.concatenate([even, widest - 1, widest + 1]).clip(0, last))
    middles = values[gaps] / 2 + values[gaps + 1] / 2
    return np.array([[values[0], *middles, values[-1]], [0, *(gaps + 0.5), last + 1]])
