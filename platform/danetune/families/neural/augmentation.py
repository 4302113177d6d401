"""Augmented rows for distillation: training rows with some cells swapped in from other rows."""

import numpy as np
import pyarrow as pa

from danetune.tables.schema import Schema


class RowAugmenter:
    """`swap` is the mean probability that a cell is replaced by that of a random row."""

    def __init__(self, rows: pa.Table, schema: Schema, swap: float) -> None:
        self._rows, self._swap = rows.select(schema.names()).combine_chunks(), swap

    def __call__(self, base_rows: np.ndarray, rng: np.random.Generator) -> pa.Table:
        """One augmented row for each index in `base_rows`."""
        # Each row's swap rate is uniform on [0, 2 * swap], so some stay close to the data.
        swap = 2 * self._swap * rng.random(len(base_rows))
        columns = []
        for column in self._rows.columns:
            donors = rng.integers(len(self._rows), size=len(base_rows))
            columns.append(
                column.take(np.where(rng.random(len(base_rows)) < swap, donors, base_rows))
            )
        return pa.table(columns, self._rows.column_names)
