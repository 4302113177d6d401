"""The compressed DANet in NumPy: one dense product for each layer."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from danetune.danet.blocks import RAW, Sources, wiring
from danetune.danet.compressed import CompressedDANet, Floats, Indices, Layer


@dataclass(frozen=True)
class _Sum:
    """Some units of a weighted sum of layers. A part is a source, its columns and its share."""

    parts: tuple[tuple[int, np.ndarray, float], ...]

    @classmethod
    def of(cls, network: CompressedDANet, sources: Sources, units: Indices) -> Self:
        def columns(source: int) -> np.ndarray:
            found = units if source == RAW else network.layers[source].units.searchsorted(units)
            return found.astype(np.intp)

        return cls(tuple((source, columns(source), share) for source, share in sources.items()))

    def __call__(self, outputs: dict[int, Floats]) -> Floats:
        total = None
        for source, columns, share in self.parts:
            part = outputs[source].take(columns, axis=2)
            if share != 1:
                part *= share
            total = part if total is None else total + part
        return np.asarray(total)


class _DenseLayer:
    def __init__(self, network: CompressedDANet, sources: Sources, layer: Layer) -> None:
        read = np.unique(layer.live)
        self._inputs, self._shape = _Sum.of(network, sources, read), layer.bias.shape[:2]
        # Every value, then every gate negated, each as [width, units].
        signs = np.array([1, -1], np.float32)
        self._bias = (layer.bias * signs).transpose(2, 0, 1).ravel()
        weight = (layer.dense(read) * signs).transpose(0, 3, 1, 2)
        self._weight = np.ascontiguousarray(weight.reshape(len(read), len(self._bias)))

    def __call__(self, outputs: dict[int, Floats]) -> Floats:
        """Eq. 6, as ReLU(value) / (1 + exp(-gate)). Returns [rows, 1, units]."""
        both = self._inputs(outputs) @ self._weight
        both += self._bias
        both = both.reshape(len(both), 2, *self._shape)
        gated, divisor = np.maximum(both[:, 0], 0), np.exp(both[:, 1])
        divisor += 1
        gated /= divisor
        return np.asarray(np.add.reduce(gated, axis=1, keepdims=True))


class DenseNetwork:
    """Each row is a matrix of its own, [1, inputs].

    BLAS rounds a product of many rows in a way that depends on their number, and a row's output
    must not depend on its batch.
    """

    def __init__(self, network: CompressedDANet) -> None:
        wires = wiring(network.architecture)
        pairs = zip(wires.layers, network.layers, strict=True)
        self._layers = [_DenseLayer(network, wire.sources, layer) for wire, layer in pairs]
        features = np.arange(network.architecture.features, dtype=np.int32)
        self._features = _Sum.of(network, wires.features, features)
        self._head = [(np.ascontiguousarray(weight.T), bias) for weight, bias in network.head]

    def __call__(self, x: Floats) -> Floats:
        """x: [rows, len(network.reads)]. Returns logits or values of [rows, outputs]."""
        outputs = {RAW: x.astype(np.float32, copy=False)[:, None]}
        # A shut gate overflows exp to infinity, and dividing by that gives the right answer, 0.
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for place, layer in enumerate(self._layers):
                outputs[place] = layer(outputs)
            x = self._features(outputs)
            for weight, bias in self._head[:-1]:
                x = np.maximum(x @ weight + bias, 0)
            weight, bias = self._head[-1]
            return (x @ weight + bias)[:, 0]
