"""Scores of predictions, by name."""

from danetune.errors import InputError, suggest
from danetune.metrics import classification, regression
from danetune.metrics.labels import Labels
from danetune.metrics.metric import Metric, noise_margin
from danetune.metrics.thresholds import predict_classes
from danetune.settings import Task

__all__ = ["DEFAULTS", "Labels", "Metric", "find_metric", "noise_margin", "predict_classes"]

DEFAULTS: dict[Task, str] = {"binary": "auc", "multiclass": "log_loss", "regression": "rmse"}
_KNOWN = {metric.name: metric for metric in (*classification.METRICS, *regression.METRICS)}


def find_metric(name: str) -> Metric:
    if metric := _KNOWN.get(name) or regression.with_parameter(name):
        return metric
    if name.startswith("tweedie"):
        raise InputError(
            f"There is no metric {name!r}. Give a power from 1 to 2, as in tweedie_deviance@1.5."
        )
    known = [*_KNOWN, *regression.EXAMPLES]
    raise InputError(f"There is no metric {name!r}. {suggest(name, known)}")
