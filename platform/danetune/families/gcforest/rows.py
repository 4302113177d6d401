"""A cascade's training rows, split into the folds that give its out-of-fold class vectors."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from danetune.families.contract import FitJob
from danetune.families.gcforest.params import GCForestParams
from danetune.features.fold import Encoded


@dataclass(frozen=True)
class Rows:
    """x: [rows, columns], sorted so that each of `folds` is a slice.

    min_rows: the fewest rows whose mean label a leaf may store.
    """

    x: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    folds: list[slice]
    min_rows: int = 1


def split_rows(job: FitJob, params: GCForestParams, encoded: Encoded) -> Rows:
    """All rows of nonzero weight, or a seeded sample of them. A group's rows share a fold."""
    rng, width = np.random.default_rng(job.seed), encoded.encoder.width
    max_rows = params.max_rows(params.row_cells(width, job.fold.info.target))
    chosen = np.sort(rng.permutation(np.flatnonzero(encoded.train[:, -1]))[:max_rows])
    groups = job.fold.train_groups()
    distinct, units = np.unique(chosen if groups is None else groups[chosen], return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("A cascade needs two training rows, of different groups if there are any.")
    folds = rng.permutation(len(distinct))[units] % params.folds
    matrix = encoded.read(chosen[np.argsort(folds, kind="stable")])
    edges = [0, *np.bincount(folds).cumsum()]
    return Rows(
        np.ascontiguousarray(matrix[:, :width]),
        matrix[:, -2].astype(np.int32 if job.fold.info.target.classes else np.float64),
        matrix[:, -1].astype(np.float64),
        [slice(start, stop) for start, stop in pairwise(edges)],
        job.fold.min_rows,
    )
