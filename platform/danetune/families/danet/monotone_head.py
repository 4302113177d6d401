"""The layers through which constrained columns reach a DANet's outputs, in NumPy and in ONNX.

The network reads only the free columns, and gives a base for each output, and a shift and a gate
for each of the head's units. With x the constrained inputs, and no weight below 0:

    h = clip(clip(x @ first + shifts) @ second + bias)
    outputs = base + x @ direct + (squareplus(gates) * h) @ last

Every step is non-decreasing in x, whatever the network gives. Units are clipped below, above or on
both sides, so the head can be convex, concave or neither (Runje and Shankaranarayana, 2023).
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from danetune.features.graph import Symbol

UNITS = 32
# The network's outputs beyond the bases.
EXTRA_OUTPUTS = 2 * UNITS
_PREFIX = "monotone."
# Finite, so that a GPU's step can be compared with the plain one by subtracting their tensors.
_FAR = 1e9


def unit_bounds(units: int) -> np.ndarray:
    """[2, units]: each unit's floor and ceiling."""
    kinds = np.array([(0, _FAR), (-_FAR, 0), (-1, 1)])
    return np.ascontiguousarray(kinds[np.arange(units) % len(kinds)].T)


@dataclass(frozen=True)
class MonotoneHead:
    """first: [inputs, units]. second: [units, units]. last: [units, outputs].

    direct: [inputs, outputs]. It computes in float64, so that rounding cannot undo a small rise.
    """

    first: np.ndarray
    second: np.ndarray
    bias: np.ndarray
    last: np.ndarray
    direct: np.ndarray

    @property
    def inputs(self) -> int:
        return len(self.first)

    @property
    def outputs(self) -> int:
        return int(self.last.shape[1])

    @property
    def operations(self) -> int:
        """For one row, as `danet.cost` counts them."""
        weights = self.first.size + self.second.size + self.last.size + self.direct.size
        return 2 * weights + 10 * len(self.bias)

    def __call__(self, x: np.ndarray, context: np.ndarray) -> np.ndarray:
        """x: [rows, inputs]. context: the network's outputs, [rows, outputs + 2 * units]."""
        x, units = x.astype(np.float64), len(self.bias)
        base, shifts, gates = np.split(context.astype(np.float64), [-2 * units, -units], axis=1)
        low, high = unit_bounds(units)
        h = ((x @ self.first + shifts).clip(low, high) @ self.second + self.bias).clip(low, high)
        gates = (gates + np.sqrt(gates * gates + 4)) / 2
        return np.asarray(base + x @ self.direct + (gates * h) @ self.last)

    def onnx(self, x: Symbol, context: Symbol) -> Symbol:
        x, units = x.astype(np.float64), len(self.bias)
        base, shifts, gates = context.astype(np.float64).split([self.outputs, units, units])
        low, high = unit_bounds(units)
        h = ((x @ self.first + shifts).clip(low, high) @ self.second + self.bias).clip(low, high)
        gates = (gates + (gates * gates + 4).op("Sqrt")) / 2
        return base + x @ self.direct + (gates * h) @ self.last

    def tensors(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: np.ascontiguousarray(array) for name, array in vars(self).items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self | None:
        """None for a network with no constraints."""
        names = [_PREFIX + field.name for field in fields(cls)]
        return cls(*(tensors[name] for name in names)) if names[0] in tensors else None
