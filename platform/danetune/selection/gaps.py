"""Compare two models' scores, with a paired bootstrap to tell a difference from noise."""

import math
from dataclasses import dataclass
from typing import Literal

from danetune.metrics import Metric
from danetune.selection.entries import Entry
from danetune.selection.intervals import Bootstrap
from danetune.selection.leaderboard import Leaderboard

Verdict = Literal["better", "worse", "within noise", "unknown"]


@dataclass(frozen=True)
class Gap:
    """One model's score minus another's, with the 95% interval of a paired bootstrap."""

    difference: float
    low: float
    high: float
    verdict: Verdict


def gap(board: Leaderboard, entry: Entry, reference: Entry, split: str) -> Gap | None:
    """None if either has no score on those rows."""
    if not all(math.isfinite(model.scores.get(split, math.nan)) for model in (entry, reference)):
        return None
    own, other = (board.resampled(model, split) for model in (entry, reference))
    return paired_gap(board.journal.metric, own, other)


def paired_gap(metric: Metric, own: Bootstrap, reference: Bootstrap) -> Gap | None:
    """From two bootstraps of the same rows. None if either has no score."""
    paired = own.lead_over(reference)
    if math.isnan(paired.score):
        return None
    low, high = paired.interval()
    verdict: Verdict = "better" if metric.loss(paired.score) < 0 else "worse"
    if math.isnan(low):
        verdict = "unknown"
    elif low <= 0 <= high:
        verdict = "within noise"
    return Gap(paired.score, low, high, verdict)


def excess_error(metric: Metric, score: float, reference_score: float) -> float | None:
    """`error / reference_error - 1`. None if a score is NaN or the reference has no error.

    Every built-in metric for which higher is better has a maximum of 1, so its error is
    `1 - score`. A user's own has no known best score on these rows, and gives None.
    """
    if metric.is_custom:
        return None
    error, reference_error = (metric.error(value) for value in (score, reference_score))
    if not (math.isfinite(error) and 0 < reference_error < math.inf):
        return None
    return error / reference_error - 1
