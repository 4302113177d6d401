"""From probabilities to classes, and the counts of errors at every threshold."""

from collections.abc import Callable

import numpy as np

from danetune.metrics.labels import Labels


def predict_classes(
    probabilities: np.ndarray, positive: int | None, threshold: float | None
) -> np.ndarray:
    """The index of each row's predicted class."""
    if threshold is None or positive is None:
        return np.asarray(probabilities.argmax(axis=1))
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


def threshold_counts(
    labels: Labels, probabilities: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]:
    """The distinct scores, descending, and the true and false positives at or above each."""
    negated, rank = np.unique(-probabilities[:, labels.positive], return_inverse=True)
    cells = 2 * rank + (labels.y != labels.positive)

    def counts(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.bincount(cells, weights, 2 * len(negated))
        return sums[0::2].cumsum(), sums[1::2].cumsum()

    return -negated.astype(np.float64), counts
