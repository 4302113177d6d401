"""Scores of predictions: probabilities of [rows, classes], or values of [rows].

A metric first does the work that depends on the predictions, such as sorting, and returns a
function of the rows' weights. A bootstrap is then one cheap call for each resample.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from danetune.errors import InputError, suggest
from danetune.settings import Task
from danetune.tables.dataset import GROUP, LABEL, WEIGHT
from danetune.tables.target import Target

Weighted = Callable[[np.ndarray], float]
DEFAULTS: dict[Task, str] = {"binary": "auc", "multiclass": "log_loss", "regression": "rmse"}
_SMALLEST_PROBABILITY = 1e-15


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


@dataclass(frozen=True)
class Metric:
    """A metric. With `uses_hard_labels`, `formula` takes predicted classes, not probabilities.

    `threshold_objective` is for a metric that tunes its decision threshold. It maps the true and
    false positives at every threshold to values whose argmax is the best threshold.
    With `by_class`, a rare class counts as much as a common one, so its rows limit the precision.
    """

    name: str
    needs: Literal["binary", "classes", "regression"]
    higher_is_better: bool
    formula: Callable[[Labels, np.ndarray], Weighted]
    uses_hard_labels: bool = False
    needs_groups: bool = False
    by_class: bool = False
    threshold_objective: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def __call__(self, labels: Labels, predicted: np.ndarray) -> float:
        """The score at the best threshold for these rows. NaN if a prediction is not finite."""
        if not np.isfinite(predicted).all():
            return float("nan")
        return self.weighted(labels, predicted, self.threshold(labels, predicted))(labels.weights)

    def weighted(self, labels: Labels, predicted: np.ndarray, threshold: float | None) -> Weighted:
        if self.uses_hard_labels:
            return self.formula(labels, predict_classes(predicted, labels.positive, threshold))
        return self.formula(labels, predicted.astype(np.float64))

    def threshold(self, labels: Labels, probabilities: np.ndarray) -> float | None:
        if self.threshold_objective is None or labels.positive is None:
            return None
        scores, counts = _threshold_counts(labels, probabilities)
        best = int(np.argmax(self.threshold_objective(*counts(labels.weights))))
        above, below = scores[best], scores[best + 1] if best + 1 < len(scores) else 0.0
        # Between neighbouring floats, the middle may round down to the score that it must exclude.
        return float(max((above + below) / 2, np.nextafter(below, above)))

    def for_target(self, target: Target) -> "Metric":
        """Scores a prediction as it is delivered: no lower than 0, if the target never is."""
        if not target.non_negative:
            return self
        return replace(self, formula=lambda labels, p: self.formula(labels, np.maximum(p, 0.0)))

    def smooth_loss(self, labels: Labels, predicted: np.ndarray) -> float:
        """The log loss, or the absolute or squared error. It selects models on a tiny holdout.

        On a few rows, a ranking or a count takes few values, and random weights often win it.
        """
        if predicted.ndim == 2:
            return _log_loss(labels, predicted.astype(np.float64))(labels.weights)
        return (self if self.name == "mae" else find_metric("rmse"))(labels, predicted)

    def loss(self, score: float) -> float:
        """The score, signed so that lower is better."""
        return -score if self.higher_is_better else score

    def error(self, score: float) -> float:
        """0 for a perfect model, and its own inverse. Where higher is better, the best is 1."""
        return 1 - score if self.higher_is_better else score

    def suits(self, task: Task) -> bool:
        return self.needs == task or (self.needs == "classes" and task != "regression")


def noise_margin(error: float, rows: float) -> float:
    """Scores of about this error, on this many rows, are within noise if they differ by less.

    For an AUC, with a constant's error and the rarer class's rows, it is about 3 standard errors.
    """
    return 2 * error / math.sqrt(rows)


def predict_classes(
    probabilities: np.ndarray, positive: int | None, threshold: float | None
) -> np.ndarray:
    """The index of each row's predicted class."""
    if threshold is None or positive is None:
        return np.asarray(probabilities.argmax(axis=1))
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator > 0 else float("nan")


def _average(values: np.ndarray) -> float:
    return _ratio(values.sum(), len(values))


def _mean(values: np.ndarray) -> Weighted:
    return lambda weights: _ratio(values @ weights, weights.sum())


def _threshold_counts(
    labels: Labels, probabilities: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]:
    """The distinct scores, descending, and the true and false positives at or above each."""
    negated, rank = np.unique(-probabilities[:, labels.positive], return_inverse=True)
    cells = 2 * rank + (labels.y != labels.positive)

    def counts(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.bincount(cells, weights, 2 * len(negated))
        return sums[0::2].cumsum(), sums[1::2].cumsum()

    return -negated.astype(np.float64), counts


def _auc(labels: Labels, probabilities: np.ndarray) -> Weighted:
    _, counts = _threshold_counts(labels, probabilities)

    def score(weights: np.ndarray) -> float:
        tp, fp = counts(weights)
        heights = tp - np.diff(tp, prepend=0) / 2
        return _ratio(heights @ np.diff(fp, prepend=0), tp[-1] * fp[-1])

    return score


def _average_precision(labels: Labels, probabilities: np.ndarray) -> Weighted:
    _, counts = _threshold_counts(labels, probabilities)

    def score(weights: np.ndarray) -> float:
        tp, fp = counts(weights)
        precision = tp / np.maximum(tp + fp, np.finfo(float).tiny)
        return _ratio(precision @ np.diff(tp, prepend=0), tp[-1])

    return score


def _of_true_class(labels: Labels, probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(probabilities[np.arange(len(probabilities)), labels.y.astype(int)])


def _log_loss(labels: Labels, probabilities: np.ndarray) -> Weighted:
    return _mean(-np.log(np.maximum(_of_true_class(labels, probabilities), _SMALLEST_PROBABILITY)))


def _brier(labels: Labels, probabilities: np.ndarray) -> Weighted:
    squares = (probabilities**2).sum(axis=1) - 2 * _of_true_class(labels, probabilities) + 1
    return _mean(squares / 2 if probabilities.shape[1] == 2 else squares)


def _class_totals(labels: Labels, classes: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """For each class, the weight of its true positives, of its rows, and of its predictions."""
    y = labels.y.astype(int)
    size = max(y.max(), classes.max(), 1) + 1
    pairs = [(y, weights * (y == classes)), (y, weights), (classes, weights)]
    return [np.bincount(index, amount, size) for index, amount in pairs]


def _balanced_accuracy(labels: Labels, classes: np.ndarray) -> Weighted:
    def score(weights: np.ndarray) -> float:
        correct, actual, _ = _class_totals(labels, classes, weights)
        return _average(correct[actual > 0] / actual[actual > 0])

    return score


def _f1(labels: Labels, classes: np.ndarray) -> Weighted:
    def score(weights: np.ndarray) -> float:
        correct, actual, predicted_as = _class_totals(labels, classes, weights)
        either = actual + predicted_as
        if labels.positive is not None:
            return _ratio(2 * correct[labels.positive], either[labels.positive])
        return _average(2 * correct[either > 0] / either[either > 0])

    return score


def _mse(labels: Labels, values: np.ndarray) -> Weighted:
    return _mean((values - labels.y) ** 2)


def _rmse(labels: Labels, values: np.ndarray) -> Weighted:
    mse = _mse(labels, values)
    return lambda weights: float(np.sqrt(mse(weights)))


def _r2(labels: Labels, values: np.ndarray) -> Weighted:
    mse = _mse(labels, values)

    def score(weights: np.ndarray) -> float:
        # Subtract one label first, so that equal labels have a variance of exactly 0.
        offsets = labels.y - labels.y[weights.argmax()]
        return 1 - _ratio(mse(weights), _mean((offsets - _mean(offsets)(weights)) ** 2)(weights))

    return score


def _ndcg(depth: int, labels: Labels, values: np.ndarray) -> Weighted:
    """Gains are 2^label - 1. Ties share their mean discount. Groups with no gain are skipped."""
    assert labels.groups is not None
    _, group, sizes = np.unique(labels.groups, return_inverse=True, return_counts=True)
    gains = np.exp2(np.clip(labels.y, 0, 1000)) - 1
    ranks = np.arange(len(group)) - np.repeat(sizes.cumsum() - sizes, sizes)
    discounts = np.where(ranks < depth, 1 / np.log2(ranks + 2), 0)

    def dcg(scores: np.ndarray) -> np.ndarray:
        order = np.lexsort((-scores, group))
        tie = np.cumsum((ranks == 0) | (np.diff(scores[order], prepend=0) != 0)) - 1
        shared = (np.bincount(tie, discounts) / np.bincount(tie))[tie]
        return np.bincount(group[order], gains[order] * shared)

    ideal = dcg(gains)
    has_gain = ideal > 0
    mean = _mean(dcg(values)[has_gain] / ideal[has_gain])
    return lambda weights: mean((np.bincount(group, weights) / sizes)[has_gain])


_METRICS = [
    Metric("auc", "binary", True, _auc, by_class=True),
    Metric("average_precision", "binary", True, _average_precision, by_class=True),
    Metric("log_loss", "classes", False, _log_loss),
    Metric("brier", "classes", False, _brier),
    Metric(
        "accuracy",
        "classes",
        True,
        lambda labels, classes: _mean(labels.y == classes),
        uses_hard_labels=True,
    ),
    Metric(
        "balanced_accuracy",
        "classes",
        True,
        _balanced_accuracy,
        uses_hard_labels=True,
        by_class=True,
        threshold_objective=lambda tp, fp: tp * fp[-1] - fp * tp[-1],
    ),
    Metric(
        "f1",
        "classes",
        True,
        _f1,
        uses_hard_labels=True,
        by_class=True,
        threshold_objective=lambda tp, fp: tp / np.maximum(tp + fp + tp[-1], 1e-300),
    ),
    Metric("rmse", "regression", False, _rmse),
    Metric("mse", "regression", False, _mse),
    Metric("mae", "regression", False, lambda labels, values: _mean(np.abs(values - labels.y))),
    Metric("r2", "regression", True, _r2),
]


def find_metric(name: str) -> Metric:
    if ranked := re.fullmatch(r"ndcg@([1-9]\d*)", name):
        return Metric(name, "regression", True, partial(_ndcg, int(ranked[1])), needs_groups=True)
    known = {metric.name: metric for metric in _METRICS}
    if name not in known:
        raise InputError(f"There is no metric {name!r}. {suggest(name, [*known, 'ndcg@10'])}")
    return known[name]
