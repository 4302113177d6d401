"""Hyperparameter importance: how much of the variance in trials' ranks each parameter explains."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from danetune.metrics import Metric
from danetune.runs.records import Fit
from danetune.settings import Value

FEWEST_TRIALS = 10
_MOST_TRIALS = 1000
_MOST_BINS, _TRIALS_PER_BIN = 5, 6


@dataclass(frozen=True)
class Influence:
    """`share` is the adjusted R² of the trials' ranks, grouped by the parameter's binned value.

    `best` is the value, or the two ends of the range, whose trials ranked best.
    `significant` is the result of a Kruskal-Wallis test at the 5% level.
    """

    parameter: str
    share: float
    best: tuple[Value, ...]
    significant: bool


def influences(fits: Sequence[Fit], metric: Metric) -> list[Influence]:
    """Largest first. Uses ranks in place of scores, so that an outlier cannot dominate."""
    scored = [(fit.params, metric.loss(fit.valid)) for fit in fits if fit.valid is not None]
    by_parameter: dict[str, tuple[list[Value], list[float]]] = {}
    for params, loss in scored[:: len(scored) // _MOST_TRIALS + 1]:
        for name, value in params.items():
            values, losses = by_parameter.setdefault(name, ([], []))
            values.append(value)
            losses.append(loss)
    results = [
        _influence(name, values, np.array(losses))
        for name, (values, losses) in by_parameter.items()
        if len(values) >= FEWEST_TRIALS and len(set(values)) > 1 and len(set(losses)) > 1
    ]
    return sorted(results, key=lambda influence: -influence.share)


def _influence(name: str, values: list[Value], losses: np.ndarray) -> Influence:
    ordered = np.sort(losses)
    ranks = (ordered.searchsorted(losses) + ordered.searchsorted(losses, "right")) / 2
    bins = _bins(values)
    sizes, count = np.bincount(bins), len(values)
    means = np.bincount(bins, ranks) / sizes
    explained = float(np.var(means[bins]) / np.var(ranks))
    share = 1 - (1 - explained) * (count - 1) / (count - len(sizes)) if count > len(sizes) else 0
    best_values = sorted({values[place] for place in np.flatnonzero(bins == means.argmin())})
    best = tuple(dict.fromkeys([best_values[0], best_values[-1]]))
    significant = chdtrc(len(sizes) - 1, (count - 1) * explained) < 0.05
    return Influence(name, max(share, 0.0), best, bool(significant))


def _bins(values: list[Value]) -> np.ndarray:
    """Each trial's bin: one for each distinct value, or quantile bins for a range of numbers."""
    distinct = {value: place for place, value in enumerate(dict.fromkeys(values))}
    if len(distinct) <= _MOST_BINS or any(isinstance(value, str) for value in distinct):
        return np.array([distinct[value] for value in values])
    numbers = np.array(values, float)
    parts = min(max(len(values) // _TRIALS_PER_BIN, 2), _MOST_BINS)
    below = np.sort(numbers).searchsorted(numbers)
    return np.unique(below * parts // len(values), return_inverse=True)[1]
