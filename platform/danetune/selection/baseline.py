"""The constant prediction, and the fits that were cut off before they improved on it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.metrics import Labels, Metric, noise_margin
from danetune.runs.records import Fit, ranked
from danetune.selection.shipping import Shipping
from danetune.tables.dataset import FOLD, TableInfo
from danetune.tables.splits import VALID

# Random weights beat a constant by a little as often as not, so a fit has learned something only
# if it has this share of the best fit's gain over the constant.
_MIN_GAIN_SHARE = 0.1


class Baseline:
    """The best that one prediction for every row can do on a table's validation rows."""

    def __init__(self, table: TableInfo, held_out: pa.Table, metric: Metric) -> None:
        self._target, self._held_out, self._metric = table.target, held_out, metric

    @cached_property
    def prediction(self) -> np.ndarray:
        valid, metric = self._labels, self._metric
        if classes := len(self._target.classes):
            # Add half a row to each class, so that none has a probability of 0.
            counts = np.bincount(valid.y.astype(int), valid.weights, classes)
            counts = counts + valid.weights.mean() / 2
            return np.asarray(counts / counts.sum())
        # On a skewed target the mean would be too easy to beat in absolute error.
        mean = np.average(valid.y, weights=valid.weights)
        median = np.quantile(valid.y, 0.5, weights=valid.weights, method="inverted_cdf")
        losses = [metric.loss(metric(valid, np.full_like(valid.y, v))) for v in (mean, median)]
        return np.asarray(median if losses[1] < losses[0] else mean)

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
    def _labels(self) -> Labels:
        return Labels.of(self._held_out.filter(pc.field(FOLD) == VALID), self._target.positive)

    @cached_property
    def _score(self) -> float:
        shape = len(self._labels.y), *self.prediction.shape
        return self._metric(self._labels, np.broadcast_to(self.prediction, shape))

    @cached_property
    def _noise(self) -> float:
        """A binary target counts only the rows of its rarer class."""
        y = self._labels.y
        rows = np.bincount(y.astype(int)).min() if self._target.task == "binary" else len(y)
        return noise_margin(self._metric.error(self._score), rows)
