"""Conformalised quantile regression (Romano et al., 2019), and the coverage that it gives."""

import math

import numpy as np

from danetune.bundles.ranges import Ranges
from danetune.metrics import Labels
from danetune.selection.intervals import units
from danetune.tables.dataset import TableInfo

# The least width of a row, as a share of the mean absolute error.
_MIN_WIDTH_SHARE = 1e-3


def fit_ranges(labels: Labels, predicted: np.ndarray, table: TableInfo) -> Ranges:
    """Move each quantile until its share of these rows lies below it. They trained no model.

    Each row moves in proportion to its own width, so that a narrow range stays narrow. Under
    constraints all rows move alike, since a width may fall as a constrained column rises.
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
    offsets = (
        np.quantile(scores, _corrected(level, count), weights=labels.weights, method="inverted_cdf")
        for level, scores in zip(levels, (errors / ranges.widths(predicted)).T, strict=True)
    )
    return ranges.model_copy(update={"offsets": tuple(map(float, offsets))})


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
