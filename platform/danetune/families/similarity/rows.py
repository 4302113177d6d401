"""The training rows as points: shuffled, centred, and cut down to a bounded size."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from danetune.families.contract import FitJob
from danetune.features.fold import Encoded

MAX_CELLS = 50_000_000
_AXES_ROWS = 10_000


@dataclass(frozen=True)
class Rows:
    """x: [rows, columns], which is (encoded - centre) @ axes. Any prefix is a uniform sample.

    units: each row's group, or a unique number if there are no groups. A row must not be predicted
        from rows of the same unit.
    """

    x: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    centre: np.ndarray
    axes: np.ndarray
    classes: int

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, chosen: slice | np.ndarray) -> Self:
        per_row = ("x", "labels", "weights", "units")
        return replace(self, **{name: getattr(self, name)[chosen] for name in per_row})

    def sample(self, count: int, rng: np.random.Generator) -> Self:
        return self[rng.choice(len(self), min(count, len(self)), replace=False)]


def sample_rows(job: FitJob, encoded: Encoded, max_rows: int, max_columns: int) -> Rows:
    rng, width = np.random.default_rng(job.seed), encoded.encoder.width
    nonzero_weight = np.flatnonzero(encoded.train[:, -1])
    chosen = rng.permutation(nonzero_weight)[: min(max_rows, MAX_CELLS // width)]
    matrix, groups = encoded.read(chosen), job.fold.train_groups()
    centre = matrix[:, :width].mean(axis=0, dtype=np.float64).astype(np.float32)
    x, axes = matrix[:, :width] - centre, np.eye(width, min(width, max_columns), dtype=np.float32)
    if width > max_columns:
        axes = principal_axes(x, max_columns)
        x = x @ axes
    labels, weights = matrix[:, -2:].T.copy()
    units = chosen if groups is None else groups[chosen]
    return Rows(x, labels, weights, units, centre, axes, len(job.fold.info.target.classes))


def principal_axes(x: np.ndarray, max_axes: int) -> np.ndarray:
    """Of centred rows, as [columns, axes], by a randomised range finder (Halko et al., 2011)."""
    x = x[:_AXES_ROWS]
    basis = np.eye(x.shape[1], dtype=np.float32)
    if x.shape[1] > 2 * max_axes:
        basis = np.random.default_rng(0).standard_normal((x.shape[1], max_axes), np.float32)
        for _ in range(2):
            basis = np.linalg.qr(x.T @ (x @ basis))[0]
    projected = x @ basis
    return np.asarray(basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1][:, :max_axes])
