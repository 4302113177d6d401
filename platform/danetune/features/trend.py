"""A target's linear trend in time, which a model is spared in training and gets back after."""

from dataclasses import dataclass

import numpy as np

from danetune.features.graph import Symbol


@dataclass(frozen=True)
class Trend:
    """y = level + slope * t + (1 + growth * t) * (y0 - level), where y0 is the detrended target.

    t is the time in `column`, less `origin`. It is kept within `low` and `high`, and is 0 if the
    time is missing. `growth` is 0 for an additive trend and slope / level for a multiplicative one.
    Far below the level, such a trend would turn against its slope. A `one_way` trend stops there.
    """

    column: str
    origin: float
    low: float
    high: float
    level: float
    slope: float
    growth: float
    one_way: bool = False

    def spread(self, times: np.ndarray) -> np.ndarray:
        """The factor by which an error in y0 grows in y."""
        return np.asarray(1 + self.growth * self._elapsed(times))

    def remove(self, y: np.ndarray, times: np.ndarray) -> np.ndarray:
        t = self._elapsed(times)
        return np.asarray(self.level + (y - self.level - self.slope * t) / (1 + self.growth * t))

    def add(self, y0: np.ndarray, times: np.ndarray) -> np.ndarray:
        rates = (y0 - self.level) * self.growth + self.slope
        if self.one_way:
            rates = np.where(rates * self.slope < 0, 0.0, rates)
        return np.asarray(y0 + self._elapsed(times) * rates)

    def onnx(self, y0: Symbol, times: Symbol) -> Symbol:
        """The ONNX form of `add`. Both are of [rows], or else `times` is of [rows, 1]."""
        t = times.is_nan().where(0, (times - self.origin).clip(self.low, self.high))
        rates = (y0 - self.level) * self.growth + self.slope
        if self.one_way:
            rates = (rates * self.slope).below(0.0).where(0.0, rates)
        return y0 + t * rates

    def _elapsed(self, times: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(times), 0, np.clip(times - self.origin, self.low, self.high))
