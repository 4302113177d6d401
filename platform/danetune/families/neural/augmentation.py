"""Augmented rows for distillation: training rows with cells, or parts of a text, swapped in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.schema import Schema


class RowAugmenter:
    """`swap` is the mean probability that a cell is replaced by that of a random row.

    A text is also spliced with another, as often as a new row would have a text that no training
    row has. That is the share of texts that occur once (the Good-Turing estimate).
    """

    def __init__(self, rows: pa.Table, schema: Schema, swap: float) -> None:
        self._rows, self._swap = rows.select(schema.names()).combine_chunks(), swap
        self._splice = {name: unique_share(self._rows[name]) for name in schema.names("text")}

    def __call__(self, base_rows: np.ndarray, rng: np.random.Generator) -> pa.Table:
        """One augmented row for each index in `base_rows`."""
        # Each row's swap rate is uniform on [0, 2 * swap], so some stay close to the data.
        swap = 2 * self._swap * rng.random(len(base_rows))
        columns = []
        for name, column in zip(self._rows.column_names, self._rows.columns, strict=True):
            donors = rng.integers(len(self._rows), size=len(base_rows))
            cells = column.take(np.where(rng.random(len(base_rows)) < swap, donors, base_rows))
            if share := self._splice.get(name):
                cells = _spliced(cells, column, share, rng)
            columns.append(cells)
        return pa.table(columns, self._rows.column_names)


def unique_share(column: pa.ChunkedArray) -> float:
    return float((pc.value_counts(column).field("counts").to_numpy() == 1).sum() / len(column))


def _spliced(
    cells: pa.ChunkedArray, column: pa.ChunkedArray, share: float, rng: np.random.Generator
) -> pa.Array:
    """A `share` of the cells keep their start, and get the rest from a random cell of `column`."""
    texts, chosen = cells.to_pylist(), np.flatnonzero(rng.random(len(cells)) < share)
    donors = column.take(rng.integers(len(column), size=len(chosen))).to_pylist()
    for row, donor, at in zip(
        chosen.tolist(), donors, rng.random(len(chosen)).tolist(), strict=True
    ):
        if own := texts[row]:
            texts[row] = own[: _cut(own, at)] + donor[_cut(donor, at) :]
    return pa.array(texts, pa.string())


def _cut(text: str, share: float) -> int:
    """The start of the word at this share of the text. With no spaces, that very character."""
    place = int(share * len(text))
    return text.rfind(" ", 0, place) + 1 if " " in text or text.isascii() else place
