"""The step that turns a model's quantiles into calibrated ones, which never cross."""

import numpy as np
from pydantic import Field, FiniteFloat, NonNegativeInt

from danetune.features.graph import Symbol, concatenate
from danetune.frozen import Frozen


class Ranges(Frozen):
    """Quantile k moves by offsets[k] * (min_width + width), and then each row's are sorted.

    A row's width is the distance from its lowest output to its highest, or 0 unless `scaled`.
    `median` is the index of the quantile that replaces the point, if one does.
    """

    offsets: tuple[FiniteFloat, ...] = Field(min_length=1)
    min_width: FiniteFloat = Field(default=1.0, gt=0)
    scaled: bool = False
    median: NonNegativeInt | None = None

    def widths(self, predicted: np.ndarray) -> np.ndarray:
        """[rows, 1 + quantiles] to [rows, 1]."""
        return np.asarray(self.min_width + self.scaled * np.ptp(predicted, axis=1, keepdims=True))

    def __call__(self, predicted: np.ndarray) -> np.ndarray:
        quantiles = np.sort(predicted[:, 1:] + self.widths(predicted) * self.offsets, axis=1)
        point = predicted[:, 0] if self.median is None else quantiles[:, self.median]
        return np.column_stack([point, quantiles])

    def onnx(self, predicted: Symbol) -> Symbol:
        moves: Symbol | np.ndarray = self.min_width * np.array(self.offsets)
        if self.scaled:
            high, low = (predicted.op(end, np.array([1])) for end in ("ReduceMax", "ReduceMin"))
            moves = (high - low + self.min_width) * np.array(self.offsets)
        moved, count = predicted.between(1, axis=1) + moves, np.array([len(self.offsets)])
        quantiles, _ = moved.graph.add("TopK", [moved, count], [np.float64, np.int64], largest=0)
        point = (predicted if self.median is None else quantiles).take(np.array([self.median or 0]))
        return concatenate([point, quantiles])


def quantile_name(level: float) -> str:
    return f"q_{np.format_float_positional(level)}"
