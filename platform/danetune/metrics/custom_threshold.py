"""The decision threshold for a user's metric of predicted classes, chosen before any trial.

To tune it for each step of each fit would take thousands of calls of a function that may be slow.
On calibrated probabilities, the best threshold of a profit or a cost is the same for every model,
and that of an F-score changes little. So it is tuned once, on a simulated model.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import expit, logit, ndtri

from danetune.metrics.labels import Labels

# The simulated scores are normal in each class, with means this far apart: an AUC of 0.86.
_SEPARATION = 1.5
# Cuts are tried this many deviations beyond each mean, on a grid whose step is then halved.
_REACH, _GRID, _HALVINGS = 3.0, 9, 4
# The likeliest class is kept unless a threshold removes this share of its error.
_MIN_GAIN = 0.02


def simulated_threshold(
    loss: Callable[[np.ndarray], float], labels: Labels, perfect: float
) -> float | None:
    """`loss` is that of these rows' predicted classes, and `perfect` that of their labels.

    None if the likeliest class is about as good, or if an extreme cut is perfect, as for a recall.
    """
    positive, rng = labels.y == labels.positive, np.random.default_rng(0)
    scores = _SEPARATION * positive
    for rows in map(np.flatnonzero, (positive, ~positive)):
        # Evenly spaced quantiles, so that the result has no sampling noise.
        scores[rows] += ndtri((rng.permutation(len(rows)) + 0.5) / len(rows))
    # By Bayes's rule, the log odds are _SEPARATION * (score - even).
    even = _SEPARATION / 2 - logit(np.average(positive, weights=labels.weights)) / _SEPARATION

    @cache
    def loss_at(cut: float) -> float:
        value = loss(((scores >= cut) == bool(labels.positive)).astype(int))
        return math.inf if math.isnan(value) else value

    cuts, step = np.linspace(-_REACH, _SEPARATION + _REACH, _GRID, retstep=True)
    best = min(cuts, key=loss_at)
    for _ in range(_HALVINGS):
        step /= 2
        best = min((best, best - step, best + step), key=loss_at)
    if not 0 < loss_at(best) - perfect < (1 - _MIN_GAIN) * (loss_at(even) - perfect):
        return None
    return float(expit(_SEPARATION * (best - even)))
