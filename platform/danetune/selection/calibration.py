"""Fit a bundle's output step, its calibration and any threshold, on the validation rows."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from danetune.bundles.output import Output, log_probabilities
from danetune.metrics import Labels, Metric
from danetune.selection.conformal import fit_ranges
from danetune.selection.intervals import sample_rows, units
from danetune.tables.dataset import TableInfo

_FOLDS = 5
_MOST_CELLS = 30_000
_FEWEST_UNITS = 30


def fit_output(labels: Labels, predicted: np.ndarray, metric: Metric, table: TableInfo) -> Output:
    if table.target.classes:
        return fit_class_output(labels, predicted, metric, tiny=table.tiny_holdout)
    ranges = fit_ranges(labels, predicted, table) if table.target.objective.quantiles else None
    return Output(non_negative=table.target.non_negative, ranges=ranges)


def fit_class_output(
    labels: Labels, predicted: np.ndarray, metric: Metric, *, tiny: bool = False
) -> Output:
    """A `tiny` holdout gets the threshold that is best if the probabilities are right. One that is
    tuned on so few labels does worse on new rows.
    """
    rows = sample_rows(labels, max(_MOST_CELLS // predicted.shape[1], 1000))
    output = _calibration(labels[rows], predicted[rows])
    calibrated = output(predicted)
    if tiny and labels.positive is not None:
        labels, calibrated = _expected_labels(labels, calibrated)
    return output.model_copy(update={"threshold": metric.threshold(labels, calibrated)})


def _expected_labels(labels: Labels, probabilities: np.ndarray) -> tuple[Labels, np.ndarray]:
    """Each row once with each of two classes, weighted by that class's probability."""
    weights = (labels.weights[:, None] * probabilities).ravel()
    y = np.tile([0.0, 1.0], len(probabilities))
    return Labels(y, weights, positive=labels.positive), probabilities.repeat(2, axis=0)


def _calibration(labels: Labels, probabilities: np.ndarray) -> Output:
    """Platt scaling, or temperature scaling for over two classes, if it cross-validates better."""
    unit, count = units(labels)
    if count < _FEWEST_UNITS:
        return Output()
    folds = np.random.default_rng(0).permutation(count)[unit] % _FOLDS
    calibrated = np.empty_like(probabilities)
    for fold in range(_FOLDS):
        train = folds != fold
        calibrated[~train] = _fit(labels[train], probabilities[train])(probabilities[~train])
    true = np.arange(len(unit)), labels.y.astype(int)
    gains = log_probabilities(calibrated[true]) - log_probabilities(probabilities[true])
    by_unit = np.bincount(unit, gains * labels.weights)
    # The gain in log-likelihood must exceed its standard error, or it may be noise.
    helps = by_unit.mean() > by_unit.std() / np.sqrt(count)
    return _fit(labels, probabilities) if helps else Output()


def _fit(labels: Labels, probabilities: np.ndarray) -> Output:
    # [classes, rows], because NumPy sums over a short last axis many times slower.
    logs = np.ascontiguousarray(log_probabilities(probabilities).T)
    weights = labels.weights / max(labels.weights.sum(), np.finfo(float).tiny)
    # Platt's smoothed targets keep the scale finite when the classes are perfectly separated.
    y, classes = labels.y.astype(int), len(logs)
    smoothing = 1 / (np.bincount(y)[y] + 2) if classes == 2 else 1 / (len(y) + 2)
    targets = np.where(y == np.arange(classes)[:, None], 1 - smoothing, smoothing / (classes - 1))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        calibrated = log_softmax(Output(scale=point[0], shift=point[1]).logits(logs.T).T, axis=0)
        errors = np.exp(calibrated) - targets
        gradients = np.array([(errors * logs).sum(axis=0), errors[-1]])
        return -(targets * calibrated).sum(axis=0) @ weights, gradients @ weights

    # A positive scale keeps the order of the rows, and so the AUC. A booster whose AUC was best
    # after a few small steps needs a large one.
    bounds = [(0.01, 100.0), (None, None) if classes == 2 else (0.0, 0.0)]
    scale, shift = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-9).x
    return Output(scale=scale, shift=shift)
