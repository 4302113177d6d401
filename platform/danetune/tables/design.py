"""A table's columns as two matrices, so that thousands can be tested against a target at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from danetune.tables.background import COMMON_ROWS
from danetune.tables.text_columns import as_levels

_BINS = 8
# Numbers are clipped to these quantiles, and then to this many standard deviations.
_TAIL, _MAX_DEVIATIONS = 0.01, 6.0
_BLOCK_CELLS = 500_000


@dataclass(frozen=True)
class Design:
    """`numbers` and `bins` are [rows, columns].

    numbers: standardised, with 0 for a blank and for a category.
    bins: a number's octile, with a bin for blanks, or a category's level, with a bin for rare ones.
        Column j has the bins from `edges[j]` up to `edges[j + 1]`.
    """

    numbers: np.ndarray
    bins: np.ndarray
    edges: np.ndarray
    is_category: np.ndarray

    @classmethod
    def of(cls, typed: pa.Table) -> Self:
        cells = list(map(as_levels, typed.columns))
        is_category = np.array([pa.types.is_dictionary(column.type) for column in cells])
        numbers, bins = np.zeros(typed.shape, np.float32), np.empty(typed.shape, np.int32)
        for column in np.flatnonzero(is_category):
            bins[:, column] = _level_bins(cells[column].combine_chunks().indices.to_numpy())
        numeric, width = np.flatnonzero(~is_category), max(_BLOCK_CELLS // len(typed), 1)
        for start in range(0, len(numeric), width):
            block = numeric[start : start + width]
            x = np.array([cells[column].to_numpy() for column in block])
            ordered, last = np.sort(x), np.maximum((x == x).sum(axis=1, keepdims=True) - 1, 0)
            numbers[:, block] = _standardised(x, ordered, last).T
            bins[:, block] = _octiles(x, ordered, last).T
        edges = np.append(0, (bins.max(axis=0) + 1).cumsum()).astype(np.int32)
        bins += edges[:-1]
        return cls(numbers, bins, edges, is_category)

    def take(self, rows: np.ndarray) -> "Design":
        return Design(self.numbers[rows], self.bins[rows], self.edges, self.is_category)

    def one_hot(self) -> sparse.csc_array:
        """[bins, rows]: a product with it sums each bin's rows."""
        rows, columns = self.bins.shape
        starts = np.arange(0, self.bins.size + 1, columns, dtype=np.int32)
        ones = np.ones(self.bins.size, np.float32)
        return sparse.csc_array((ones, self.bins.ravel(), starts), (self.edges[-1], rows))

    def by_column(self, per_bin: np.ndarray) -> np.ndarray:
        return np.asarray(np.add.reduceat(per_bin, self.edges[:-1]))


def _level_bins(codes: np.ndarray) -> np.ndarray:
    common = np.bincount(codes) >= COMMON_ROWS
    return np.asarray((common.cumsum() * common)[codes])


def _quantiles(ordered: np.ndarray, last: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[shares, columns, 1], from sorted [columns, rows] whose last number is at `last`."""
    places = np.rint(shares * last).astype(int)
    return np.asarray(np.take_along_axis(ordered, places, axis=1).T[:, :, None])


def _standardised(x: np.ndarray, ordered: np.ndarray, last: np.ndarray) -> np.ndarray:
    least, low, high, most = _quantiles(ordered, last, np.array([0, _TAIL, 1 - _TAIL, 1]))
    # A column that is nearly all zeros has nothing but its tails.
    x, blank = x.clip(np.where(low < high, low, least), np.where(low < high, high, most)), x != x
    x -= least
    x[blank] = 0
    x -= x.sum(axis=1, keepdims=True) / (last + 1)
    x[blank] = 0
    spread = x.std(axis=1, keepdims=True)
    return np.asarray((x / np.where(spread > 0, spread, 1)).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS))


def _octiles(x: np.ndarray, ordered: np.ndarray, last: np.ndarray) -> np.ndarray:
    """A value that fills several octiles takes the middle one, apart from those on either side."""
    twice = np.zeros(x.shape, np.uint8)
    for edge in _quantiles(ordered, last, np.arange(1, _BINS) / _BINS):
        twice += x > edge
        twice += x >= edge
    return np.where(np.isnan(x), _BINS, twice // 2)
