"""The metrics of numbers. Each but the pinball loss scores the point prediction alone."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from danetune.metrics.labels import Labels, Weighted, mean_of, ratio
from danetune.metrics.metric import Metric
from danetune.objective import Objective, points
from danetune.tables.target import Target

_Formula = Callable[[Labels, np.ndarray], Weighted]


def _mean_loss(objective: Objective, labels: Labels, values: np.ndarray) -> Weighted:
    return mean_of(objective.point_losses(labels.y, values))


def _root_mean_loss(objective: Objective, labels: Labels, values: np.ndarray) -> Weighted:
    mean = _mean_loss(objective, labels, values)
    return lambda weights: float(np.sqrt(mean(weights)))


def _wape(labels: Labels, values: np.ndarray) -> Weighted:
    errors, sizes = np.abs(values - labels.y), np.abs(labels.y)
    return lambda weights: ratio(errors @ weights, sizes @ weights)


def _r2(labels: Labels, values: np.ndarray) -> Weighted:
    mse = _mean_loss(Objective(), labels, values)

    def score(weights: np.ndarray) -> float:
        # Subtract one label first, so that equal labels have a variance of exactly 0.
        offsets = labels.y - labels.y[weights.argmax()]
        return 1 - ratio(mse(weights), mean_of((offsets - mean_of(offsets)(weights)) ** 2)(weights))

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
    mean = mean_of(dcg(values)[has_gain] / ideal[has_gain])
    return lambda weights: mean((np.bincount(group, weights) / sizes)[has_gain])


def _pinball(metric: Metric, target: Target) -> Metric:
    losses = target.objective.pinball_losses
    return replace(metric, formula=lambda labels, predicted: mean_of(losses(labels.y, predicted)))


def _of_points(name: str, formula: _Formula, *, higher_is_better: bool = False) -> Metric:
    return Metric(
        name,
        "regression",
        higher_is_better,
        lambda labels, predicted: formula(labels, points(predicted)),
        objective=Objective.of_metric(name),
    )


def _of_loss(name: str, *, root: bool = False) -> Metric:
    formula = partial(_root_mean_loss if root else _mean_loss, Objective.of_metric(name))
    return replace(_of_points(name, formula), is_root=root)


METRICS = [
    _of_loss("rmse", root=True),
    _of_loss("mse"),
    _of_loss("mae"),
    _of_points("r2", _r2, higher_is_better=True),
    _of_loss("rmsle", root=True),
    _of_loss("mape"),
    _of_points("wape", _wape),
    _of_loss("poisson_deviance"),
    _of_loss("gamma_deviance"),
    replace(_of_loss("pinball"), bind=_pinball),
]
EXAMPLES = ["tweedie_deviance@1.5", "ndcg@10"]


def with_parameter(name: str) -> Metric | None:
    """The metric of a name such as those in `EXAMPLES`."""
    if ranked := re.fullmatch(r"ndcg@([1-9]\d*)", name):
        ndcg = _of_points(name, partial(_ndcg, int(ranked[1])), higher_is_better=True)
        return replace(ndcg, needs_groups=True)
    return _of_loss(name) if Objective.of_metric(name).loss == "tweedie" else None
