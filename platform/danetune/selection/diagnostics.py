"""A classifier's ROC, precision-recall and reliability curves and confusion matrix, weighted."""

from dataclasses import dataclass

import numpy as np

from danetune.metrics import Labels
from danetune.metrics.thresholds import threshold_counts
from danetune.tables.target import Costs

_CURVE_POINTS = 150
_MOST_BINS, _ROWS_PER_BIN = 10, 25


@dataclass(frozen=True)
class ThresholdCurve:
    """Points of the ROC and precision-recall curves, from the highest threshold down."""

    recall: np.ndarray
    false_positive_rate: np.ndarray
    precision: np.ndarray


def threshold_curve(labels: Labels, probabilities: np.ndarray, label: int) -> ThresholdCurve | None:
    """One class against the rest. None if the rows have no positives or no negatives."""
    true, false = _cumulative_counts(labels, probabilities, label)
    if not (true[-1] > 0 and false[-1] > 0):
        return None
    # Points are evenly spread along the curve, so that its steep start keeps its shape.
    path = true / true[-1] + false / false[-1]
    kept = np.unique(path.searchsorted(np.linspace(1e-12, 2, _CURVE_POINTS)))
    true, false = true[kept], false[kept]
    return ThresholdCurve(true / true[-1], false / false[-1], true / (true + false))


def cost_curve(
    labels: Labels, probabilities: np.ndarray, costs: Costs, thresholds: np.ndarray
) -> np.ndarray:
    """The cost per row of predicting the positive class at or above each threshold."""
    scores, counts = threshold_counts(labels, probabilities)
    tp, fp = (np.r_[0, own] for own in counts(labels.weights))
    flagged = np.searchsorted(-scores, -thresholds, side="right")
    totals = costs.fn * (tp[-1] - tp[flagged]) + costs.fp * fp[flagged]
    return np.asarray(totals / labels.weights.sum())


def recall_at_top(labels: Labels, probabilities: np.ndarray, label: int, fraction: float) -> float:
    """The recall of a class in the top `fraction` of rows by probability. Ties are prorated."""
    true, false = _cumulative_counts(labels, probabilities, label)
    true_positives = np.interp(
        fraction * (true[-1] + false[-1]), np.r_[0, true + false], np.r_[0, true]
    )
    return float(true_positives / true[-1])


def _cumulative_counts(
    labels: Labels, probabilities: np.ndarray, label: int
) -> tuple[np.ndarray, np.ndarray]:
    """The true and false positives at or above each distinct probability."""
    _, rank = np.unique(-probabilities[:, label], return_inverse=True)
    positive = labels.y == label
    true, false = (
        np.bincount(rank, labels.weights * side).cumsum() for side in (positive, ~positive)
    )
    return true, false


def reliability(labels: Labels, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean predicted probability and the observed frequency, in bins of equally many rows.

    These are for the positive class or, with over two classes, for each row's most likely class.
    """
    label = probabilities.argmax(axis=1) if labels.positive is None else labels.positive
    confidence = probabilities[np.arange(len(probabilities)), label]
    count = min(max(len(confidence) // _ROWS_PER_BIN, 2), _MOST_BINS)
    bins = np.sort(confidence).searchsorted(confidence) * count // len(confidence)
    weight, predicted, observed = (
        np.bincount(bins, labels.weights * amount) for amount in (1, confidence, labels.y == label)
    )
    return predicted[weight > 0] / weight[weight > 0], observed[weight > 0] / weight[weight > 0]


def confusion(labels: Labels, predicted: np.ndarray, classes: int) -> np.ndarray:
    """[true class, predicted class]."""
    cells = labels.y.astype(int) * classes + predicted
    return np.bincount(cells, labels.weights, classes**2).reshape(classes, classes)
