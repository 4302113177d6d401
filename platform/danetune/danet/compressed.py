"""The compressed DANet as plain arrays: Eq. 6, with only what its outputs depend on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from danetune.danet.architecture import Architecture
from danetune.danet.blocks import RAW, Wire, wiring

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]


@dataclass(frozen=True)
class Layer:
    """An abstract layer whose masks and norms are merged into its weights.

    units: [u], the outputs that something reads, ascending. The others are never computed.
    counts: [width], how many inputs each group reads. live: those inputs, group after group.
    weight: [len(live), u, 2], and bias: [width, u, 2], each with the value's before the gate's.
    """

    units: Indices
    counts: Indices
    live: Indices
    weight: Floats
    bias: Floats

    def groups(self) -> Iterator[tuple[Indices, Floats, Floats]]:
        """Each group's inputs, weight and bias."""
        spans = pairwise(accumulate(self.counts.tolist(), initial=0))
        for (start, stop), bias in zip(spans, self.bias, strict=True):
            yield self.live[start:stop], self.weight[start:stop], bias

    def dense(self, inputs: Indices) -> Floats:
        """[len(inputs), width, u, 2], with zeros where a group does not read an input."""
        dense = np.zeros((len(inputs), *self.bias.shape), np.float32)
        for group, (live, weight, _) in enumerate(self.groups()):
            dense[inputs.searchsorted(live), group] = weight
        return dense


@dataclass(frozen=True)
class CompressedDANet:
    """`layers` follows `wiring(architecture)`, and `head` has each weight and bias.

    `reads` lists the trained network's inputs that some mask uses, ascending. This network takes
    those alone, and a layer of the raw features counts its `live` among them.
    A head's weight is [outputs, inputs].
    """

    architecture: Architecture
    reads: Indices
    layers: tuple[Layer, ...]
    head: tuple[tuple[Floats, Floats], ...]

    def tensors(self) -> dict[str, np.ndarray]:
        tensors: dict[str, np.ndarray] = {"reads": self.reads}
        for wire, layer in zip(wiring(self.architecture).layers, self.layers, strict=True):
            tensors |= {f"{wire.name}.{name}": array for name, array in vars(layer).items()}
        for index, (weight, bias) in enumerate(self.head):
            tensors |= {f"head.{index}.weight": weight, f"head.{index}.bias": bias}
        return tensors

    @classmethod
    def from_tensors(cls, architecture: Architecture, tensors: Mapping[str, np.ndarray]) -> Self:
        """Every shape and index is checked, because the kernels check none."""
        read = _Reader(tensors)
        reads = read.indices("reads", architecture.inputs)
        layers = tuple(
            read.layer(wire, architecture.width, len(reads)) for wire in wiring(architecture).layers
        )
        _require_computed(architecture, layers)
        head = tuple(
            (read.floats(f"head.{index}.weight", out, into), read.floats(f"head.{index}.bias", out))
            for index, (into, out) in enumerate(architecture.head)
        )
        return cls(architecture, reads, layers, head)


def _require_computed(architecture: Architecture, layers: tuple[Layer, ...]) -> None:
    """A unit that is read but not computed would be whatever the memory held."""
    wires = wiring(architecture).layers
    readers = [(wire.sources, layer.live) for wire, layer in zip(wires, layers, strict=True)]
    readers.append(
        (wiring(architecture).features, np.arange(architecture.features, dtype=np.int32))
    )
    for sources, read in readers:
        for source in sources.keys() - {RAW}:
            units = layers[source].units
            if (np.diff(units) <= 0).any() or not np.isin(read, units).all():
                name = f"{wires[source].name}.units"
                raise ValueError(f"The tensor {name!r} should list, in order, all that is read.")


@dataclass(frozen=True)
class _Reader:
    tensors: Mapping[str, np.ndarray]

    def layer(self, wire: Wire, width: int, raw: int) -> Layer:
        inputs = raw if RAW in wire.sources else wire.inputs
        units = self.indices(f"{wire.name}.units", wire.outputs)
        counts = self.indices(f"{wire.name}.counts", inputs + 1, width)
        live = self.indices(f"{wire.name}.live", inputs, int(counts.sum()))
        weight = self.floats(f"{wire.name}.weight", len(live), len(units), 2)
        bias = self.floats(f"{wire.name}.bias", width, len(units), 2)
        return Layer(units, counts, live, weight, bias)

    def floats(self, name: str, *shape: int) -> Floats:
        return self._take(name, np.float32, shape)

    def indices(self, name: str, bound: int, count: int | None = None) -> Indices:
        count = min(np.size(self.tensors.get(name, ())), bound) if count is None else count
        indices = self._take(name, np.int32, (count,))
        if not count or indices.min() < 0 or indices.max() >= bound:
            raise ValueError(f"The tensor {name!r} should hold numbers from 0 to {bound - 1}.")
        return indices

    def _take(self, name: str, kind: type, shape: tuple[int, ...]) -> np.ndarray:
        if name not in self.tensors:
            raise ValueError(f"The tensor {name!r} is absent.")
        if (tensor := self.tensors[name]).shape != shape or tensor.dtype != kind:
            raise ValueError(
                f"The tensor {name!r} is {tensor.dtype} of {list(tensor.shape)}, but in this "
                f"architecture it is {np.dtype(kind)} of {list(shape)}."
            )
        return np.ascontiguousarray(tensor)
