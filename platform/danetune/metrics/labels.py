"""The labels that predictions are scored against, and weighted means over their rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from danetune.tables.dataset import GROUP, LABEL, WEIGHT

# A score as a function of the rows' weights.
Weighted = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Labels:
    """The labels, weights and groups of some rows, and the index of the positive class."""

    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    positive: int | None = None

    @classmethod
    def of(cls, rows: pa.Table, positive: int | None) -> Self:
        names = rows.column_names
        weights = rows[WEIGHT].to_numpy() if WEIGHT in names else np.ones(len(rows))
        groups = rows[GROUP].to_numpy() if GROUP in names else None
        return cls(rows[LABEL].to_numpy(), weights, groups, positive)

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        groups = None if self.groups is None else self.groups[rows]
        return Labels(self.y[rows], self.weights[rows], groups, self.positive)


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator > 0 else float("nan")


def mean_of(values: np.ndarray) -> Weighted:
    return lambda weights: ratio(values @ weights, weights.sum())
