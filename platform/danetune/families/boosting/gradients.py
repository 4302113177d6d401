"""A regression's gradients and Hessians, for any loss, link and quantiles in one booster.

The libraries' own objectives have one output each, and no log link for an absolute error.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from danetune.families.boosting.rows import Rows
from danetune.features.encoder import Encoder

_Derivatives = tuple[np.ndarray, np.ndarray]

# An absolute error is rounded off within this multiple of the median residual, which is measured on
# about so many rows. Residuals shrink in training, and a sharper corner generalises worse.
_SMOOTHING, _SAMPLE_ROWS = 1.0, 2048
# A row's deviation follows its own range's width by this share. The pinball loss is rounded off
# within this multiple of it.
_OWN_SHARE, _BANDWIDTH = 0.7, 1.0
_NORMAL = NormalDist()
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
        outputs = np.ascontiguousarray(outputs.T, np.float32)
        pairs = [self._of_point(outputs[0]), *self._of_quantiles(outputs)]
        gradients, hessians = (np.stack(own) * self._weights for own in zip(*pairs, strict=True))
        scale = np.maximum(hessians.mean(axis=1, keepdims=True), _TINY)
        return (
            (gradients / scale).T.reshape(margins.shape),
            (hessians / scale).T.reshape(margins.shape),
        )

    def _mean(self, outputs: np.ndarray) -> np.ndarray:
        return self._link.mean(np.maximum(outputs, _SMALLEST_MARGIN)) if self._link else outputs

    def _residuals(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """On the outputs' scale, and the slope of the prediction there."""
        if not self._link:
            return outputs - self._y, np.ones_like(outputs)
        mean = self._mean(outputs)
        # This is about log(mean / y), but never more than 2.
        return 2 * (mean - self._y) / (mean + self._y), mean

    def _of_point(self, outputs: np.ndarray) -> _Derivatives:
        objective, y = self._objective, self._y
        if objective.loss == "tweedie":
            mean = self._mean(outputs)
            factor = mean ** (1 - objective.power)
            return factor * (mean - y), factor * (mean + y) / 2
        residuals, slopes = self._residuals(outputs)
        if objective.loss == "squared":
            return residuals, slopes
        # Iteratively reweighted least squares.
        sizes = np.abs(residuals)
        sample = sizes[:: len(sizes) // _SAMPLE_ROWS + 1]
        weights = slopes / (sizes + _SMOOTHING * np.median(sample) + 0.01 * sample.mean() + _TINY)
        if objective.loss == "relative":
            weights /= np.maximum(np.abs(y), _TINY)
        return weights * residuals, weights

    def _of_quantiles(self, outputs: np.ndarray) -> Iterator[_Derivatives]:
        """Newton's step for a smoothed pinball loss, if each row's errors were normal.

        Smoothing widens the quantiles, as overfitting narrows them. Calibration settles the rest.
        """
        if not self._objective.quantiles:
            return
        widths = np.ptp(outputs, axis=0) + _TINY
        deviation = math.sqrt(math.pi / 2) * np.abs(self._residuals(outputs[0])[0]).mean() + _TINY
        deviations = deviation * (1 - _OWN_SHARE + _OWN_SHARE * widths / widths.mean())
        for own, level in zip(outputs[1:], self._objective.quantiles, strict=True):
            residuals, _ = self._residuals(own)
            below = (1 + np.tanh(residuals / (_BANDWIDTH * deviations))) / 2
            yield below - level, _NORMAL.pdf(_NORMAL.inv_cdf(level)) / (2 * deviations)
