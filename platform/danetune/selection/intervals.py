"""Bootstrap confidence intervals for scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from danetune.metrics import Labels, Metric

_RESAMPLES = 300
_MOST_ROWS = 10_000
# More rows are resampled if it takes more to hold this many of a rare class.
_RARE_ROWS = 200
_RAREST = 1e-3


def units(labels: Labels) -> tuple[np.ndarray, int]:
    """Each row's independent unit, and their count. A unit is a group, if any, or else a row."""
    if labels.groups is None:
        return np.arange(len(labels.y)), len(labels.y)
    distinct, unit = np.unique(labels.groups, return_inverse=True)
    return unit, len(distinct)


def sample_rows(labels: Labels, max_rows: int) -> np.ndarray:
    """Indices of a seeded sample of whole units: about `max_rows` rows, but 100 units or more."""
    unit, count = units(labels)
    sampled_units = max(count * max_rows / len(unit), 100)
    return np.flatnonzero(np.random.default_rng(0).permutation(count)[unit] < sampled_units)


@dataclass(frozen=True)
class Bootstrap:
    """A score, its offset in each resample, and the number of independent `units` resampled.

    All bootstraps of the same rows have the same resamples, so their difference is a paired one.
    """

    score: float
    offsets: np.ndarray
    units: int

    def __sub__(self, other: "Bootstrap") -> "Bootstrap":
        return Bootstrap(self.score - other.score, self.offsets - other.offsets, self.units)

    def interval(self) -> tuple[float, float]:
        """The 95% interval. NaN if there is only one unit, or no resample has a score."""
        score, count = self.score, self.units
        if count < 2 or not np.isfinite(self.offsets).any():
            return float("nan"), float("nan")
        # The expanded percentile interval: with few units, plain percentiles are too narrow, so
        # they are widened by the ratio of Student's t to the normal distribution.
        tail = ndtr(stdtrit(count - 1, 0.025) * np.sqrt(count / (count - 1)))
        low, high = score + np.nanquantile(self.offsets, [tail, 1 - tail])
        return float(min(low, score)), float(max(high, score))


def bootstrap(
    metric: Metric, labels: Labels, predicted: np.ndarray, threshold: float | None
) -> Bootstrap:
    """A large table is subsampled, and the offsets are scaled by `sqrt(sampled / all rows)`."""
    score = metric.weighted(labels, predicted, threshold)(labels.weights)
    rarest = 1.0
    if labels.positive is not None:
        share = float(np.mean(labels.y == labels.positive))
        rarest = max(min(share, 1 - share), _RAREST)
    rows = sample_rows(labels, max(_MOST_ROWS, int(_RARE_ROWS / rarest)))
    part = labels[rows]
    weighted, (unit, count) = metric.weighted(part, predicted[rows], threshold), units(part)
    rng = np.random.default_rng(0)
    resamples = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
    )
    scores = np.array([weighted(part.weights * counts[unit]) for counts in resamples])
    offsets = (scores - weighted(part.weights)) * np.sqrt(len(rows) / len(labels.y))
    return Bootstrap(score, offsets, count)


def interval(
    metric: Metric, labels: Labels, predicted: np.ndarray, threshold: float | None
) -> tuple[float, float]:
    return bootstrap(metric, labels, predicted, threshold).interval()
