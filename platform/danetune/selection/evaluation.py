"""A model's scores on labelled rows, overall and by slice."""

import math

import numpy as np

from danetune.bundles.labelled import Labelled
from danetune.bundles.manifest import Manifest
from danetune.metrics import Labels, find_metric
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
    names = list(dict.fromkeys([manifest.metric, *_STANDARD_METRICS[manifest.target.task]]))
    table, blanks = list[Scores](), dict[tuple[str, str], list[str]]()
    for title, rows in {"all": np.arange(len(labelled.predicted)), **labelled.slices}.items():
        labels = labelled.labels[rows]
        scores = _scores(names, labels, labelled.predicted[rows], manifest.output.threshold)
        table.append({"slice": title, "rows": len(rows), **scores})
        if undefined := [name for name in names if math.isnan(scores[name])]:
            blanks.setdefault((listed(undefined), _why_undefined(labels)), []).append(repr(title))
    notices = [
        f"There is no {metrics} for {listed(titles)}: {why}."
        for (metrics, why), titles in blanks.items()
    ]
    return table, notices


def _scores(
    names: list[str], labels: Labels, predicted: np.ndarray, threshold: float | None
) -> dict[str, float]:
    """Uses the saved threshold: tuning one on these rows would give an optimistic score."""
    scores = {}
    for metric in map(find_metric, names):
        scores[metric.name] = metric.weighted(labels, predicted, threshold)(labels.weights)
        if metric.name == names[0]:
            scores["low"], scores["high"] = interval(metric, labels, predicted, threshold)
    return scores


def _why_undefined(labels: Labels) -> str:
    if np.ptp(labels.y) == 0:
        return "every row has the same label"
    return "no group has a row with a label above 0"
