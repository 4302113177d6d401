"""A user's own function as a `Metric`, and its check before any trial."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from danetune.errors import InputError
from danetune.metrics.custom_threshold import simulated_threshold
from danetune.metrics.labels import Labels, Weighted
from danetune.metrics.metric import Metric
from danetune.metrics.user_function import MetricError, UserFunction
from danetune.tables.dataset import MetricCheck
from danetune.tables.target import Target

# Scores rows, given their predicted classes, probabilities or values.
Score = Callable[[Labels, np.ndarray], float]

# The check's good predictions have this share of the poor ones, since exact ones may divide by 0.
_FLAW = 0.02


def custom_metric(name: str, target: Target, check: MetricCheck, score: Score) -> Metric:
    metric = Metric(
        name,
        "classes" if target.classes else "regression",
        check.higher_is_better,
        partial(_repeating_rows, score),
        uses_hard_labels=check.takes_classes,
        fixed_threshold=check.threshold,
    )
    return replace(metric.for_target(target), perfect=check.good)


def or_nan(score: Score) -> Score:
    """For the rows on which a function need not be defined: a slice, a resample, a constant."""

    def scored(labels: Labels, predicted: np.ndarray) -> float:
        try:
            value = score(labels, predicted)
        except MetricError:
            return math.nan
        return value if math.isfinite(value) else math.nan

    return scored


def _repeating_rows(score: Score, labels: Labels, predicted: np.ndarray) -> Weighted:
    """A function need not take weights, so a resample's are turned back into repeated rows."""

    def weighted(weights: np.ndarray) -> float:
        counts = np.rint(weights / np.where(labels.weights > 0, labels.weights, 1)).astype(int)
        rows = np.arange(len(counts)).repeat(counts)
        return score(labels[rows], predicted[rows])

    return weighted


def check_function(function: UserFunction, labels: Labels, target: Target) -> MetricCheck:
    """Score made-up predictions of these rows. Unless it is declared, they show the direction."""
    function.require_clear_positive()
    scores = {}
    for kind, predicted in _made_up(labels, len(target.classes)).items():
        given = predicted.argmax(axis=1) if function.takes_classes else predicted
        scores[kind] = function(labels, given)
        if not math.isfinite(scores[kind]):
            raise InputError(
                f"The metric {function.name} returned {scores[kind]} for {kind} predictions of "
                f"{target.name!r}. It must return a finite number for any that a model may make."
            )
    good, poor, higher = scores["good"], scores["poor"], function.higher_is_better
    if higher is None and math.isclose(good, poor):
        raise InputError(
            f"The metric {function.name} gives {good:g} for both good and poor predictions, so "
            "its direction is unknown. Set its attribute greater_is_better to True or False."
        )
    higher, threshold = good > poor if higher is None else higher, None
    if function.takes_classes and labels.positive is not None and not target.costs:
        sign, score = -1 if higher else 1, or_nan(function)
        threshold = simulated_threshold(lambda own: sign * score(labels, own), labels, sign * good)
    return MetricCheck(
        higher_is_better=higher,
        takes_classes=function.takes_classes,
        threshold=threshold,
        good=good,
        poor=poor,
    )


def _made_up(labels: Labels, classes: int) -> dict[str, np.ndarray]:
    y, order = labels.y, np.argsort(labels.y, kind="stable")
    if not classes:
        # In the reverse order, and too large.
        poor = np.empty_like(y)
        poor[order] = 0.75 * (y[order[::-1]] + y.mean())
        return {"good": y + _FLAW * (poor - y), "poor": poor}
    noise = np.random.default_rng(0).dirichlet(np.ones(classes), len(y))
    good = (1 - _FLAW) * (y[:, None] == np.arange(classes)) + _FLAW * noise
    poor = good.copy()
    # Every second row of each class is wrong, starting with its first.
    wrong = order[(np.arange(len(y)) - y[order].searchsorted(y[order])) % 2 == 0]
    poor[wrong] = np.roll(good[wrong], 1, axis=1)
    # A classifier's first steps often give every row the most common class.
    return {"good": good, "poor": poor, "constant": np.tile(good.mean(axis=0), (len(y), 1))}
