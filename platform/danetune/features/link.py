"""Two ways to learn a target on a log scale: a log link, and a log-transformed target."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from danetune.features.graph import Symbol

LinkChoice = Literal["identity", "log", "log_target", "auto"]

# The cap is the logarithm of the largest label, rounded up to a multiple of this, so that it is no
# one's label.
_CAP_STEP = 0.25
# A label whose logarithm is undefined counts as this far below the cap.
_LOG_RANGE = 30


@dataclass(frozen=True)
class LogLink:
    """mean = exp(min(output, cap)), as in Poisson regression. The loss is that of the mean.

    The cap keeps a far-out row from a huge prediction.
    """

    cap: float

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        return cls(_cap(labels))

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(np.minimum(outputs, self.cap)))

    def onnx(self, outputs: Symbol) -> Symbol:
        """The ONNX form of `mean`."""
        return outputs.above(self.cap).where(self.cap, outputs).op("Exp")


@dataclass(frozen=True)
class LogTarget:
    """A model learns log(y + shift), and the loss is that of the logarithm."""

    shift: float
    cap: float

    @classmethod
    def of(cls, labels: np.ndarray, shift: float) -> Self:
        return cls(shift, _cap(labels + shift))

    def apply(self, y: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(np.maximum(y + self.shift, math.exp(self.cap - _LOG_RANGE))))

    def undo(self, logs: np.ndarray) -> np.ndarray:
        return np.asarray(LogLink(self.cap).mean(logs) - self.shift)

    def undo_onnx(self, logs: Symbol) -> Symbol:
        return LogLink(self.cap).onnx(logs) - self.shift


def _cap(labels: np.ndarray) -> float:
    return _CAP_STEP * math.ceil(math.log(labels.max()) / _CAP_STEP)
