"""Primitives that map each number to one number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from danetune.features.graph import Symbol
from danetune.features.primitives.forms import Columnwise, Pruned

# For up to so many rows, one search of all the columns is quicker than a call for each.
_FEW_ROWS = 16
_FAR = np.finfo(np.float64).max / 4


@dataclass(frozen=True)
class IsMissing(Columnwise):
    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.isnan(x), dtype=np.float32)

    def onnx(self, x: Symbol) -> Symbol:
        return x.is_nan().astype(np.float32)


@dataclass(frozen=True)
class FillMissing(Columnwise):
    """NaN to 0, which after scaling is the column's centre."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x), 0, x)

    def onnx(self, x: Symbol) -> Symbol:
        return x.is_nan().where(0, x)


@dataclass(frozen=True)
class Scale(Columnwise):
    centre: np.ndarray
    spread: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray((x - self.centre) / self.spread)

    def onnx(self, x: Symbol) -> Symbol:
        return (x - self.centre) / self.spread


@dataclass(frozen=True)
class Clip:
    """bound: [1], for all columns."""

    bound: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.minimum(np.maximum(x, -self.bound), self.bound))

    def onnx(self, x: Symbol) -> Symbol:
        return x.clip(-self.bound, self.bound)

    def pruned(self, outputs: np.ndarray) -> Pruned:
        return Pruned(outputs, (self,))


@dataclass(frozen=True)
class SmoothClip(Columnwise):
    """x / sqrt(1 + (x/3)^2): about x near 0, and never beyond 3."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x / np.sqrt(1 + np.square(x / 3)))

    def onnx(self, x: Symbol) -> Symbol:
        third = x / 3
        return x / (third * third + 1).op("Sqrt")


@dataclass(frozen=True)
class Interpolate(Columnwise):
    """A piecewise-linear map for each column, flat past its ends. Both fields: [n, knots]."""

    knots: np.ndarray
    values: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if len(x) > _FEW_ROWS:
            columns = zip(x.T, self.knots, self.values, strict=True)
            return np.stack([np.interp(*column) for column in columns]).T
        ends, numbers, pieces = self._pieces
        x, keys = np.minimum(np.maximum(x, -_FAR), _FAR), np.empty(x.shape, complex)
        keys.real, keys.imag = numbers, x
        knots, values, slopes = pieces.take(ends.searchsorted(keys, "right"), axis=1, mode="clip")
        return np.asarray(slopes * (x - knots) + values)

    @cached_property
    def _pieces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each piece ends, the columns' numbers, and each piece's knot, value and slope.

        An end is column + 1j * knot, since NumPy orders complex numbers by their real parts first.
        A column's first and last pieces are flat. The arithmetic is that of `np.interp`.
        """
        knots, values = self.knots.astype(np.float64), self.values.astype(np.float64)
        ends, numbers = np.empty((len(knots), knots.shape[1] + 1), complex), np.arange(len(knots))
        ends.real, ends.imag[:, :-1], ends.imag[:, -1] = numbers[:, None], knots, np.inf
        with np.errstate(all="ignore"):
            slopes = np.nan_to_num(np.diff(values) / np.diff(knots))
        starts = (np.pad(table, ((0, 0), (1, 0)), "edge") for table in (knots, values))
        pieces = np.stack([*starts, np.pad(slopes, ((0, 0), (1, 1)))]).reshape(3, -1)
        return ends.ravel(), numbers.astype(np.float64), pieces

    def onnx(self, x: Symbol) -> Symbol:
        """A binary search for the last knot that is not above x, in all columns at once."""
        knots, values = self.knots.astype(np.float64), self.values.astype(np.float64)
        count = knots.shape[1]
        x = x.astype(np.float64).clip(knots[:, 0], knots[:, -1])
        table, first = x.graph.as_symbol(knots.ravel()), count * np.arange(len(knots))
        place = x.graph.as_symbol(first)
        for power in reversed(range((count - 1).bit_length())):
            further = (place + 2**power).op("Min", first + count - 1)
            place = x.below(table.op("Gather", further)).where(place, further)
        gaps, rises = (np.diff(a, append=a[:, -1:]).ravel() for a in (knots, values))
        share = (x - table.op("Gather", place)) / place.index(np.where(gaps > 0, gaps, 1))
        return share * place.index(rises) + place.index(values.ravel())
