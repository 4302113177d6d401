"""Scores of predictions: probabilities of [rows, classes], or values of [rows].

A metric first does the work that depends on the predictions, such as sorting, and returns a
function of the rows' weights. A bootstrap is then one cheap call for each resample.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from danetune.errors import InputError, suggest
from danetune.settings import Task
from danetune.tables.dataset import GROUP, LABEL, WEIGHT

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
    """`best_cut` scores every threshold at once, for a metric that should choose its own."""

    name: str
    needs: Literal["binary", "classes", "regression"]
    higher_is_better: bool
    formula: Callable[[Labels, np.ndarray], Weighted]
    reads_classes: bool = False
    needs_groups: bool = False
    best_cut: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def __call__(self, labels: Labels, predicted: np.ndarray) -> float:
        """The score on validation rows, which may choose the threshold. NaN for a bad model."""
        if not np.isfinite(predicted).all():
            return float("nan")
        return self.weighted(labels, predicted, self.threshold(labels, predicted))(labels.weights)

    def weighted(self, labels: Labels, predicted: np.ndarray, threshold: float | None) -> Weighted:
        if self.reads_classes:
            return self.formula(labels, decide(predicted, labels.positive, threshold))
        return self.formula(labels, predicted.astype(np.float64))

    def threshold(self, labels: Labels, probabilities: np.ndarray) -> float | None:
        if self.best_cut is None or labels.positive is None:
            return None
        cuts, counts = _ranking(labels, probabilities)
        best = int(np.argmax(self.best_cut(*counts(labels.weights))))
        above, below = cuts[best], cuts[best + 1] if best + 1 < len(cuts) else 0.0
        # Between neighbouring floats, the middle may round down to the score that it must exclude.
        return float(max((above + below) / 2, np.nextafter(below, above)))

    def loss(self, score: float) -> float:
        """The score turned so that lower is better."""
        return -score if self.higher_is_better else score

    def suits(self, task: Task) -> bool:
        return self.needs == task or (self.needs == "classes" and task != "regression")


def decide(probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """The index of each row's predicted class."""
    if threshold is None or positive is None:
        return np.asarray(probabilities.argmax(axis=1))
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below > 0 else float("nan")


def _average(values: np.ndarray) -> float:
    return _ratio(values.sum(), len(values))


def _mean(values: np.ndarray) -> Weighted:
    return lambda weights: _ratio(values @ weights, weights.sum())


def _ranking(
    labels: Labels, probabilities: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]:
    """The distinct scores, falling, and the true and false positives at or above each."""
    negated, place = np.unique(-probabilities[:, labels.positive], return_inverse=True)
    cells = 2 * place + (labels.y != labels.positive)

    def counts(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.bincount(cells, weights, 2 * len(negated))
        return sums[0::2].cumsum(), sums[1::2].cumsum()

    return -negated.astype(np.float64), counts


def _auc(labels: Labels, probabilities: np.ndarray) -> Weighted:
    _, counts = _ranking(labels, probabilities)

    def score(weights: np.ndarray) -> float:
        true, false = counts(weights)
        heights = true - np.diff(true, prepend=0) / 2
        return _ratio(heights @ np.diff(false, prepend=0), true[-1] * false[-1])

    return score


def _average_precision(labels: Labels, probabilities: np.ndarray) -> Weighted:
    _, counts = _ranking(labels, probabilities)

    def score(weights: np.ndarray) -> float:
        true, false = counts(weights)
        precision = true / np.maximum(true + false, np.finfo(float).tiny)
        return _ratio(precision @ np.diff(true, prepend=0), true[-1])

    return score


def _of_true_class(labels: Labels, probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(probabilities[np.arange(len(probabilities)), labels.y.astype(int)])


def _log_loss(labels: Labels, probabilities: np.ndarray) -> Weighted:
    return _mean(-np.log(np.maximum(_of_true_class(labels, probabilities), _SMALLEST_PROBABILITY)))


def _brier(labels: Labels, probabilities: np.ndarray) -> Weighted:
    squares = (probabilities**2).sum(axis=1) - 2 * _of_true_class(labels, probabilities) + 1
    return _mean(squares / 2 if probabilities.shape[1] == 2 else squares)


def _by_class(labels: Labels, classes: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """For each class, the weight of its rows found, of all its rows, and of rows called so."""
    y = labels.y.astype(int)
    size = max(y.max(), classes.max(), 1) + 1
    pairs = [(y, weights * (y == classes)), (y, weights), (classes, weights)]
    return [np.bincount(index, amount, size) for index, amount in pairs]


def _balanced_accuracy(labels: Labels, classes: np.ndarray) -> Weighted:
    def score(weights: np.ndarray) -> float:
        found, present, _ = _by_class(labels, classes, weights)
        return _average(found[present > 0] / present[present > 0])

    return score


def _f1(labels: Labels, classes: np.ndarray) -> Weighted:
    def score(weights: np.ndarray) -> float:
        found, present, called = _by_class(labels, classes, weights)
        either = present + called
        if labels.positive is not None:
            return _ratio(2 * found[labels.positive], either[labels.positive])
        return _average(2 * found[either > 0] / either[either > 0])

    return score


def _mse(labels: Labels, values: np.ndarray) -> Weighted:
    return _mean((values - labels.y) ** 2)


def _rmse(labels: Labels, values: np.ndarray) -> Weighted:
    mse = _mse(labels, values)
    return lambda weights: float(np.sqrt(mse(weights)))


def _r2(labels: Labels, values: np.ndarray) -> Weighted:
    mse = _mse(labels, values)

    def score(weights: np.ndarray) -> float:
        # Measured from one of them, equal labels have no variance, and not one of rounding.
        offsets = labels.y - labels.y[weights.argmax()]
        return 1 - _ratio(mse(weights), _mean((offsets - _mean(offsets)(weights)) ** 2)(weights))

    return score


def _ndcg(depth: int, labels: Labels, values: np.ndarray) -> Weighted:
    """Gains of 2^label - 1. Ties share their places. Groups with no gain are left out."""
    assert labels.groups is not None
    _, group, sizes = np.unique(labels.groups, return_inverse=True, return_counts=True)
    gains = np.exp2(np.clip(labels.y, 0, 1000)) - 1
    places = np.arange(len(group)) - np.repeat(sizes.cumsum() - sizes, sizes)
    discounts = np.where(places < depth, 1 / np.log2(places + 2), 0)

    def gained(scores: np.ndarray) -> np.ndarray:
        order = np.lexsort((-scores, group))
        tie = np.cumsum((places == 0) | (np.diff(scores[order], prepend=0) != 0)) - 1
        shared = (np.bincount(tie, discounts) / np.bincount(tie))[tie]
        return np.bincount(group[order], gains[order] * shared)

    ideal = gained(gains)
    counted = ideal > 0
    mean = _mean(gained(values)[counted] / ideal[counted])
    return lambda weights: mean((np.bincount(group, weights) / sizes)[counted])


_METRICS = [
    Metric("auc", "binary", True, _auc),
    Metric("average_precision", "binary", True, _average_precision),
    Metric("log_loss", "classes", False, _log_loss),
    Metric("brier", "classes", False, _brier),
    Metric("accuracy", "classes", True, lambda t, c: _mean(t.y == c), reads_classes=True),
    Metric(
        "balanced_accuracy",
        "classes",
        True,
        _balanced_accuracy,
        reads_classes=True,
        best_cut=lambda true, false: true * false[-1] - false * true[-1],
    ),
    Metric(
        "f1",
        "classes",
        True,
        _f1,
        reads_classes=True,
        best_cut=lambda true, false: true / np.maximum(true + false + true[-1], 1e-300),
    ),
    Metric("rmse", "regression", False, _rmse),
    Metric("mse", "regression", False, _mse),
    Metric("mae", "regression", False, lambda t, v: _mean(np.abs(v - t.y))),
    Metric("r2", "regression", True, _r2),
]


def find_metric(name: str) -> Metric:
    if ranked := re.fullmatch(r"ndcg@([1-9]\d*)", name):
        return Metric(name, "regression", True, partial(_ndcg, int(ranked[1])), needs_groups=True)
    known = {metric.name: metric for metric in _METRICS}
    if name not in known:
        raise InputError(f"There is no metric {name!r}. {suggest(name, [*known, 'ndcg@10'])}")
    return known[name]
