"""Temperature scaling of a teacher's probabilities.

Blends are weighted by log loss, before any calibration. A forest's probabilities are so timid that
it would get no weight, however well it ranks the classes.
"""

import numpy as np

# A forest gives probabilities of exactly 0, and a sample may lack a class.
MIN_PROBABILITY = 1e-6
# On fewer rows, a temperature would fit their noise.
_MIN_ROWS = 200
_TEMPERATURES = np.geomspace(1 / 4, 4, 33)
_MAX_CELLS = 500_000


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    if temperature == 1:
        return probabilities
    powers = probabilities ** (1 / temperature)
    shares = np.maximum(powers / powers.sum(axis=1, keepdims=True), MIN_PROBABILITY)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def fit_temperature(predicted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The one with the least log loss on rows that the estimator did not train on."""
    if predicted.ndim == 1 or len(y) < _MIN_ROWS:
        return 1.0
    rows = np.arange(0, len(y), 1 + predicted.size // _MAX_CELLS)
    true = np.arange(len(rows)), y[rows].astype(int)
    losses = [-np.log(tempered(predicted[rows], t)[true]) @ weights[rows] for t in _TEMPERATURES]
    return float(_TEMPERATURES[np.argmin(losses)])
