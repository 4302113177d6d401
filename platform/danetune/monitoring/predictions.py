"""Compare a model's predictions for new rows with those for its validation rows."""

import numpy as np

from danetune.monitoring.columns import cumulative_distance
from danetune.monitoring.shares import Finding, Test, moved_shares
from danetune.tables.summaries import Histogram, PredictionSummary
from danetune.tables.summaries.predictions import tracked_values
from danetune.tables.target import Target
from danetune.tables.wording import percent

# What a summary's `tolerance` is for a number, as Cohen's h for a probability: 50% to 55%.
_PROBABILITY_TOLERANCE = 0.1
# A bag and its folds differ most in the tails, so inner edges with less beyond them are skipped.
_TAIL = 0.04


def check_predictions(
    summary: PredictionSummary, predicted: np.ndarray, target: Target, test: Test
) -> Finding:
    if summary.histogram:
        return _values(summary, summary.histogram, predicted, target, test)
    # Bagging changes no class's mean probability.
    before = np.array(summary.shares) * summary.rows
    distance, change = test.change_of_mix(before, predicted.sum(axis=0))
    if not change:
        return Finding(distance)
    cause = (
        f"the mean probability of {target.labels[change.place]!r} is {percent(change.after)}, "
        f"against {percent(change.before)} in validation"
    )
    return Finding(distance, cause)


def _values(
    summary: PredictionSummary,
    histogram: Histogram,
    predicted: np.ndarray,
    target: Target,
    test: Test,
) -> Finding:
    """More rows must lie beyond an edge and its tolerance than lay beyond the edge alone."""
    values, edges = np.sort(tracked_values(predicted, target)), np.array(histogram.edges)
    below = np.cumsum(histogram.counts)[:-1]
    used = np.minimum(below, summary.rows - below) >= _TAIL * summary.rows
    used[[0, -1]] = True
    edges, below = edges[used], below[used]
    low, high = edges - summary.tolerance, edges + summary.tolerance
    if target.classes:
        low, high = (moved_shares(edges, sign * _PROBABILITY_TOLERANCE) for sign in (-1, 1))
    before = np.concatenate([below, summary.rows - below])
    after = np.concatenate(
        [values.searchsorted(low), len(values) - values.searchsorted(high, "right")]
    )
    distance = cumulative_distance(histogram, values)
    if not (change := test.change((before, after), (summary.rows, len(values)), rise=True)):
        return Finding(distance)
    above, edge = change.place >= len(edges), edges[change.place % len(edges)]
    what = "predictions"
    if target.positive is not None:
        what = f"the probabilities of {target.labels[target.positive]!r}"
    share = float(np.mean(values > edge if above else values <= edge))
    cause = (
        f"{percent(share)} of {what} are {'above' if above else 'below'} "
        f"{float(f'{edge:.3g}'):.12g}, against {percent(change.before)} in validation"
    )
    return Finding(distance, cause)
