"""New rows for a teacher to label, each a training row with some cells taken from others."""

import numpy as np
import pyarrow as pa

from danetune.tables.schema import Schema


class RowAugmenter:
    """`swap` is the mean share of a row's cells that come from rows anywhere in the table."""

    def __init__(self, rows: pa.Table, schema: Schema, swap: float) -> None:
        self._rows, self._swap = rows.select(schema.names()).combine_chunks(), swap

    def __call__(self, own: np.ndarray, rng: np.random.Generator) -> pa.Table:
        """One row for each of `own`, the places of the rows that they start from."""
        # Rows differ in how far they stray, so that some stay close to the data.
        swap = 2 * self._swap * rng.random(len(own))
        columns = []
        for column in self._rows.columns:
            donors = rng.integers(len(self._rows), size=len(own))
            columns.append(column.take(np.where(rng.random(len(own)) < swap, donors, own)))
        return pa.table(columns, self._rows.column_names)
