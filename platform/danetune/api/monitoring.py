"""Watch a model from Python: whether new rows have drifted, and whether another model is better."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from danetune.api.run import Run, load
from danetune.bundles.model import Model
from danetune.bundles.scorer import Scorer
from danetune.settings import Decision, ReadOptions, Value, validated

if TYPE_CHECKING:
    from danetune.monitoring.comparison import Comparison
    from danetune.monitoring.drift import Drift

AnyModel = str | Path | Run | Model


def drift(model: AnyModel, table: object, **reading: Any) -> "Drift":
    """Compare a table's rows with the summaries of the model's training rows.

    A model is loaded, or a bundle's path, or a run for its best. Keywords are reading settings.
    """
    from danetune.monitoring.drift import find_drift

    return find_drift(_scorer(model), table, validated(ReadOptions, reading))


def compare(
    first: AnyModel,
    second: AnyModel,
    table: object,
    *,
    metric: str | Callable[..., Any] | None = None,
    positive: Value | None = None,
    costs: str | Mapping[str, float] | None = None,
    **reading: Any,
) -> "Comparison":
    """Score two models on the same labelled rows, which must be new to both.

    `metric` decides which is better. By default it is the one that selected both, or the task's.
    """
    from danetune.monitoring.comparison import compare_models

    label = positive.item() if isinstance(positive, np.generic) else positive
    decision = validated(Decision, {"positive": label, "costs": costs})
    options = validated(ReadOptions, reading)
    return compare_models(_scorer(first), _scorer(second), table, options, decision, metric)


def _scorer(model: AnyModel) -> Scorer:
    return (model if isinstance(model, Model) else load(model))._scorer
