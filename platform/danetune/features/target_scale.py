"""Choose the scale on which a model learns a regression target, and the loss on that scale."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from danetune.features.link import LinkChoice, LogLink, LogTarget
from danetune.metrics import Labels
from danetune.objective import Objective
from danetune.tables.dataset import EXPOSURE, LABEL, WEIGHT
from danetune.tables.goals import is_skewed
from danetune.tables.target import Target

# If some label is below this share of the mean, that much is added to all before a logarithm.
_SHIFT_SHARE = 0.01


class TargetScale(NamedTuple):
    """The fields of an `Encoder` that have these names."""

    target_centre: float = 0.0
    target_spread: float = 1.0
    link: LogLink | None = None
    log_target: LogTarget | None = None
    objective: Objective = Objective()


def fit_scale(labels: np.ndarray, target: Target, choice: LinkChoice | None) -> TargetScale:
    """`labels` have no trend or exposure. Under a log link they become at least 0, and about 1."""
    if target.classes:
        return TargetScale()
    objective = target.objective

    def with_loss(loss: str) -> Objective:
        return objective.model_copy(update={"loss": loss})

    if objective.loss == "logarithmic":
        return _of_logarithms(labels, 1.0, with_loss("squared"))
    objective = objective if choice else with_loss("squared")
    # Removing a trend can make some labels negative.
    floor = min(float(labels.min()), 0.0)
    spread = float(labels.mean()) - floor
    if objective.loss == "tweedie":
        spread = spread or 1.0
        link = LogLink.of(np.maximum((labels - floor) / spread, 1))
        return TargetScale(floor, spread, link, objective=objective)
    is_relative = objective.loss == "relative"
    if np.ptp(labels) and not (is_relative and floor):
        scaled = (labels - floor) / spread
        if choice == "log_target":
            own = with_loss("absolute") if is_relative else objective
            return _of_logarithms(labels, _shift(labels), own)
        if choice == "log" or (choice == "auto" and target.non_negative and is_skewed(scaled)):
            if is_relative:
                # A model starts at 1. At the mean, its error on small labels would be huge.
                spread = float(np.exp(np.log(labels).mean()))
            # The Poisson deviance is least at the mean too, and suits the link.
            own = with_loss("tweedie") if objective.loss == "squared" else objective
            return TargetScale(floor, spread, LogLink.of((labels - floor) / spread), objective=own)
    if is_relative:
        return _for_relative_error(labels, objective)
    return TargetScale(float(labels.mean()), float(labels.std()) or 1.0, objective=objective)


def _for_relative_error(labels: np.ndarray, objective: Objective) -> TargetScale:
    """A standardised label has lost its size, so `Fold` puts that into the row's weight.

    Such weights would bias any quantiles, so with them the labels are not centred.
    """
    if objective.quantiles:
        return TargetScale(0.0, float(np.abs(labels).mean()), objective=objective)
    centre = float(np.average(labels, weights=1 / np.abs(labels)))
    return TargetScale(centre, float(labels.std()) or 1.0, objective=Objective(loss="absolute"))


def _of_logarithms(labels: np.ndarray, shift: float, objective: Objective) -> TargetScale:
    transform = LogTarget.of(labels, shift)
    logs = transform.apply(labels)
    return TargetScale(float(logs.mean()), float(logs.std()) or 1.0, None, transform, objective)


def _shift(labels: np.ndarray) -> float:
    floor = min(float(labels.min()), 0.0)
    least = _SHIFT_SHARE * (float(labels.mean()) - floor)
    return (least if labels.min() - floor < least else 0.0) - floor


def with_column(rows: pa.Table, name: str, values: np.ndarray) -> pa.Table:
    others = rows.drop_columns([name] if name in rows.column_names else [])
    return others.append_column(name, pa.array(values))


def as_rates(rows: pa.Table) -> pa.Table:
    """With labels per unit of exposure, which are weighted by that exposure."""
    if EXPOSURE not in rows.column_names:
        return rows
    labels, exposures = Labels.of(rows, None), rows[EXPOSURE].to_numpy()
    rows = with_column(rows, LABEL, labels.y / exposures)
    return with_column(rows, WEIGHT, labels.weights * exposures)


def for_statistics(rows: pa.Table, target: Target) -> pa.Table:
    """With the labels that a category or a text is scored by.

    Under a loss that hardly feels the largest labels, their logarithms tell more than their means.
    """
    objective, labels = target.objective, rows[LABEL].to_numpy()
    if objective.loss == "logarithmic":
        return with_column(rows, LABEL, LogTarget.of(labels, 1.0).apply(labels))
    if objective.is_median and target.skewed and np.ptp(labels):
        return with_column(rows, LABEL, LogTarget.of(labels, _shift(labels)).apply(labels))
    return rows
