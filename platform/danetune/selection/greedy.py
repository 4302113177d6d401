"""Greedy ensemble selection with replacement (Caruana et al., 2004)."""

from collections.abc import Callable, Sequence

import numpy as np

from danetune.metrics import Labels
from danetune.selection.intervals import units

# Maps blended predictions of [candidates, rows, ...] to each row's loss.
Loss = Callable[[np.ndarray], np.ndarray]
# Maps the picks so far to what each candidate would add to the loss by being the next.
Penalty = Callable[[Sequence[int]], np.ndarray | float]

_STEPS = 25
# On few rows the selection is unstable, so it is averaged over `_STABLE_ROWS // rows` Bayesian
# bootstrap resamples, if that is at least 3.
_STABLE_ROWS, _MOST_RESAMPLES = 20_000, 12


def greedy_weights(candidates: np.ndarray, labels: Labels, loss: Loss) -> np.ndarray:
    """candidates: [candidates, rows, ...]. Returns each one's weight in their weighted mean."""
    resamples = min(_STABLE_ROWS // len(labels.y), _MOST_RESAMPLES)
    if resamples < 3:
        return select(candidates, labels.weights, loss)
    (unit, count), rng = units(labels), np.random.default_rng(0)
    resampled = (labels.weights * rng.exponential(size=count)[unit] for _ in range(resamples))
    return np.asarray(np.mean([select(candidates, weights, loss) for weights in resampled], axis=0))


def select(
    candidates: np.ndarray, row_weights: np.ndarray, loss: Loss, penalty: Penalty = lambda _: 0.0
) -> np.ndarray:
    """One selection, with no resampling."""
    row_weights = (row_weights / row_weights.sum()).astype(np.float32)
    total, picks, losses = np.zeros_like(candidates[0]), list[int](), []
    for step in range(1, _STEPS + 1):
        tried = loss((total + candidates) / step) @ row_weights
        picks.append(int((tried + penalty(picks)).argmin()))
        losses.append(tried[picks[-1]])
        total += candidates[picks[-1]]
    picks = picks[: 1 + int(np.argmin(losses))]
    return np.bincount(picks, minlength=len(candidates)) / len(picks)
