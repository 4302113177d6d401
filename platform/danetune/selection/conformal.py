"""Conformalised quantile regression (Romano et al., 2019), and the coverage that it gives."""

import math
from functools import partial

import numpy as np

from danetune.bundles.ranges import Ranges
from danetune.metrics import Labels
from danetune.selection.intervals import units
from danetune.tables.dataset import TableInfo

# The least width of a row, as a share of the mean absolute error.
_MIN_WIDTH_SHARE = 1e-3
# Moves in proportion to the widths may raise the pinball loss by this factor.
_MAX_HARM = 1.05


def fit_ranges(labels: Labels, predicted: np.ndarray, table: TableInfo) -> Ranges:
    """Move each quantile until its share of these rows lies below it. They trained no model.

    Each row moves in proportion to its own width, so that a narrow range stays narrow. Under
    constraints all rows move alike, since a width may fall as a constrained column rises. So they
    do if many narrow ranges miss by far, since a multiple that reached them would ruin the others.
    """
    objective = table.target.objective
    levels, errors = objective.quantiles, labels.y[:, None] - predicted[:, 1:]
    ranges = Ranges(
        offsets=(0.0,) * len(levels),
        min_width=_MIN_WIDTH_SHARE * (float(np.abs(errors).mean()) or 1.0),
        scaled=not table.features.constrained,
        median=levels.index(0.5) if objective.loss == "pinball" and 0.5 in levels else None,
    )
    by_unit = np.bincount(units(labels)[0], labels.weights)
    count = round(by_unit.sum() ** 2 / (by_unit @ by_unit))
    quantile = partial(np.quantile, weights=labels.weights, method="inverted_cdf")

    def fitted(form: Ranges) -> Ranges:
        scores = zip(levels, (errors / form.widths(predicted)).T, strict=True)
        offsets = tuple(float(quantile(own, _corrected(level, count))) for level, own in scores)
        return form.model_copy(update={"offsets": offsets})

    def loss(own: Ranges) -> float:
        return float(objective.pinball_losses(labels.y, own(predicted)) @ labels.weights)

    calibrated = fitted(ranges)
    if loss(calibrated) > _MAX_HARM * loss(ranges):
        alike = fitted(ranges.model_copy(update={"scaled": False}))
        return alike if loss(calibrated) > _MAX_HARM * loss(alike) else calibrated
    return calibrated


def _corrected(level: float, count: int) -> float:
    """A new row is one of count + 1. Its rank is rounded outwards, as far as the rows reach."""
    rank = round(level * (count + 1), 9)
    rank = math.ceil(rank) if level > 0.5 else math.floor(rank)
    return (min(max(rank, 1), count) - 0.5) / count


def stated_coverage(levels: tuple[float, ...]) -> float:
    """The share of rows that should lie from the first quantile to the last, or under just one."""
    return levels[-1] - levels[0] if len(levels) > 1 else levels[0]


def coverage(labels: Labels, predicted: np.ndarray) -> dict[str, float]:
    """The share of rows that do, and the mean width of that range if there is one."""
    low, high, has_range = predicted[:, 1], predicted[:, -1], predicted.shape[1] > 2
    by_row = {"coverage": (labels.y <= high) & ((low <= labels.y) | (not has_range))}
    by_row |= {"width": high - low} if has_range else {}
    return {name: float(np.average(own, weights=labels.weights)) for name, own in by_row.items()}
