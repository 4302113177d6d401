"""Choose a table's metric, and refuse one that cannot score it."""

from dataclasses import replace

import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.metrics import DEFAULTS, Labels, Metric, find_metric
from danetune.metrics.custom import check_function, custom_metric, or_nan
from danetune.metrics.user_function import UserFunction, import_metric
from danetune.settings import TableSettings, is_custom
from danetune.tables.dataset import FOLD, Dataset, TableInfo
from danetune.tables.splits import VALID
from danetune.user_code import Source


def check_metric(table: TableSettings) -> Source | None:
    """Check what needs no data, and import the metric if it is the user's own.

    So the settings must be the user's own too, and not a run's records.
    """
    name = table.asked_metric
    if name and is_custom(name):
        return import_metric(table.metric or name)
    if name and find_metric(name).needs_groups and not table.group:
        raise InputError(f"{name} scores each query's rows. Name their column with --group.")
    return None


def choose_metric(
    table: TableSettings, dataset: Dataset, source: Source | None
) -> tuple[Dataset, Metric]:
    """A user's own metric is tried on the validation rows, and the dataset records the result."""
    target = dataset.info.target
    if source is None:
        metric = find_metric(table.asked_metric or DEFAULTS[target.task])
        if not metric.suits(target.task):
            raise InputError(f"{metric.name} cannot score {target.name!r}, which is {target.task}.")
        return dataset, metric.for_target(target)
    function = UserFunction(source, target)
    labels = Labels.of(dataset.held_out.filter(pc.field(FOLD) == VALID), target.positive)
    check = check_function(function, labels, target)
    dataset = replace(dataset, info=dataset.info.model_copy(update={"metric_check": check}))
    return dataset, custom_metric(source.name, target, check, or_nan(function))


def metric_notices(metric: Metric, table: TableInfo) -> list[str]:
    """What was inferred about a user's own metric."""
    if not metric.is_custom:
        return []
    given = "probabilities" if table.target.classes else "the predicted numbers"
    if metric.uses_hard_labels:
        threshold = metric.fixed_threshold
        given = (
            f"the classes at a threshold of {threshold:.3g}"
            if threshold
            else "the likeliest classes"
        )
    direction = "higher" if metric.higher_is_better else "lower"
    return [f"The metric {metric.name} is given {given}, and {direction} is taken to be better."]
