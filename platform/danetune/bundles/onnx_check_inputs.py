"""Made-up rows on which to check a graph, where the table's own are not at hand.

An encoder knows each category's levels and where each number lay. The rest is what new rows bring:
blanks, spaces, unseen levels, and values far outside anything in training.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from danetune.features.encoder import Encoder
from danetune.features.primitives import Interpolate, Scale
from danetune.tables.schema import Column, Schema

ROWS = 256
# The last rows hold the odd values, in about one cell of four.
_ODD_ROWS, _ODD_SHARE = 64, 0.25
_PADDED_EVERY = 8
_ODD_DATES = np.array(
    ["0001", "1000", "1900-03", "1969-12-31T23:59:59", "2000-02-29", "8999-12-31", "9999", "NaT"],
    "datetime64[s]",
)
_ODD = {
    "number": np.array([np.nan, 0, 1e9, -1e9, 3e38, -3e38, 1e300, np.inf, -np.inf]),
    "boolean": np.array([np.nan, 2]),
    "date": _ODD_DATES,
    "category": np.array(["", "a level never seen"], object),
}


def probe(schema: Schema, encoders: Sequence[Encoder]) -> tuple[pa.Table, dict[str, np.ndarray]]:
    """The same rows twice: as a table, and as a graph's inputs."""
    rng = np.random.default_rng(0)
    usual = {name: cells for encoder in encoders for name, cells in _usual(encoder, rng).items()}
    table, inputs = {}, {}
    for column in schema.columns:
        cells = _cells(column, usual.get(column.name), rng)
        odd = ROWS - 1 - np.flatnonzero(rng.random(_ODD_ROWS) < _ODD_SHARE)
        cells[odd] = rng.choice(_ODD[column.kind], len(odd))
        if column.kind == "category":
            cells[::_PADDED_EVERY] = " " + cells[::_PADDED_EVERY] + "  "
        table[column.name] = cells
        if column.kind == "date":
            cells = np.where(np.isnat(cells), np.nan, cells.astype(np.float64))
        inputs[column.name] = cells[:, None]
    return pa.table(table), inputs


def _cells(column: Column, usual: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    if column.kind == "date":
        # From 1950 to 2050.
        return rng.integers(-631_152_000, 2_524_608_000, ROWS).astype("datetime64[s]")
    if column.kind == "boolean":
        return rng.integers(2, size=ROWS).astype(np.float64)
    if usual is not None:
        return usual
    return np.full(ROWS, "", object) if column.kind == "category" else rng.normal(size=ROWS)


def _usual(encoder: Encoder, rng: np.random.Generator) -> dict[str, np.ndarray]:
    usual = {}
    for name, levels in encoder.levels.items():
        # The commonest levels come first, and must meet for a known pair to be tried.
        places = (len(levels) + 1) ** rng.random(ROWS) - 1
        usual[name] = levels.take(places.astype(int)).to_numpy(zero_copy_only=False)
    for block in encoder.blocks:
        match block.steps:
            case (Scale(centre, spread), *_):
                drawn = rng.normal(centre, spread, (ROWS, len(centre))).T
            case (Interpolate(knots, _), *_):
                places = rng.uniform(0, knots.shape[1] - 1, (len(knots), ROWS))
                ranks = np.arange(knots.shape[1])
                drawn = np.array(
                    [np.interp(p, ranks, k) for p, k in zip(places, knots, strict=True)]
                )
            case _:
                continue
        usual |= dict(zip(block.columns, drawn, strict=True))
    return usual
