"""A regression's gradients and Hessians, for any loss, link and quantiles in one booster.

The libraries' own objectives have one output each, and no log link for an absolute error.
"""

import numpy as np

from danetune.families.boosting.rows import Rows
from danetune.features.encoder import Encoder

# An absolute error is rounded off within this share of the median residual, which is measured on
# about so many rows.
_SMOOTHING, _SAMPLE_ROWS = 0.5, 2048
_SMALLEST_MARGIN = -30.0
_TINY = 1e-12


def with_offsets_added(margins: np.ndarray, encoder: Encoder) -> np.ndarray:
    """A quantile's trees learn its distance from the point, which all rows help to find.

    Not under constraints, where no quantile could then rise more slowly than the point.
    """
    if margins.ndim == 1 or encoder.constrained.any():
        return margins
    return np.hstack([margins[:, :1], margins[:, :1] + margins[:, 1:]])


class Gradients:
    """Maps margins of [rows] or [rows, 1 + quantiles] to both derivatives, of that shape.

    Each output's Hessians have a mean of 1, as under the squared error, so that penalties and
    minimum leaf weights mean the same under every loss.
    """

    def __init__(self, encoder: Encoder, rows: Rows) -> None:
        self._encoder, self._objective, self._link = encoder, encoder.objective, encoder.link
        self._y, self._weights = rows.labels, rows.weights

    def __call__(self, margins: np.ndarray, _: object = None) -> tuple[np.ndarray, np.ndarray]:
        outputs = with_offsets_added(margins, self._encoder).reshape(len(margins), -1)
        point, *quantiles = np.ascontiguousarray(outputs.T, np.float32)
        pairs = [self._of_point(point), *map(self._pinball, quantiles, self._objective.quantiles)]
        gradients, hessians = (np.stack(own) * self._weights for own in zip(*pairs, strict=True))
        scale = np.maximum(hessians.mean(axis=1, keepdims=True), _TINY)
        return (
            (gradients / scale).T.reshape(margins.shape),
            (hessians / scale).T.reshape(margins.shape),
        )

    def _mean(self, outputs: np.ndarray) -> np.ndarray:
        return self._link.mean(np.maximum(outputs, _SMALLEST_MARGIN)) if self._link else outputs

    def _of_point(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        objective, y = self._objective, self._y
        if objective.is_median:
            gradients, hessians = self._pinball(outputs, 0.5)
            sizes = np.maximum(np.abs(y), _TINY) if objective.loss == "relative" else 1
            return gradients / sizes, hessians / sizes
        if objective.loss == "squared":
            return outputs - y, np.ones_like(y)
        # With this Hessian a leaf's step is about log(y / mean), and never more than 2.
        mean = self._mean(outputs)
        factor = mean ** (1 - objective.power)
        return factor * (mean - y), factor * (mean + y) / 2

    def _pinball(self, outputs: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The parabola that bounds the loss from above (Hunter and Lange, 2000)."""
        mean = self._mean(outputs)
        slope = mean if self._link else 1
        # Under the link, this is about log(mean / y), and again never more than 2.
        residuals = (mean - self._y) / ((mean + self._y) / 2 if self._link else 1)
        sizes = np.abs(residuals)
        sample = sizes[:: len(sizes) // _SAMPLE_ROWS + 1]
        curvature = 0.5 / (sizes + _SMOOTHING * np.median(sample) + 0.01 * sample.mean() + _TINY)
        return slope * (residuals * curvature + 0.5 - level), slope * curvature
