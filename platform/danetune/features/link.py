"""A log link: a model learns the logarithm of the target's mean, as in Poisson regression."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from danetune.features.graph import Symbol

LinkChoice = Literal["identity", "log", "auto"]

# `auto` needs a long right tail, and a deviation of at least this share of the mean. A target that
# stays near its mean has a logarithm that is nearly linear, and varies too little to be learned.
_MIN_SKEWNESS, _MIN_VARIATION = 0.75, 0.5
# The cap is the logarithm of the largest label, rounded up to a multiple of this, so that it is no
# one's label.
_CAP_STEP = 0.25


@dataclass(frozen=True)
class LogLink:
    """mean = exp(min(output, cap)). The cap keeps a far-out row from a huge prediction."""

    cap: float

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        return cls(_CAP_STEP * math.ceil(math.log(labels.max()) / _CAP_STEP))

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(np.minimum(outputs, self.cap)))

    def onnx(self, outputs: Symbol) -> Symbol:
        """The ONNX form of `mean`."""
        return outputs.above(self.cap).where(self.cap, outputs).op("Exp")


def is_skewed(labels: np.ndarray) -> bool:
    """Whether a log link suits these labels, which are never negative and have a mean of 1."""
    deviation, third_moment = labels.std(), np.mean((labels - 1) ** 3)
    return bool(deviation > _MIN_VARIATION and third_moment > _MIN_SKEWNESS * deviation**3)
