"""The answers of a user's metric, kept so that a run can be read and replayed without it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from danetune.metrics import Metric, find_metric
from danetune.metrics.custom import Score, custom_metric
from danetune.metrics.labels import Labels
from danetune.objective import points
from danetune.tables.dataset import TableInfo

# Predictions that another CPU has calibrated or blended differ by less than this share.
_ROUNDING = 1e-6


def table_metric(name: str, table: TableInfo, score: Score) -> Metric:
    """A run's metric. If it is the user's own, `score` stands for the function."""
    if table.metric_check:
        return custom_metric(name, table.target, table.metric_check, score)
    return find_metric(name).for_target(table.target)


class RecordedScores:
    """A `Score` that calls `function` and records its answers, or without one looks them up.

    A row of the record is the signature of the function's arguments, and then its answer.
    Arguments that were never scored give NaN, or with `nearest` the most similar ones' answer.
    """

    def __init__(
        self,
        rows: Iterable[Sequence[float]] = (),
        function: Score | None = None,
        *,
        nearest: bool = False,
    ) -> None:
        self.function, self._tolerance = function, math.inf if nearest else _ROUNDING
        self._scores = {tuple(row[:-1]): row[-1] for row in rows}
        self._signatures = np.array(list(self._scores))
        self._answers = list(self._scores.values())

    def __len__(self) -> int:
        return len(self._scores)

    @property
    def rows(self) -> tuple[tuple[float, ...], ...]:
        return tuple((*signature, score) for signature, score in self._scores.items())

    def __call__(self, labels: Labels, predicted: np.ndarray) -> float:
        signature = _signature(labels, predicted)
        if self.function and signature not in self._scores:
            self._scores[signature] = self.function(labels, predicted)
        return self._scores[signature] if signature in self._scores else self._similar(signature)

    def _similar(self, signature: tuple[float, ...]) -> float:
        if not len(self._signatures):
            return math.nan
        distances = np.abs(self._signatures - signature).max(axis=1)
        distances[self._signatures[:, 0] != signature[0]] = math.inf
        best = int(distances.argmin())
        return self._answers[best] if distances[best] < self._tolerance * signature[1] else math.nan


def _signature(labels: Labels, predicted: np.ndarray) -> tuple[float, ...]:
    """The number of rows, then the length of their errors and two random projections of them.

    Unlike a hash, it changes little when the predictions are rounded differently.
    """
    y = labels.y
    if predicted.dtype.kind == "i":
        errors = predicted - math.pi * y + 1
    elif predicted.ndim == 2 and np.allclose(predicted.sum(axis=1), 1, atol=1e-3):
        errors = predicted @ np.sqrt(np.arange(predicted.shape[1])) - math.pi * y + 1
    else:
        errors = points(predicted) - y
    directions = np.random.default_rng(0).uniform(-1, 1, (2, len(y)))
    return float(len(y)), math.sqrt((errors**2).sum()), *(directions * errors).sum(axis=1).tolist()
