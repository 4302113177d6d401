"""The rows that a booster holds in memory: all of a fold's, or a seeded sample."""

from dataclasses import dataclass

import numpy as np

from danetune.families.boosting.layout import code_sizes
from danetune.features.fold import Encoded
from danetune.tables.target import Target

MAX_CELLS = 100_000_000
_PIECE_CELLS = 2_000_000


@dataclass(frozen=True)
class Rows:
    """train, valid: [rows, columns]. sizes: each column's number of codes, 0 for a number.

    positions: each training row's place among the fold's, ascending.
    """

    train: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    valid: np.ndarray
    sizes: np.ndarray
    positions: np.ndarray


def outputs(target: Target) -> int:
    """How many margins a row has."""
    return 1 if target.task == "binary" else target.outputs


def row_cells(columns: int, target: Target) -> int:
    """Each margin adds a gradient and a Hessian, which with many classes outweigh the features."""
    return columns + 3 * outputs(target)


def load_rows(encoded: Encoded, target: Target, seed: int, derived: int = 0) -> Rows:
    """Load at most `MAX_CELLS` cells, counting `derived` columns that will be added."""
    total, width = len(encoded.train), encoded.encoder.width
    count = min(total, MAX_CELLS // row_cells(width + derived, target))
    train = np.empty((count, width), np.float32)
    labels, weights = np.empty((2, count), np.float32)
    positions = np.empty(count, np.int64)
    rng, size = np.random.default_rng(seed), max(1, _PIECE_CELLS // width)
    for start in range(0, total, size):
        stop = min(start + size, total)
        first, last = start * count // total, stop * count // total
        chosen = start + np.sort(rng.permutation(stop - start)[: last - first])
        piece = encoded.read(chosen)
        train[first:last], positions[first:last] = piece[:, :width], chosen
        labels[first:last], weights[first:last] = piece[:, -2:].T
    sizes = code_sizes(encoded.encoder)
    return Rows(train, labels, weights, np.asarray(encoded.valid), sizes, positions)
