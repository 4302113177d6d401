"""The metrics of classes. Predictions are probabilities of [rows, classes]."""

from dataclasses import replace
from functools import partial

import numpy as np

from danetune.metrics.labels import Labels, Weighted, mean_of, ratio
from danetune.metrics.metric import Metric, log_loss, of_true_class
from danetune.metrics.thresholds import threshold_counts
from danetune.tables.target import Costs, Target


def _average(values: np.ndarray) -> float:
    return ratio(values.sum(), len(values))


def _auc(labels: Labels, probabilities: np.ndarray) -> Weighted:
    _, counts = threshold_counts(labels, probabilities)

    def score(weights: np.ndarray) -> float:
        tp, fp = counts(weights)
        heights = tp - np.diff(tp, prepend=0) / 2
        return ratio(heights @ np.diff(fp, prepend=0), tp[-1] * fp[-1])

    return score


def _average_precision(labels: Labels, probabilities: np.ndarray) -> Weighted:
    _, counts = threshold_counts(labels, probabilities)

    def score(weights: np.ndarray) -> float:
        tp, fp = counts(weights)
        precision = tp / np.maximum(tp + fp, np.finfo(float).tiny)
        return ratio(precision @ np.diff(tp, prepend=0), tp[-1])

    return score


def _brier(labels: Labels, probabilities: np.ndarray) -> Weighted:
    squares = (probabilities**2).sum(axis=1) - 2 * of_true_class(labels, probabilities) + 1
    return mean_of(squares / 2 if probabilities.shape[1] == 2 else squares)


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
            return ratio(2 * correct[labels.positive], either[labels.positive])
        return _average(2 * correct[either > 0] / either[either > 0])

    return score


def _mcc(labels: Labels, classes: np.ndarray) -> Weighted:
    """0 if one class is always predicted, and undefined if the rows have only one."""

    def score(weights: np.ndarray) -> float:
        correct, actual, predicted_as = _class_totals(labels, classes, weights / weights.sum())
        if np.count_nonzero(actual) < 2:
            return float("nan")
        if np.count_nonzero(predicted_as) < 2:
            return 0.0
        spreads = (1 - actual @ actual) * (1 - predicted_as @ predicted_as)
        return ratio(correct.sum() - actual @ predicted_as, np.sqrt(max(spreads, 0)))

    return score


def _mcc_by_threshold(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    """Up to a constant factor."""
    spreads = (tp + fp) * (tp[-1] - tp + fp[-1] - fp)
    return np.asarray((tp * fp[-1] - fp * tp[-1]) / np.sqrt(np.where(spreads > 0, spreads, np.inf)))


def _cost(costs: Costs, labels: Labels, classes: np.ndarray) -> Weighted:
    return mean_of(
        np.where(labels.y == labels.positive, costs.fn, costs.fp) * (labels.y != classes)
    )


def _with_costs(metric: Metric, target: Target) -> Metric:
    assert target.costs
    return replace(metric, formula=partial(_cost, target.costs))


METRICS = [
    Metric("auc", "binary", True, _auc, by_class=True),
    Metric("average_precision", "binary", True, _average_precision, by_class=True),
    Metric("log_loss", "classes", False, log_loss),
    Metric("brier", "classes", False, _brier),
    Metric(
        "accuracy",
        "classes",
        True,
        lambda labels, classes: mean_of(labels.y == classes),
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
    Metric(
        "mcc",
        "classes",
        True,
        _mcc,
        uses_hard_labels=True,
        by_class=True,
        threshold_objective=_mcc_by_threshold,
    ),
    Metric(
        "cost",
        "binary",
        False,
        partial(_cost, Costs(fn=1, fp=1)),
        uses_hard_labels=True,
        bind=_with_costs,
        # The Brier score is the mean cost over all ratios of fn to fp.
        surrogate=_brier,
    ),
]
