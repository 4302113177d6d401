"""The compressed DANet (Eq. 6), in NumPy alone."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from danetune.danet.architecture import Architecture
from danetune.danet.blocks import run_blocks

Floats = NDArray[np.float32]

TILE_ROWS = 512


class CompressedDANet:
    """A trained DANet whose masks and norms are merged into its weights.

    `tensors` holds `ROLE.INDEX.weight` of [2, width, outputs, inputs], the value's before the
    gate's, and `head.INDEX.weight` of [outputs, inputs]. Each has a `bias` without the last axis.
    """

    def __init__(self, architecture: Architecture, tensors: Mapping[str, Floats]) -> None:
        _check_shapes(architecture, tensors)
        self.architecture = architecture
        self.tensors = {
            name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()
        }
        self._layers = {
            role: [partial(_abstract, *self._pair(role, index)) for index in range(shape.layers)]
            for role, shape in architecture.banks.items()
        }
        self._head = [self._pair("head", index) for index in range(len(architecture.head))]

    def __call__(self, x: Floats) -> Floats:
        """x: [rows, inputs]. Returns logits or values of [rows, outputs]."""
        if x.shape[1:] != (self.architecture.inputs,):
            raise ValueError(f"Expected [rows, {self.architecture.inputs}], not {list(x.shape)}.")
        outputs = np.empty((len(x), self.architecture.outputs), np.float32)
        # A shut gate overflows exp to infinity, and dividing by that gives the right answer, 0.
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for start in range(0, len(x), TILE_ROWS):
                tile = slice(start, start + TILE_ROWS)
                outputs[tile] = self._tile(np.ascontiguousarray(x[tile].T, np.float32)).T
        return outputs

    def _tile(self, x: Floats) -> Floats:
        """[inputs, rows] to [outputs, rows]. Rows go last, so gates and groups are contiguous."""
        x = run_blocks(self.architecture, self._layers, x)
        for weight, bias in self._head[:-1]:
            x = np.maximum(_affine(weight, bias, x), 0)
        return _affine(*self._head[-1], x)

    def _pair(self, part: str, index: int) -> tuple[Floats, Floats]:
        return self.tensors[f"{part}.{index}.weight"], self.tensors[f"{part}.{index}.bias"]


def _affine(weight: Floats, bias: Floats, x: Floats) -> Floats:
    """weight: [..., inputs]; bias: [...]; x: [inputs, rows]. Returns [..., rows]."""
    products = (weight.reshape(-1, len(x)) @ x).reshape(*bias.shape, -1)
    products += bias[..., None]
    return products


def _abstract(weight: Floats, bias: Floats, x: Floats) -> Floats:
    """Eq. 6, in place, as ReLU(value) / (1 + exp(-gate)): [inputs, rows] to [outputs, rows]."""
    value, gate = _affine(weight, bias, x)
    np.exp(np.negative(gate, out=gate), out=gate)
    gate += 1
    np.maximum(value, 0, out=value)
    value /= gate
    summed: Floats = value.sum(axis=0)
    return summed


def _check_shapes(architecture: Architecture, tensors: Mapping[str, Floats]) -> None:
    weights: dict[str, tuple[int, ...]] = {
        f"{role}.{index}": (2, architecture.width, shape.outputs, shape.inputs)
        for role, shape in architecture.banks.items()
        for index in range(shape.layers)
    }
    weights |= {f"head.{index}": sizes[::-1] for index, sizes in enumerate(architecture.head)}
    wanted = {f"{layer}.weight": shape for layer, shape in weights.items()}
    wanted |= {f"{layer}.bias": shape[:-1] for layer, shape in weights.items()}
    found = {name: tensor.shape for name, tensor in tensors.items()}
    for name in wanted | found:
        if found.get(name) != wanted.get(name):
            raise ValueError(
                f"The tensor {name!r} is {found.get(name, 'absent')}, but in this architecture "
                f"it is {wanted.get(name, 'absent')}."
            )
