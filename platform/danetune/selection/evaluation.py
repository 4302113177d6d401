"""A model's scores on labelled rows, overall and by slice."""

import math
from dataclasses import dataclass

import numpy as np

from danetune.bundles.labelled import Labelled
from danetune.bundles.manifest import Manifest
from danetune.errors import InputError
from danetune.metrics import Labels, Metric, find_metric, predict_classes
from danetune.metrics.custom import custom_metric, or_nan
from danetune.metrics.user_function import UserFunction, import_metric
from danetune.selection.conformal import coverage
from danetune.selection.intervals import interval
from danetune.selection.rates import rates_by_slice
from danetune.settings import Task, is_custom
from danetune.tables.dataset import MetricCheck
from danetune.tables.goals import check_metric_inputs
from danetune.tables.target import Target
from danetune.tables.wording import listed

Scores = dict[str, str | int | float]

# Reported after the metric that the model was selected by.
STANDARD_METRICS: dict[Task, tuple[str, ...]] = {
    "binary": ("auc", "log_loss", "brier", "accuracy"),
    "multiclass": ("log_loss", "brier", "accuracy"),
    "regression": ("rmse", "mae", "r2"),
}


@dataclass(frozen=True)
class Evaluation:
    """`scores` has a row for all rows and for each slice, as has `rates` for a binary model's.

    `reference` is the slice that the rates' ratios are taken to.
    """

    scores: list[Scores]
    rates: list[dict[str, float]]
    reference: str
    notices: list[str]


class Evaluator:
    """`asked` is a metric that the user names. A bundle's own is never imported."""

    def __init__(self, manifest: Manifest, asked: str | None = None) -> None:
        self._manifest, self._function, target = manifest, None, manifest.target
        own = None if is_custom(manifest.metric) else manifest.metric
        extra = ["pinball"] * bool(manifest.output.ranges) + ["cost"] * bool(target.costs)
        names = dict.fromkeys(filter(None, [asked, own, *extra, *STANDARD_METRICS[target.task]]))
        if asked and is_custom(asked):
            self._function = UserFunction(import_metric(asked), target)
            self._function.require_clear_positive()
        self._metrics = [self._metric(name, target) for name in names]
        self._lacks_own = not (own or asked)

    @property
    def needing_groups(self) -> str | None:
        return next((metric.name for metric in self._metrics if metric.needs_groups), None)

    def _metric(self, name: str, target: Target) -> Metric:
        if self._function and is_custom(name):
            # Nothing is selected here, so its direction and scale do not matter.
            check = MetricCheck(takes_classes=self._function.takes_classes)
            return custom_metric(name, target, check, or_nan(self._function))
        return built_in_metric(name, target)

    def __call__(self, labelled: Labelled) -> Evaluation:
        """Uses the model's threshold: tuning one on these rows would give an optimistic score."""
        labels, predicted, target = labelled.labels, labelled.predicted, self._manifest.target
        threshold = self._manifest.output.threshold
        classes = predict_classes(predicted, labels.positive, threshold) if target.classes else None
        if function := self._function:
            # Its error on all the rows is reported. On a slice, it only leaves a blank.
            function(
                labels, predicted if classes is None or not function.takes_classes else classes
            )
        scores, notices = self._score_slices(labelled)
        if self._lacks_own:
            name = self._manifest.metric
            notices.append(
                f"The model was selected by {name}, which is imported only when you name it. To "
                "score by it too, give its function as --metric MODULE:FUNCTION."
            )
        if not labelled.slices or target.positive is None:
            return Evaluation(scores, [], "", notices)
        if target.positive_is_arbitrary:
            notices.append(
                f"The rates take {target.labels[target.positive]!r} as the positive class, "
                "although neither class is rare. --positive names it."
            )
        flagged = np.asarray(classes == target.positive)
        return Evaluation(scores, *rates_by_slice(labels, flagged, labelled.slices), notices)

    def _score_slices(self, labelled: Labelled) -> tuple[list[Scores], list[str]]:
        """The rows of scores, and the reason for each that is blank."""
        output, (first, *others) = self._manifest.output, self._metrics
        table, blanks = list[Scores](), dict[tuple[str, str], list[str]]()
        for title, rows in {"all": np.arange(len(labelled.predicted)), **labelled.slices}.items():
            labels, predicted = labelled.labels[rows], labelled.predicted[rows]
            arguments = labels, predicted, output.threshold
            scores = {first.name: first.weighted(*arguments)(labels.weights)}
            scores["low"], scores["high"] = interval(first, *arguments)
            scores |= {own.name: own.weighted(*arguments)(labels.weights) for own in others}
            scores |= coverage(labels, predicted) if output.ranges else {}
            table.append({"slice": title, "rows": len(rows), **scores})
            undefined = dict[str, list[str]]()
            for metric in self._metrics:
                if math.isnan(scores[metric.name]):
                    undefined.setdefault(why_undefined(labels, metric), []).append(metric.name)
            for why, names in undefined.items():
                blanks.setdefault((listed(names), why), []).append(repr(title))
        return table, [
            f"There is no {missing} for {listed(titles)}: {why}."
            for (missing, why), titles in blanks.items()
        ]


def built_in_metric(name: str, target: Target) -> Metric:
    if not (metric := find_metric(name)).suits(target.task):
        raise InputError(f"{name} cannot score {target.name!r}, which is {target.task}.")
    check_metric_inputs(name, target.objective.quantiles, target.costs)
    return metric.for_target(target)


def why_undefined(labels: Labels, metric: Metric) -> str:
    if metric.is_custom:
        return "the function gave no finite number"
    if np.isnan(metric.objective.point_losses(labels.y, labels.y)).any():
        return f"a label is {'negative' if labels.y.min() < 0 else '0'}"
    if np.ptp(labels.y) == 0:
        return "every row has the same label"
    return "no group has a row with a label above 0"
