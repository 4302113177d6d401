"""Which model of a text scores each training row, so that none is shown its own label.

A row's model saw neither its fold nor its group. With `--time`, it saw only earlier periods.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from danetune.features.statistics import hash_to_block, units
from danetune.tables.dataset import GROUP, TIME

_FOLDS, _PERIODS, _FOLDS_WITH_PERIODS = 5, 8, 3


@dataclass(frozen=True)
class CrossFitting:
    """Model `(p, f)` is trained on the periods up to `p`, without fold `f` if there are several.

    `times` has the start of each period after the first.
    """

    folds: int
    times: np.ndarray

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        if TIME not in rows.column_names:
            return cls(_FOLDS, np.empty(0))
        shares = np.arange(1, _PERIODS) / _PERIODS
        times = np.quantile(rows[TIME].to_numpy(), shares, method="lower")
        return cls(_FOLDS_WITH_PERIODS if GROUP in rows.column_names else 1, times)

    @property
    def models(self) -> int:
        return self.folds * (len(self.times) + 1)

    def _places(self, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Each row's period and fold."""
        folds = hash_to_block(units(rows), 0) % self.folds
        if not len(self.times):
            return np.zeros_like(folds), folds
        return self.times.searchsorted(rows[TIME].to_numpy(), "right"), folds

    def trains(self, rows: pa.Table) -> np.ndarray:
        """[rows, models]: whether the row trains the model."""
        periods, folds = (places[:, None] for places in self._places(rows))
        last, left_out = np.divmod(np.arange(self.models), self.folds)
        return np.asarray((periods <= last) & ((folds != left_out) | (self.folds == 1)))

    def scorer(self, rows: pa.Table) -> np.ndarray:
        """[rows]: the model that scores each training row. Negative in the first period."""
        periods, folds = self._places(rows)
        return (periods - 1) * self.folds + folds if len(self.times) else folds
