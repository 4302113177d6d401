"""Adam for a few NumPy arrays, so that these families need no torch."""

from collections.abc import Sequence

import numpy as np

# Lower than usual, because a fit has only about a hundred batches.
_BETAS = 0.8, 0.95


class Adam:
    """Gradient ascent, in place. `rates` has each array's learning rate."""

    def __init__(self, arrays: Sequence[np.ndarray], rates: Sequence[float]) -> None:
        self._arrays, self._rates, self._steps = arrays, rates, 0
        self._moments = [np.zeros((2, *array.shape)) for array in arrays]

    def ascend(self, gradients: Sequence[np.ndarray], rate_factor: float) -> None:
        """One step, with every learning rate multiplied by `rate_factor`."""
        self._steps += 1
        first, second = _BETAS
        for array, rate, gradient, (mean, square) in zip(
            self._arrays, self._rates, gradients, self._moments, strict=True
        ):
            mean += (1 - first) * (gradient - mean)
            square += (1 - second) * (gradient**2 - square)
            size = np.sqrt(square / (1 - second**self._steps)) + 1e-3
            array += rate_factor * rate * mean / (1 - first**self._steps) / size
