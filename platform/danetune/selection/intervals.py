"""Bootstrap confidence intervals for scores."""

import math
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
from scipy.special import ndtr, stdtrit

from danetune.metrics import Labels, Metric
from danetune.objective import points

_RESAMPLES = 300
_MOST_ROWS = 10_000
# More rows are resampled if it takes more to hold this many of a rare class.
_RARE_ROWS = 200
_RAREST = 1e-3
# In a regression, an unseen error lies beyond the n that were seen by this * their range / n.
_UNSEEN_RANGE = 4.0
# With more effective rows than this, resamples of two models' scores vary enough by themselves.
_FEW_ROWS = 40
# A user's own function is called once for each resample, so it gets fewer, or no interval.
_CUSTOM_RESAMPLES, _FEWEST_RESAMPLES = 50, 5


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

    Resamples hold only what was seen: those of four right answers are all right. `unseen` has two
    further offsets for each resample, from one more row that is predicted badly or well. Each
    end of the interval allows for that row, as the Jeffreys interval of a proportion does.
    `rows` is the effective number of rows, by which its effect is divided.
    """

    score: float
    offsets: np.ndarray
    units: int
    rows: float = math.inf
    unseen: tuple[np.ndarray, ...] = ()

    def __sub__(self, other: "Bootstrap") -> "Bootstrap":
        return Bootstrap(self.score - other.score, self.offsets - other.offsets, self.units)

    def lead_over(self, other: "Bootstrap") -> "Bootstrap":
        """The paired difference. On few rows, either model may fail on the unseen row."""
        if self.rows >= _FEW_ROWS:
            return self - other
        return replace(self - other, unseen=(self.unseen[0], -other.unseen[0]))

    def interval(self) -> tuple[float, float]:
        """The 95% interval. NaN if there is only one unit, or no resample has a score."""
        score, count = self.score, self.units
        if count < 2 or not np.isfinite(self.offsets).any():
            return math.nan, math.nan
        if len(self.offsets) < _RESAMPLES:
            return self._t_interval()
        # The expanded percentile interval: with few units, plain percentiles are too narrow, so
        # they are widened by the ratio of Student's t to the normal distribution.
        tail = ndtr(stdtrit(count - 1, 0.025) * np.sqrt(count / (count - 1)))
        ends = [*np.nanquantile(self.offsets, [tail, 1 - tail]), 0.0]
        for offsets in self.unseen:
            ends += [*np.nanquantile(self.offsets + offsets, [0.025, 0.975])]
        if self.unseen and min(ends) == max(ends):
            # Equal labels, all predicted exactly, say nothing of the size of an error.
            return math.nan, math.nan
        return float(score + min(ends)), float(score + max(ends))

    def _t_interval(self) -> tuple[float, float]:
        """Too few resamples for their percentiles still give a standard error."""
        offsets = self.offsets[np.isfinite(self.offsets)]
        if len(offsets) < _FEWEST_RESAMPLES or not np.ptp(offsets):
            return math.nan, math.nan
        error = offsets.std(ddof=1) * math.sqrt(self.units / (self.units - 1))
        half = float(stdtrit(min(len(offsets), self.units) - 1, 0.975) * error)
        return self.score - half, self.score + half


def bootstrap(
    metric: Metric, labels: Labels, predicted: np.ndarray, threshold: float | None
) -> Bootstrap:
    """A large table is subsampled, and the offsets are scaled by `sqrt(sampled / all rows)`."""
    if metric.is_custom:
        return _short_bootstrap(metric, labels, predicted, threshold)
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
    effective = _effective_rows(metric, labels)
    worst, best = _extreme_scores(metric, labels, predicted, effective)
    if math.isnan(best):
        # An F1 with no positive row: the unseen one would be the first.
        effective, worst, best = 1.0, 0.0, 1.0
    # The unseen row's share of the weight, under the Jeffreys prior.
    unseen_share = rng.beta(0.5, effective, _RESAMPLES)
    # An RMSE is a mean only as a square.
    power, seen = 2 if metric.is_root else 1, score + offsets
    mixed = (seen**power + unseen_share * (end**power - seen**power) for end in (worst, best))
    unseen = tuple(own ** (1 / power) - seen for own in mixed)
    return Bootstrap(score, offsets, count, effective, unseen)


def _short_bootstrap(
    metric: Metric, labels: Labels, predicted: np.ndarray, threshold: float | None
) -> Bootstrap:
    """A function may be a total, so no subsample stands for the rows. Untried resamples are NaN."""
    weighted, (unit, count) = metric.weighted(labels, predicted, threshold), units(labels)
    score, rng = weighted(labels.weights), np.random.default_rng(0)
    offsets, ends_at = np.full(_CUSTOM_RESAMPLES, np.nan), monotonic() + metric.resampling_seconds
    for place in range(_CUSTOM_RESAMPLES):
        if math.isnan(score) or monotonic() > ends_at:
            break
        counts = np.bincount(rng.integers(count, size=count), minlength=count)
        offsets[place] = weighted(labels.weights * counts[unit]) - score
    return Bootstrap(score, offsets, count)


def _effective_rows(metric: Metric, labels: Labels) -> float:
    """Kish's effective number of units. For a metric by class, the harmonic mean over classes."""
    unit, weights = units(labels)[0], labels.weights
    part = labels.y if metric.by_class else np.zeros(len(unit))
    totals = [
        np.bincount(unit[part == k], weights[part == k]) for k in np.unique(part[weights > 0])
    ]
    return 1 / float(np.mean([(own @ own) / own.sum() ** 2 for own in totals]))


def _extreme_scores(
    metric: Metric, labels: Labels, predicted: np.ndarray, rows: float
) -> tuple[float, float]:
    """The scores if every row were predicted badly, and if every row were predicted well."""
    if metric.objective.loss not in ("squared", "absolute"):
        # An error's size alone does not say how bad it is, so these are the extreme rows' scores.
        objective, weighted = metric.objective, metric.weighted(labels, predicted, None)
        if objective.loss == "pinball":
            losses = objective.pinball_losses(labels.y, predicted)
        else:
            losses = objective.point_losses(labels.y, points(predicted))
        worst, best = (weighted(1.0 * (losses == end)) for end in (losses.max(), losses.min()))
        return worst + (worst - best) * _UNSEEN_RANGE / rows, best
    if metric.needs != "regression":
        true = labels.y[:, None] == np.arange(classes := predicted.shape[1])
        # Laplace's rule of succession: the probability of what never happened in so many rows.
        chance = 1 / (len(true) + classes)
        bad = np.where(true, chance, 0.0) + (1 - chance) * np.roll(true, 1, axis=1)
        good = true.astype(float)
    elif metric.needs_groups:
        bad, good = -labels.y, labels.y
    else:
        errors = np.abs(points(predicted) - labels.y)
        beyond = (np.ptp(errors) or errors.max() or np.ptp(labels.y)) * _UNSEEN_RANGE / rows
        bad, good = labels.y + errors.max() + beyond, labels.y + max(errors.min() - beyond, 0)
    worst, best = (metric.weighted(labels, own, None)(labels.weights) for own in (bad, good))
    return worst, best


def interval(
    metric: Metric, labels: Labels, predicted: np.ndarray, threshold: float | None
) -> tuple[float, float]:
    return bootstrap(metric, labels, predicted, threshold).interval()
