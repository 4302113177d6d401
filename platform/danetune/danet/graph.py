"""The compressed DANet as part of an ONNX graph: one dense product for each layer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from danetune.danet.blocks import RAW, Sources, wiring
from danetune.danet.compressed import CompressedDANet, Indices, Layer
from danetune.features.graph import Symbol


@dataclass(frozen=True)
class _Computed:
    """A layer's outputs, of [rows, len(units)]."""

    units: Indices
    outputs: Symbol

    def take(self, units: Indices) -> Symbol:
        if len(units) == len(self.units):
            return self.outputs
        return self.outputs.take(self.units.searchsorted(units))


def network_graph(network: CompressedDANet, x: Symbol) -> Symbol:
    """x: [rows, len(network.reads)]. Returns logits or values of [rows, outputs]."""
    wires, layers = wiring(network.architecture), network.layers
    raw = [place for place, wire in enumerate(wires.layers) if RAW in wire.sources]
    everything = np.arange(len(network.reads), dtype=np.int32)
    products = _products(x, everything, [layers[place] for place in raw])
    computed = dict(zip(raw, products, strict=True))
    for place, (wire, layer) in enumerate(zip(wires.layers, layers, strict=True)):
        if place not in computed:
            read = np.unique(layer.live)
            (computed[place],) = _products(_summed(wire.sources, computed, read), read, [layer])
    x = _summed(wires.features, computed, np.arange(network.architecture.features, dtype=np.int32))
    for weight, bias in network.head[:-1]:
        x = x.op("Gemm", weight, bias, transB=1).op("Relu")
    return x.op("Gemm", *network.head[-1], transB=1)


def _summed(sources: Sources, computed: Mapping[int, _Computed], units: Indices) -> Symbol:
    parts = ((computed[place].take(units), share) for place, share in sources.items())
    return reduce(add, (part if share == 1 else part * share for part, share in parts))


def _products(x: Symbol, inputs: Indices, layers: list[Layer]) -> list[_Computed]:
    """Eq. 6 for layers that all read x, which holds `inputs`, in one product."""
    weight = np.concatenate([layer.dense(inputs) for layer in layers], axis=2)
    bias = np.concatenate([layer.bias for layer in layers], axis=1)
    width, units, _ = bias.shape
    # Every value, then every gate, each as [width, units].
    weight = weight.transpose(0, 3, 1, 2).reshape(len(inputs), -1)
    value, gate = x.op("Gemm", weight, bias.transpose(2, 0, 1).ravel()).split([width * units] * 2)
    gated = (value.op("Relu") * gate.op("Sigmoid")).op("Reshape", np.array([0, width, units]))
    summed = gated.op("ReduceSum", np.array([1]), keepdims=0)
    parts = summed.split([len(layer.units) for layer in layers]) if layers[1:] else [summed]
    return [_Computed(layer.units, part) for layer, part in zip(layers, parts, strict=True)]
