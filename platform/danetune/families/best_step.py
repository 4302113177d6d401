"""Which of a fit's steps is kept."""

import math
from typing import NamedTuple

import numpy as np

from danetune.families.contract import FitJob
from danetune.metrics import Labels

# A tiny holdout often prefers an untrained model by chance, so it cannot end a net before this
# many batches, or a booster before rounds * learning_rate reaches this.
MIN_BATCHES, MIN_SHRUNK_ROUNDS = 20, 1.0


class ScoredStep(NamedTuple):
    """A step's score, its validation predictions and its work. The score is NaN before any."""

    score: float = math.nan
    valid: np.ndarray = np.empty(0)
    work: int = 0


def improvement(
    job: FitJob, labels: Labels, new: ScoredStep, best: ScoredStep, min_work: float = 0
) -> float:
    """By how much a new step's loss is below the best one's. Infinite if it wins regardless."""
    metric, tiny = job.metric, job.fold.info.tiny_holdout
    if math.isnan(best.score) or (tiny and best.work < min_work):
        return math.inf
    if tiny or metric.surrogate:
        return metric.smooth_loss(labels, best.valid) - metric.smooth_loss(labels, new.valid)
    return metric.loss(best.score) - metric.loss(new.score)
