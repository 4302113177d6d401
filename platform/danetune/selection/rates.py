"""How often a binary model predicts the positive class in each slice, and how often it errs."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri, stdtrit

from danetune.metrics import Labels
from danetune.metrics.labels import ratio
from danetune.selection.intervals import units

RATES = ("positive_rate", "tpr", "fpr")


def rates_by_slice(
    labels: Labels, flagged: np.ndarray, slices: Mapping[str, np.ndarray]
) -> tuple[list[dict[str, float]], str]:
    """The rates of all rows and then of each slice, and the slice that ratios are taken to.

    That is the largest, whose rates are the least noisy.
    """
    parts = {title: _rates(labels[rows], flagged[rows]) for title, rows in slices.items()}
    reference = max(slices, key=lambda title: labels.weights[slices[title]].sum())
    table = [_rates(labels, flagged) | {f"{rate}_ratio": math.nan for rate in RATES}]
    for own in parts.values():
        table.append(own | {f"{r}_ratio": ratio(own[r], parts[reference][r]) for r in RATES})
    return table, reference


def _rates(labels: Labels, flagged: np.ndarray) -> dict[str, float]:
    positive, columns = labels.y == labels.positive, dict[str, float]()
    for name, among in zip(RATES, (np.ones_like(positive), positive, ~positive), strict=True):
        values = proportion(labels[among], flagged[among])
        columns |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
    return columns


def proportion(labels: Labels, hits: np.ndarray) -> tuple[float, float, float]:
    """The weighted share of `hits`, and its 95% Wilson interval at the effective number of rows."""
    if not len(hits):
        return math.nan, math.nan, math.nan
    share = ratio(labels.weights[hits].sum(), labels.weights.sum())
    spread = ndtri(0.975) ** 2 / _effective_rows(labels, hits, share)
    half = math.sqrt(spread * max(share * (1 - share), 0) + spread**2 / 4)
    low, high = ((share + spread / 2 + sign * half) / (1 + spread) for sign in (-1, 1))
    return share, max(min(low, share), 0.0), min(max(high, share), 1.0)


def _effective_rows(labels: Labels, hits: np.ndarray, share: float) -> float:
    """How many independent rows of equal weight would be as precise (Korn and Graubard, 1998)."""
    (unit, count), weights = units(labels), labels.weights / labels.weights.sum()
    if count == 1 or hits.all() or not hits.any():
        # Nothing shows how alike a group's rows are, so each group counts as one.
        return float(1 / (np.bincount(unit, weights) ** 2).sum())
    variance = (np.bincount(unit, weights * (hits - share)) ** 2).sum()
    rows = share * (1 - share) / max(variance, share * (1 - share) * (weights @ weights))
    # The variance is itself uncertain, if there are few groups.
    widened = rows * (stdtrit(len(hits) - 1, 0.975) / stdtrit(count - 1, 0.975)) ** 2
    return float(max(widened, 1.0))
