"""Shapley values of any function of typed rows, by antithetic permutation sampling.

A walk starts at a background row and replaces its cells with the explained row's, one column per
step. Each column is credited with the change in the prediction at its step, so a walk's credits sum
to the whole change. Each background row is walked in one random order and in its reverse, which is
exact for main effects and pairwise interactions. All rows share the orders, so a row's values do
not depend on the other rows.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from danetune.tables.cells.text import plain

# The most cells that are compared, or mixed into rows, at once.
_MAX_CELLS = 1_000_000


class Shapley:
    """`predict` maps typed rows to [rows, outputs], and is given at most `max_rows` at once."""

    def __init__(
        self, predict: Callable[[pa.Table], np.ndarray], background: pa.Table, max_rows: int
    ) -> None:
        self._predict, self._background = predict, background
        count, width = background.shape
        self._batch_rows = max(min(max_rows, _MAX_CELLS // width), 1)
        orders = np.random.default_rng(0).random((count, width)).argsort(axis=1)
        # [walks, width]: the column replaced at each step, and the step at which each is replaced.
        self._orders = np.concatenate([orders, orders[:, ::-1]])
        self._step_of_column = self._orders.argsort(axis=1)
        self._origins = np.tile(np.arange(count), 2)
        self._starts = predict(_concatenated(background))

    @property
    def baselines(self) -> np.ndarray:
        """[outputs]: the background's mean prediction."""
        return np.asarray(self._starts.mean(axis=0))

    def __call__(self, rows: pa.Table, outputs: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """[rows, width], for one of each row's `outputs`, whose value is `predicted`."""
        values = np.empty((len(rows), rows.num_columns))
        size = max(_MAX_CELLS // self._orders.size, 1)
        for start in range(0, len(rows), size):
            chunk = slice(start, start + size)
            values[chunk] = self._values(rows[chunk], outputs[chunk], predicted[chunk])
        return values

    def _values(self, rows: pa.Table, outputs: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        pool, count = _concatenated(self._background, rows), len(self._background)
        # A step that changes no cell has no effect, and needs no prediction.
        differs = np.stack([_differs(cells.chunk(0), count) for cells in pool.columns], axis=2)
        row, walk, step = np.nonzero(differs[:, self._origins[:, None], self._orders])
        walk_id = row * len(self._orders) + walk
        first = np.diff(walk_id, prepend=-1) != 0
        # A walk's last step reaches the row itself, whose prediction is known.
        after, midway = predicted[row], np.flatnonzero(~first) - 1
        for start in range(0, len(midway), self._batch_rows):
            at = midway[start : start + self._batch_rows]
            mixed_outputs = self._predict(self._mixed(pool, count + row[at], walk[at], step[at]))
            after[at] = mixed_outputs[np.arange(len(at)), outputs[row[at]]]
        before = np.where(first, self._starts[self._origins[walk], outputs[row]], np.roll(after, 1))
        cells = row * rows.num_columns + self._orders[walk, step]
        size = len(rows) * rows.num_columns
        return np.bincount(cells, after - before, size).reshape(rows.shape) / len(self._orders)

    def _mixed(
        self, pool: pa.Table, targets: np.ndarray, walks: np.ndarray, steps: np.ndarray
    ) -> pa.Table:
        """The rows that `walks` reach after `steps`, on the way to the pool's rows `targets`."""
        origins = self._origins[walks]
        columns = [
            cells.take(np.where(column_steps[walks] <= steps, targets, origins))
            for cells, column_steps in zip(pool.columns, self._step_of_column.T, strict=True)
        ]
        return pa.table(columns, pool.column_names)


def _concatenated(*tables: pa.Table) -> pa.Table:
    """Typed rows end to end, with one small dictionary for each category."""
    columns = {}
    for name in tables[0].column_names:
        cells = pa.concat_arrays([plain(table[name]) for table in tables])
        columns[name] = cells.dictionary_encode() if pa.types.is_string(cells.type) else cells
    return pa.table(columns)


def _differs(cells: pa.Array, count: int) -> np.ndarray:
    """[rows, count]: which of the first `count` cells each later one differs from."""
    values = (cells.indices if pa.types.is_dictionary(cells.type) else cells).to_numpy()
    first, later = values[:count], values[count:, None]
    return np.asarray((first != later) & ~(np.isnan(first) & np.isnan(later)))
