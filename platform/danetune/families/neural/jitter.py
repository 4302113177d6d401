"""Move the numbers of augmented rows a little, so that a student sees the space around each row."""

import numpy as np
import pyarrow as pa

from danetune.tables.schema import Schema

_SAMPLE_ROWS = 65_536
# A row's noise is log-uniform between the greatest and this share of it.
_LEAST_SHARE = 1 / 30


class RankJitter:
    """Adds Gaussian noise to each number's rank, with a deviation of up to `jitter` of all ranks.

    A cell always takes a value that its column has, and a blank stays blank.
    """

    def __init__(self, rows: pa.Table, schema: Schema, jitter: float) -> None:
        self._jitter, self._sorted = jitter, {}
        for name in schema.names("number", "date") if jitter else ():
            values = rows[name].to_numpy()[:: -(-len(rows) // _SAMPLE_ROWS)]
            if len(known := np.sort(values[~np.isnan(values)])):
                self._sorted[name] = known

    def __call__(self, rows: pa.Table, rng: np.random.Generator) -> pa.Table:
        if not self._sorted:
            return rows
        deviations = self._jitter * _LEAST_SHARE ** rng.random(len(rows))
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        for name, known in self._sorted.items():
            values, count = columns[name].to_numpy(), len(known)
            # Equal values span a range of ranks, so a common value mostly stays as it is.
            first, last = (np.searchsorted(known, values, side) for side in ("left", "right"))
            ranks = first + (last - first) * rng.random(len(rows))
            ranks += count * deviations * rng.standard_normal(len(rows))
            reflected = count - np.abs(count - np.abs(ranks))
            moved = known[np.clip(reflected.astype(int), 0, count - 1)]
            columns[name] = pa.array(np.where(np.isnan(values), values, moved))
        return pa.table(columns)
