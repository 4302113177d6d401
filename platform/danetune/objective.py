"""What a regression is trained for: the loss of its prediction, and the quantiles beside it."""

import re
from typing import Literal, Self

import numpy as np

from danetune.frozen import Frozen

Loss = Literal["squared", "absolute", "logarithmic", "relative", "tweedie", "pinball"]

_LOSSES: dict[str, Loss] = {
    "mae": "absolute",
    "wape": "absolute",
    "rmsle": "logarithmic",
    "mape": "relative",
    "pinball": "pinball",
}
_POWERS = {"poisson_deviance": 1.0, "gamma_deviance": 2.0}
_TWEEDIE = re.compile(r"tweedie_deviance@(1(?:\.\d+)?|2(?:\.0+)?)")
_TITLES = {
    "squared": "squared error",
    "absolute": "absolute error",
    "logarithmic": "squared logarithmic error",
    "relative": "relative error",
    "pinball": "pinball loss",
}
# A deviance is infinite for a mean of 0, which only a model with no log link predicts.
_SMALLEST_MEAN = 1e-12


class Objective(Frozen):
    """With `quantiles`, a prediction is of [rows, 1 + quantiles]: the point, then each quantile.

    `power` is Tweedie's, from 1 (Poisson) to 2 (gamma). Under `pinball` the point is the median.
    """

    loss: Loss = "squared"
    power: float = 1.0
    quantiles: tuple[float, ...] = ()

    @classmethod
    def of_metric(cls, name: str | None, quantiles: tuple[float, ...] = ()) -> Self:
        """The squared error for any metric that has no loss of its own."""
        tweedie = _TWEEDIE.fullmatch(name or "")
        if power := float(tweedie[1]) if tweedie else _POWERS.get(name or ""):
            return cls(loss="tweedie", power=power, quantiles=quantiles)
        return cls(loss=_LOSSES.get(name or "", "squared"), quantiles=quantiles)

    @property
    def title(self) -> str:
        named = {1.0: "Poisson", 2.0: "gamma"}.get(self.power, "Tweedie")
        return _TITLES.get(self.loss, f"{named} deviance")

    @property
    def is_plain(self) -> bool:
        """Whether it is the squared error of one number, which any regressor can train on."""
        return self.loss == "squared" and not self.quantiles

    @property
    def is_median(self) -> bool:
        """Whether the best prediction is a median, which a transform of the target preserves."""
        return self.loss in ("absolute", "relative", "pinball")

    @property
    def degree(self) -> float:
        """k in loss(s * y, s * prediction) = s ** k * loss(y, prediction)."""
        degrees = {"squared": 2, "absolute": 1, "pinball": 1, "tweedie": 2 - self.power}
        return degrees.get(self.loss, 0)

    def point_losses(self, y: np.ndarray, point: np.ndarray) -> np.ndarray:
        """y: [rows]. point: [..., rows]. NaN for a label that the loss is not defined for."""
        with np.errstate(divide="ignore", invalid="ignore"):
            match self.loss:
                case "squared":
                    losses = (point - y) ** 2
                case "absolute":
                    losses = np.abs(point - y)
                case "pinball":
                    losses = np.abs(point - y) / 2
                case "relative":
                    losses = np.abs(point - y) / np.where(y == 0, np.nan, np.abs(y))
                case "logarithmic":
                    logs = np.log1p(np.where(y < 0, np.nan, y))
                    losses = (np.log1p(np.maximum(point, 0)) - logs) ** 2
                case "tweedie":
                    losses = _deviances(y, np.maximum(point, _SMALLEST_MEAN), self.power)
        return np.asarray(losses)

    def pinball_losses(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The mean over the quantiles. predicted: [..., rows, 1 + quantiles]."""
        errors = y[:, None] - predicted[..., 1:]
        levels = np.array(self.quantiles, errors.dtype)
        return np.asarray(np.maximum(levels * errors, (levels - 1) * errors).mean(axis=-1))

    def row_losses(self, y: np.ndarray, predicted: np.ndarray, unit: float) -> np.ndarray:
        """The point's loss plus the quantiles', for a target that is measured in `unit`s."""
        point = predicted[..., 0] if self.quantiles else predicted
        losses = self.point_losses(y, point) / unit**self.degree
        if not self.quantiles:
            return np.asarray(losses)
        return np.asarray(self.point_weight * losses + self.pinball_losses(y, predicted) / unit)

    @property
    def point_weight(self) -> float:
        """Against the mean pinball loss. Under `pinball`, the point is just one more quantile."""
        return 1 / len(self.quantiles) if self.loss == "pinball" else 1.0


def points(predicted: np.ndarray) -> np.ndarray:
    """A regression's predictions without their quantiles."""
    return predicted[:, 0] if predicted.ndim == 2 else predicted


def _deviances(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    y = np.where(y > 0 if power == 2 else y >= 0, y, np.nan)
    if power == 1:
        halves = y * np.log(np.where(y == 0, mean, y) / mean) - y + mean
    elif power == 2:
        halves = np.log(mean / y) + y / mean - 1
    else:
        a, b = 1 - power, 2 - power
        halves = y**b / (a * b) - y * mean**a / a + mean**b / b
    return np.asarray(2 * halves)
