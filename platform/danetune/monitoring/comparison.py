"""Which of two models is better on the same labelled rows, by a paired bootstrap."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from danetune.bundles.scorer import Scorer
from danetune.metrics import DEFAULTS, Metric, predict_classes
from danetune.metrics.custom import check_function, custom_metric, or_nan
from danetune.metrics.user_function import UserFunction, import_metric
from danetune.monitoring.pairing import Pair, PairedRows
from danetune.selection.evaluation import STANDARD_METRICS, built_in_metric, why_undefined
from danetune.selection.gaps import paired_gap
from danetune.selection.intervals import bootstrap
from danetune.settings import Decision, ReadOptions, is_custom
from danetune.tables.target import Target
from danetune.tables.wording import counted

Better = Literal["first", "second", "neither"]


@dataclass(frozen=True)
class Difference:
    """A row of `danetune compare`: the second score minus the first, with its 95% interval."""

    metric: str
    rows: int
    first: float
    second: float
    difference: float
    low: float
    high: float
    better: Better


@dataclass(frozen=True)
class Comparison:
    """The first of the `differences` decides. `message` has the verdict as a sentence."""

    message: str
    differences: tuple[Difference, ...]
    notices: tuple[str, ...]

    @property
    def better(self) -> Better:
        return self.differences[0].better


def compare_models(
    first: Scorer,
    second: Scorer,
    table: object,
    options: ReadOptions,
    decision: Decision,
    asked: Any = None,
) -> Comparison:
    """`asked` is the metric that decides: a name, or a user's own. A bundle's is never imported."""
    pair = Pair(first, second, decision)
    target, function = pair.target, None
    if asked and (callable(asked) or is_custom(asked)):
        function = UserFunction(import_metric(asked), target)
    own = [first.manifest.metric, second.manifest.metric]
    names = _metric_names(own, target, None if function else asked)
    metrics = [built_in_metric(name, target) for name in names]
    rows = pair.read(table, options, next((m.name for m in metrics if m.needs_groups), None))
    if function:
        check = check_function(function, rows.labels, target)
        metrics.insert(0, custom_metric(function.name, target, check, or_nan(function)))
        for predicted, threshold in zip(rows.predicted, pair.thresholds, strict=True):
            # An error on all the rows is reported. On a resample, it only leaves a blank.
            classes = function.takes_classes
            given = predict_classes(predicted, target.positive, threshold) if classes else predicted
            function(rows.labels, given)
    notices = rows.notices
    if asked is None and set(own) != {names[0]}:
        selected = " and by ".join(dict.fromkeys(own))
        how = ", such as your own, as MODULE:FUNCTION" * any(map(is_custom, own))
        notices.append(
            f"The models were selected by {selected}. Here {names[0]} decides, unless --metric "
            f"names another{how}."
        )
    differences = tuple(_difference(metric, rows, pair.thresholds) for metric in metrics)
    same = np.array_equal(*rows.predicted) and len(set(pair.thresholds)) == 1
    return Comparison(_verdict(differences[0], metrics[0], rows, same), differences, tuple(notices))


def _metric_names(own: list[str], target: Target, asked: str | None) -> list[str]:
    """The built-in metrics. Unless one is asked for, the first favours neither model."""
    quantiles = bool(target.objective.quantiles)
    usable = [name for name in own if not is_custom(name) and (quantiles or name != "pinball")]
    first = own[0] if own[0] == own[1] and usable else DEFAULTS[target.task]
    extra = ["pinball"] * quantiles + ["cost"] * bool(target.costs)
    return list(dict.fromkeys([asked or first, *usable, *extra, *STANDARD_METRICS[target.task]]))


def _difference(metric: Metric, rows: PairedRows, thresholds: list[float | None]) -> Difference:
    first, second = (
        bootstrap(metric, rows.labels, predicted, threshold)
        for predicted, threshold in zip(rows.predicted, thresholds, strict=True)
    )
    scores = metric.name, len(rows.labels.y), float(first.score), float(second.score)
    if (gap := paired_gap(metric, second, first)) is None:
        return Difference(*scores, math.nan, math.nan, math.nan, "neither")
    winners: dict[str, Better] = {"better": "second", "worse": "first"}
    better = winners.get(gap.verdict, "neither")
    return Difference(*scores, float(gap.difference), gap.low, gap.high, better)


def _verdict(found: Difference, metric: Metric, rows: PairedRows, same: bool) -> str:
    count = counted(found.rows, "row")
    if same:
        return f"Neither is better: the two models give the same predictions for {count}."
    cannot = f"{count} cannot tell which model is better by {found.metric}"
    if math.isnan(found.difference):
        return f"{cannot}: {why_undefined(rows.labels, metric)}."
    scores = f"the first has {found.first:.5g} and the second {found.second:.5g}"
    if math.isnan(found.low):
        return f"{cannot}: {scores}, and the difference has no interval."
    scores += f", a difference of {found.difference:+.3g}"
    scores += f" (95% interval {found.low:+.3g} to {found.high:+.3g})"
    if found.better == "neither":
        return f"{cannot}: {scores}."
    return f"The {found.better} model is better by {found.metric} on {count}: {scores}."
