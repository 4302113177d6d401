"""A model's scores on labelled rows, overall and by slice."""

import math

import numpy as np

from danetune.bundles.labelled import Labelled
from danetune.bundles.manifest import Manifest
from danetune.metrics import Labels, Metric, find_metric
from danetune.selection.conformal import coverage
from danetune.selection.intervals import interval
from danetune.settings import Task
from danetune.tables.wording import listed

Scores = dict[str, str | int | float]

# Reported after the metric that the model was selected by.
_STANDARD_METRICS: dict[Task, tuple[str, ...]] = {
    "binary": ("auc", "log_loss", "brier", "accuracy"),
    "multiclass": ("log_loss", "brier", "accuracy"),
    "regression": ("rmse", "mae", "r2"),
}


def score_slices(manifest: Manifest, labelled: Labelled) -> tuple[list[Scores], list[str]]:
    """A row of scores for all rows and for each slice, and the reason for each that is blank."""
    target, ranges = manifest.target, manifest.output.ranges
    others = ["pinball"] * bool(ranges) + list(_STANDARD_METRICS[target.task])
    names = list(dict.fromkeys([manifest.metric, *others]))
    metrics = [find_metric(name).for_target(target) for name in names]
    table, blanks = list[Scores](), dict[tuple[str, str], list[str]]()
    for title, rows in {"all": np.arange(len(labelled.predicted)), **labelled.slices}.items():
        labels, predicted = labelled.labels[rows], labelled.predicted[rows]
        scores = _scores(metrics, labels, predicted, manifest.output.threshold)
        scores |= coverage(labels, predicted) if ranges else {}
        table.append({"slice": title, "rows": len(rows), **scores})
        if undefined := [name for name in names if math.isnan(scores[name])]:
            why = _why_undefined(labels, metrics[0])
            blanks.setdefault((listed(undefined), why), []).append(repr(title))
    notices = [
        f"There is no {missing} for {listed(titles)}: {why}."
        for (missing, why), titles in blanks.items()
    ]
    return table, notices


def _scores(
    metrics: list[Metric], labels: Labels, predicted: np.ndarray, threshold: float | None
) -> dict[str, float]:
    """Uses the saved threshold: tuning one on these rows would give an optimistic score."""
    scores = {}
    for metric in metrics:
        scores[metric.name] = metric.weighted(labels, predicted, threshold)(labels.weights)
        if metric is metrics[0]:
            scores["low"], scores["high"] = interval(metric, labels, predicted, threshold)
    return scores


def _why_undefined(labels: Labels, metric: Metric) -> str:
    if np.isnan(metric.objective.point_losses(labels.y, labels.y)).any():
        return f"a label is {'negative' if labels.y.min() < 0 else '0'}"
    if np.ptp(labels.y) == 0:
        return "every row has the same label"
    return "no group has a row with a label above 0"
