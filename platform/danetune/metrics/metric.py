"""A metric scores probabilities of [rows, classes], or values of [rows] or [rows, 1 + quantiles].

A metric first does the work that depends on the predictions, such as sorting, and returns a
function of the rows' weights. A bootstrap is then one cheap call for each resample.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from danetune.metrics.labels import Labels, Weighted, mean_of
from danetune.metrics.thresholds import predict_classes, threshold_counts
from danetune.objective import Objective, points
from danetune.settings import Task, is_custom
from danetune.tables.target import Target

_SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Metric:
    """A metric. With `uses_hard_labels`, `formula` takes predicted classes, not probabilities.

    `threshold_objective` is for a metric that tunes its decision threshold. It maps the true and
    false positives at every threshold to values whose argmax is the best threshold.
    With `by_class`, a rare class counts as much as a common one, so its rows limit the precision.
    `objective` is the loss that a regression's metric asks for, and `is_root` marks the square root
    of a mean. `bind` completes a metric that depends on its target, as on its quantiles.
    `fixed_threshold` is that of the target's costs or of a user's own metric, and is never tuned.
    `surrogate` is a smooth loss that selects steps and trials in the metric's place.
    A user's own metric has about the score `perfect` for a perfect model, and under a budget may
    be resampled for `resampling_seconds`.
    """

    name: str
    needs: Literal["binary", "classes", "regression"]
    higher_is_better: bool
    formula: Callable[[Labels, np.ndarray], Weighted]
    uses_hard_labels: bool = False
    needs_groups: bool = False
    by_class: bool = False
    threshold_objective: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    objective: Objective = field(default_factory=Objective)
    is_root: bool = False
    bind: Callable[["Metric", Target], "Metric"] | None = None
    fixed_threshold: float | None = None
    surrogate: Callable[[Labels, np.ndarray], Weighted] | None = None
    perfect: float | None = None
    resampling_seconds: float = math.inf

    @property
    def is_custom(self) -> bool:
        return is_custom(self.name)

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
        if self.fixed_threshold is not None:
            return self.fixed_threshold
        if self.threshold_objective is None or labels.positive is None:
            return None
        scores, counts = threshold_counts(labels, probabilities)
        best = int(np.argmax(self.threshold_objective(*counts(labels.weights))))
        above, below = scores[best], scores[best + 1] if best + 1 < len(scores) else 0.0
        # Between neighbouring floats, the middle may round down to the score that it must exclude.
        return float(max((above + below) / 2, np.nextafter(below, above)))

    def for_target(self, target: Target) -> "Metric":
        """Scores a prediction as it is delivered: no lower than 0, if the target never is."""
        metric = self.bind(self, target) if self.bind else self
        objective = self.objective.model_copy(update={"quantiles": target.objective.quantiles})
        metric, formula = replace(metric, objective=objective, bind=None), metric.formula
        if target.costs:
            return replace(metric, fixed_threshold=target.costs.threshold)
        if not target.non_negative:
            return metric
        return replace(metric, formula=lambda labels, p: formula(labels, np.maximum(p, 0.0)))

    def smooth_loss(self, labels: Labels, predicted: np.ndarray) -> float:
        """The surrogate, the log loss, the RMSE, or a metric that is a loss, for a tiny holdout.

        On a few rows, a ranking or a count takes few values, and random weights often win it.
        """
        if self.needs != "regression":
            return (self.surrogate or log_loss)(labels, predicted.astype(np.float64))(
                labels.weights
            )
        if self.objective.loss != "squared":
            return self(labels, predicted)
        return math.sqrt(mean_of((points(predicted) - labels.y) ** 2)(labels.weights))

    def loss(self, score: float) -> float:
        """The score, signed so that lower is better."""
        return -score if self.higher_is_better else score

    def error(self, score: float) -> float:
        """0 for a perfect model. For a built-in metric it is its own inverse."""
        if self.perfect is not None:
            return abs(score - self.perfect)
        return 1 - score if self.higher_is_better else score

    def suits(self, task: Task) -> bool:
        return self.needs == task or (self.needs == "classes" and task != "regression")


def noise_margin(error: float, rows: float) -> float:
    """Scores of about this error, on this many rows, are within noise if they differ by less.

    For an AUC, with a constant's error and the rarer class's rows, it is about 3 standard errors.
    """
    return 2 * error / math.sqrt(rows)


def of_true_class(labels: Labels, probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(probabilities[np.arange(len(probabilities)), labels.y.astype(int)])


def log_loss(labels: Labels, probabilities: np.ndarray) -> Weighted:
    return mean_of(-np.log(np.maximum(of_true_class(labels, probabilities), _SMALLEST_PROBABILITY)))
