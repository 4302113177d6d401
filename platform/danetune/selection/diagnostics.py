"""Where a classifier is right and wrong. Every figure counts rows by their weights."""

from dataclasses import dataclass

import numpy as np

from danetune.metrics import Labels

_CURVE_POINTS = 150
_MOST_BINS, _ROWS_A_BIN = 10, 25


@dataclass(frozen=True)
class Tradeoff:
    """What each threshold on a class's probability gives, from the highest down."""

    recall: np.ndarray
    false_alarms: np.ndarray
    precision: np.ndarray


def tradeoff(labels: Labels, probabilities: np.ndarray, label: int) -> Tradeoff | None:
    """That class against all the others. None if the rows lack either."""
    true, false = _flagged(labels, probabilities, label)
    if not (true[-1] > 0 and false[-1] > 0):
        return None
    # Points are evenly spread along the curve, so that its steep start keeps its shape.
    path = true / true[-1] + false / false[-1]
    kept = np.unique(path.searchsorted(np.linspace(1e-12, 2, _CURVE_POINTS)))
    true, false = true[kept], false[kept]
    return Tradeoff(true / true[-1], false / false[-1], true / (true + false))


def share_found(labels: Labels, probabilities: np.ndarray, label: int, flagged: float) -> float:
    """How much of a class lies in that share of the rows, likeliest first. Ties count evenly."""
    true, false = _flagged(labels, probabilities, label)
    found = np.interp(flagged * (true[-1] + false[-1]), np.r_[0, true + false], np.r_[0, true])
    return float(found / true[-1])


def _flagged(
    labels: Labels, probabilities: np.ndarray, label: int
) -> tuple[np.ndarray, np.ndarray]:
    """The class's rows, and the others, at or above each distinct probability."""
    _, place = np.unique(-probabilities[:, label], return_inverse=True)
    own = labels.y == label
    true, false = (np.bincount(place, labels.weights * side).cumsum() for side in (own, ~own))
    return true, false


def reliability(labels: Labels, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean probability given, and the share that came true, in bins of equally many rows.

    It is that of the positive class or, with more classes, of each row's likeliest.
    """
    label = probabilities.argmax(axis=1) if labels.positive is None else labels.positive
    given = probabilities[np.arange(len(probabilities)), label]
    count = min(max(len(given) // _ROWS_A_BIN, 2), _MOST_BINS)
    bins = np.sort(given).searchsorted(given) * count // len(given)
    weight, said, came = (
        np.bincount(bins, labels.weights * amount) for amount in (1, given, labels.y == label)
    )
    return said[weight > 0] / weight[weight > 0], came[weight > 0] / weight[weight > 0]


def confusion(labels: Labels, called: np.ndarray, classes: int) -> np.ndarray:
    """[true class, class called]."""
    cells = labels.y.astype(int) * classes + called
    return np.bincount(cells, labels.weights, classes**2).reshape(classes, classes)
