"""Fit a bundle's output step on the validation rows."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from danetune.bundles.output import Output, log_probabilities
from danetune.metrics import Labels, Metric
from danetune.selection.intervals import bounded, units

_FOLDS = 5
_MOST_CELLS = 30_000
_FEWEST_UNITS = 30


def fit_output(labels: Labels, predicted: np.ndarray, metric: Metric) -> Output:
    if predicted.ndim == 1:
        return Output()
    rows = bounded(labels, max(_MOST_CELLS // predicted.shape[1], 1000))
    output = _calibration(labels[rows], predicted[rows])
    return output.model_copy(update={"threshold": metric.threshold(labels, output(predicted))})


def _calibration(labels: Labels, probabilities: np.ndarray) -> Output:
    """Platt scaling, or a temperature for more than two classes, if it helps rows it never saw."""
    unit, count = units(labels)
    if count < _FEWEST_UNITS:
        return Output()
    folds = np.random.default_rng(0).permutation(count)[unit] % _FOLDS
    after = np.empty_like(probabilities)
    for fold in range(_FOLDS):
        inside = folds != fold
        after[~inside] = _fit(labels[inside], probabilities[inside])(probabilities[~inside])
    true = np.arange(len(unit)), labels.y.astype(int)
    gains = log_probabilities(after[true]) - log_probabilities(probabilities[true])
    by_unit = np.bincount(unit, gains * labels.weights)
    # A gain within its own standard error is as likely luck.
    helps = by_unit.mean() > by_unit.std() / np.sqrt(count)
    return _fit(labels, probabilities) if helps else Output()


def _fit(labels: Labels, probabilities: np.ndarray) -> Output:
    # [classes, rows], because NumPy sums over a short last axis many times slower.
    logs = np.ascontiguousarray(log_probabilities(probabilities).T)
    weights = labels.weights / max(labels.weights.sum(), np.finfo(float).tiny)
    # Platt's targets stop short of 1, so that rows which separate cleanly cannot ask for certainty.
    y, classes = labels.y.astype(int), len(logs)
    doubt = 1 / (np.bincount(y)[y] + 2) if classes == 2 else 1 / (len(y) + 2)
    wanted = np.where(y == np.arange(classes)[:, None], 1 - doubt, doubt / (classes - 1))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        calibrated = log_softmax(Output(scale=point[0], shift=point[1]).logits(logs.T).T, axis=0)
        errors = np.exp(calibrated) - wanted
        slopes = np.array([(errors * logs).sum(axis=0), errors[-1]])
        return -(wanted * calibrated).sum(axis=0) @ weights, slopes @ weights

    # A positive scale keeps the order of the rows, and so the AUC. A booster whose AUC was best
    # after a few small steps needs a large one.
    bounds = [(0.01, 100.0), (None, None) if classes == 2 else (0.0, 0.0)]
    scale, shift = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-9).x
    return Output(scale=scale, shift=shift)
