"""Synthetic rows for checking an ONNX graph, since the table's own rows may not be available.

Typical values are sampled from the levels and numeric ranges that the encoders recorded. Edge cases
are added: blanks, padding spaces, unseen levels, and values far outside the training range.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from danetune.features.encoder import Encoder
from danetune.features.primitives import Interpolate, Scale
from danetune.features.text.terms import Terms
from danetune.features.text.tokens import piece_text
from danetune.tables.schema import NO_HOURS, NO_ZONE, Column, Schema

ROWS = 256
# The last rows hold the edge cases, in about one cell of four.
_EDGE_CASE_ROWS, _EDGE_CASE_SHARE = 64, 0.25
_PADDED_EVERY = 8
_EXTREME_DATES = np.array(
    ["0001", "1000", "1900-03", "1969-12-31T23:59:59", "2000-02-29", "8999-12-31", "9999", "NaT"],
    "datetime64[s]",
)
_EDGE_CASES = {
    "number": np.array([np.nan, 0, 1e9, -1e9, 3e38, -3e38, 1e300, np.inf, -np.inf]),
    "exposure": np.array([0, 1000]),
    "boolean": np.array([np.nan, 2]),
    "date": _EXTREME_DATES,
    "category": np.array(["", "a level never seen"], object),
    "text": np.array(["", "...", "NEVER-seen\n\0", "没有空格。😀", "so long " * 6000], object),
}
_TEXT_WORDS = 12


def make_check_inputs(
    schema: Schema, encoders: Sequence[Encoder]
) -> tuple[pa.Table, dict[str, np.ndarray]]:
    """The same rows twice: as a table, and as a graph's inputs."""
    rng = np.random.default_rng(0)
    typical = {
        name: cells for encoder in encoders for name, cells in _typical_values(encoder, rng).items()
    }
    table: dict[str, np.ndarray | pa.Array] = {}
    inputs = {}
    for column in schema.columns:
        cells = _cells(column, typical.get(column.name), rng)
        edge_rows = ROWS - 1 - np.flatnonzero(rng.random(_EDGE_CASE_ROWS) < _EDGE_CASE_SHARE)
        cells[edge_rows] = rng.choice(_EDGE_CASES[column.read_as], len(edge_rows))
        if column.kind == "category":
            cells[::_PADDED_EVERY] = " " + cells[::_PADDED_EVERY] + "  "
        table[column.name] = cells
        if column.kind == "date":
            # A graph takes a zone's times in UTC.
            zone = None if column.timezone in (NO_ZONE, NO_HOURS) else "UTC"
            table[column.name] = pa.array(cells, pa.timestamp("s", zone))
            cells = np.where(np.isnat(cells), np.nan, cells.astype(np.float64))
        inputs[column.name] = cells[:, None]
    return pa.table(table), inputs


def _cells(column: Column, typical: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    if column.kind == "date":
        # From 1950 to 2050.
        return rng.integers(-631_152_000, 2_524_608_000, ROWS).astype("datetime64[s]")
    if column.kind == "boolean":
        return rng.integers(2, size=ROWS).astype(np.float64)
    if column.exposure:
        return rng.uniform(0, 2, ROWS)
    if typical is not None:
        return typical
    return np.full(ROWS, "", object) if column.kind == "category" else rng.normal(size=ROWS)


def _typical_texts(terms: Terms, rng: np.random.Generator) -> np.ndarray:
    """Words, separators and pieces. Common words are favoured, so that known pairs occur too."""
    words = sorted(terms.words, key=terms.words.__getitem__) or [""]
    joints = [*" " * 4 * len(terms.separator_text), *terms.separator_text]
    pieces = [*map(piece_text, terms.pieces.tolist()), ""]

    def text(length: int) -> str:
        chosen = ((len(words) + 1) ** rng.random(length) - 1).astype(int)
        spaced = (words[word] + joints[rng.integers(len(joints))] for word in chosen)
        return "".join(spaced) + pieces[rng.integers(len(pieces))] * rng.integers(3)

    return np.array([text(length) for length in rng.integers(_TEXT_WORDS, size=ROWS)], object)


def _typical_values(encoder: Encoder, rng: np.random.Generator) -> dict[str, np.ndarray]:
    typical = {}
    for name, levels in encoder.levels.items():
        # Favour the commonest levels, which come first, so that known pairs of levels occur too.
        positions = (len(levels) + 1) ** rng.random(ROWS) - 1
        typical[name] = levels.take(positions.astype(int)).to_numpy(zero_copy_only=False)
    for name, terms in encoder.texts.items():
        typical[name] = _typical_texts(terms, rng)
    for block in encoder.blocks:
        match block.steps:
            case (Scale(centre, spread), *_):
                sampled = rng.normal(centre, spread, (ROWS, len(centre))).T
            case (Interpolate(knots, _), *_):
                positions = rng.uniform(0, knots.shape[1] - 1, (len(knots), ROWS))
                ranks = np.arange(knots.shape[1])
                sampled = np.array(
                    [np.interp(p, ranks, k) for p, k in zip(positions, knots, strict=True)]
                )
            case _:
                continue
        typical |= dict(zip(block.columns, sampled, strict=True))
    return typical
