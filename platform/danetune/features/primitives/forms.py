"""The forms of a primitive.

A primitive is a frozen dataclass of arrays, so that an encoder is saved as plain tensors. Called,
it maps [rows, n] to [rows, m] in NumPy. It may also be `Expressible` and `Prunable`.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from danetune.features.graph import Symbol

# For up to so many rows, the time goes by the number of NumPy's calls, not by the arithmetic.
FEW_ROWS = 16


class Pruned(NamedTuple):
    """Given these `inputs` of a primitive, which may repeat, `steps` give the outputs asked for."""

    inputs: np.ndarray
    steps: tuple[Any, ...]


@runtime_checkable
class Expressible(Protocol):
    """A primitive with an ONNX form. An encoder with any other cannot be exported to ONNX."""

    def onnx(self, x: Symbol, /) -> Symbol: ...


@runtime_checkable
class Prunable(Protocol):
    """A primitive that can drop outputs. Any other is kept whole, with all steps before it."""

    def pruned(self, outputs: np.ndarray) -> Pruned:
        """`outputs` is ascending, and not empty."""


@dataclass(frozen=True)
class Columnwise:
    """A primitive whose output i depends only on input i and on row i of each field."""

    def pruned(self, outputs: np.ndarray) -> Pruned:
        rows = {field.name: getattr(self, field.name)[outputs] for field in fields(self)}
        return Pruned(outputs, (replace(self, **rows),))


@dataclass(frozen=True)
class Pick:
    """Select the columns at the indices `places`."""

    places: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x.take(self.places, axis=1) if len(x) == 1 else np.asarray(x[:, self.places])

    def onnx(self, x: Symbol) -> Symbol:
        return x.take(self.places)

    def pruned(self, outputs: np.ndarray) -> Pruned:
        return Pruned(self.places[outputs], ())


def picking(places: np.ndarray, width: int) -> tuple[Pick, ...]:
    """The steps that take these places from `width` columns: none, if that is all of them."""
    return () if np.array_equal(places, np.arange(width)) else (Pick(places),)


def flat(x: np.ndarray) -> np.ndarray:
    """[rows, n, k] to [rows, n * k], even with no rows."""
    return x.reshape(len(x), x.shape[1] * x.shape[2])
