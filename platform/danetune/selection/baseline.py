"""The constant prediction, and the fits that were cut off before they improved on it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.metrics import Labels, Metric, noise_margin
from danetune.runs.records import Fit, ranked
from danetune.selection.shipping import Shipping
from danetune.tables.dataset import EXPOSURE, FOLD, TableInfo
from danetune.tables.splits import VALID

# Random weights beat a constant by a little as often as not, so a fit has learned something only
# if it has this share of the best fit's gain over the constant.
_MIN_GAIN_SHARE = 0.1


class Baseline:
    """The best that one prediction for every row can do on a table's validation rows."""

    def __init__(self, table: TableInfo, held_out: pa.Table, metric: Metric) -> None:
        self._target, self._held_out, self._metric = table.target, held_out, metric

    def predictions(self, rows: pa.Table) -> np.ndarray:
        return _for_rows(self.prediction, rows)

    @cached_property
    def prediction(self) -> np.ndarray:
        """With an exposure, for one unit of it."""
        valid, metric = self._labels, self._metric
        if classes := len(self._target.classes):
            # Add half a row to each class, so that none has a probability of 0.
            counts = np.bincount(valid.y.astype(int), valid.weights, classes)
            counts = counts + valid.weights.mean() / 2
            return np.asarray(counts / counts.sum())
        objective, exposures = metric.objective, _exposures(self._rows)
        y, weights = valid.y / exposures, valid.weights * exposures**objective.degree

        def quantiles(levels: float | tuple[float, ...], weights: np.ndarray) -> np.ndarray:
            return np.asarray(np.quantile(y, levels, weights=weights, method="inverted_cdf"))

        # A metric with no loss of its own may favour either.
        values = [np.average(y, weights=weights), quantiles(0.5, weights)]
        if objective.loss == "relative":
            values = [quantiles(0.5, weights / np.abs(y))]
        elif objective.loss == "logarithmic":
            values = [np.expm1(np.average(np.log1p(y), weights=weights))]
        elif objective.loss == "pinball":
            values = values[1:]
        if objective.quantiles:
            values = [np.r_[value, quantiles(objective.quantiles, weights)] for value in values]
        constants = map(np.asarray, values)
        return min(
            constants, key=lambda own: metric.loss(metric(valid, _for_rows(own, self._rows)))
        )

    def untrained(self, fits: Iterable[Fit], shipping: Shipping) -> set[int]:
        """The numbers of the fits that were cut off, or still run, and have learned nothing.

        Such a fit is hardly better than the constant, and is behind the best fit by more than
        noise: if nothing can be learned, time is not to blame. The best fit that ships is never
        among them, so that the run keeps a model.
        """
        pairs, loss = ranked(fits, self._metric), self._metric.loss
        spared = next((fit for fit, _ in pairs if shipping.ships(fit.family)), None)
        cut = [(f, model) for f, model in pairs if f.status != "complete" and f is not spared]
        if shipping.keep_untrained or not cut or not np.ptp(self._labels.y):
            return set()
        best, constant = loss(pairs[0][1].valid), loss(self._score)
        learned = constant - _MIN_GAIN_SHARE * max(constant - best, 0)
        limit = max(learned, best + self._noise)
        return {fit.number for fit, model in cut if loss(model.valid) >= limit}

    @cached_property
    def _rows(self) -> pa.Table:
        return self._held_out.filter(pc.field(FOLD) == VALID)

    @cached_property
    def _labels(self) -> Labels:
        return Labels.of(self._rows, self._target.positive)

    @cached_property
    def _score(self) -> float:
        return self._metric(self._labels, self.predictions(self._rows))

    @cached_property
    def _noise(self) -> float:
        """A binary target counts only the rows of its rarer class."""
        y = self._labels.y
        rows = np.bincount(y.astype(int)).min() if self._target.task == "binary" else len(y)
        return noise_margin(self._metric.error(self._score), rows)


def _exposures(rows: pa.Table) -> np.ndarray:
    return rows[EXPOSURE].to_numpy() if EXPOSURE in rows.column_names else np.ones(len(rows))


def _for_rows(constant: np.ndarray, rows: pa.Table) -> np.ndarray:
    if EXPOSURE in rows.column_names:
        return np.asarray(np.multiply.outer(_exposures(rows), constant))
    return np.broadcast_to(constant, (len(rows), *constant.shape))
