"""Scores of predictions, by name."""

import re
from difflib import get_close_matches

from danetune.errors import InputError
from danetune.metrics import classification, regression
from danetune.metrics.labels import Labels
from danetune.metrics.metric import Metric, noise_margin
from danetune.metrics.thresholds import predict_classes
from danetune.settings import Task, is_custom
from danetune.tables.tasks import TaskHint

__all__ = [
    "DEFAULTS",
    "Labels",
    "Metric",
    "find_metric",
    "importance_metric",
    "noise_margin",
    "predict_classes",
    "task_hint",
]

DEFAULTS: dict[Task, str] = {"binary": "auc", "multiclass": "log_loss", "regression": "rmse"}
_KNOWN = {metric.name: metric for metric in (*classification.METRICS, *regression.METRICS)}
# What other libraries call them, in lower case and with no punctuation.
_OTHER_NAMES = {
    "rocauc": "auc",
    "auroc": "auc",
    "prauc": "average_precision",
    "aucpr": "average_precision",
    "crossentropy": "log_loss",
    "f1score": "f1",
    "matthewscorrcoef": "mcc",
    "costs": "cost",
    "meanabsoluteerror": "mae",
    "meansquarederror": "mse",
    "rootmeansquarederror": "rmse",
    "r2score": "r2",
    "poisson": "poisson_deviance",
    "gamma": "gamma_deviance",
    "quantile": "pinball",
}
# Shorter names that differ by a letter are other metrics, as smape and mase are.
_MIN_MISSPELLED = 6


def find_metric(name: str) -> Metric:
    """A built-in metric."""
    if metric := _KNOWN.get(name) or regression.with_parameter(name):
        return metric
    if name.startswith("tweedie"):
        raise InputError(
            f"There is no metric {name!r}. Give a power from 1 to 2, as in tweedie_deviance@1.5."
        )
    raise InputError(f"There is no metric {name!r}. {_suggestion(name)}")


def task_hint(name: str | None) -> TaskHint | None:
    """What a metric says of the task. A user's own says nothing."""
    return find_metric(name).needs if name and not is_custom(name) else None


def importance_metric(metric: Metric) -> Metric:
    """A user's function may be slow, and may not take the weights of a sample of rows."""
    if not metric.is_custom:
        return metric
    return _KNOWN["rmse" if metric.needs == "regression" else "log_loss"]


def _suggestion(name: str) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower())

    known = [*_KNOWN, *regression.EXAMPLES]
    names, given = {plain(own): own for own in known} | _OTHER_NAMES, plain(name)
    near = [own for own in names if sorted(own) == sorted(given)]
    near += ["ndcg10"] * given.startswith("ndcg")
    if len(given) >= _MIN_MISSPELLED:
        near += get_close_matches(given, [n for n in names if len(n) >= _MIN_MISSPELLED], 1, 0.9)
    if near:
        return f"Did you mean {names[near[0]]!r}?"
    return f"Choose from {', '.join(known)}, or give your own as MODULE:FUNCTION."
