"""Read and write the rows of a `Network`'s tables, inside a kernel."""

from collections.abc import Iterator
from typing import NamedTuple

from danetune.danet.kernels.language import Pointer, Value, loop, when
from danetune.danet.kernels.plan import Group, Layer, Network

Net = Network[Pointer, Pointer, Value]


class Member(NamedTuple):
    """One group of a layer, with its place in the flat tensors."""

    row: Pointer
    mask: Value
    weight: Value
    norm: Value

    @property
    def group(self) -> Group[Value]:
        return Group(*(self.row[field] for field in range(len(Group._fields))))

    def set(self, group: Group[Value]) -> None:
        for field, value in enumerate(group):
            self.row[field] = value


def layer_at(net: Net, index: Value) -> Layer[Value]:
    row = net.layers + index * len(Layer._fields)
    return Layer(*(row[field] for field in range(len(Layer._fields))))


def members(net: Net, index: Value, layer: Layer[Value]) -> Iterator[Member]:
    for k in loop(net.width):
        yield Member(
            net.groups + (index * net.width + k) * len(Group._fields),
            layer.mask + k * layer.inputs,
            layer.weight + k * layer.inputs * 2 * layer.outputs,
            layer.norm + k * 2 * layer.outputs,
        )


def used_inputs(net: Net, layer: Layer[Value]) -> Iterator[Value]:
    for i in loop(layer.inputs):
        with when(net.used[layer.first_input + i] > 0):
            yield i


def terms(net: Net, layer: Layer[Value], skipped: int = 0) -> Iterator[tuple[Value, Value]]:
    """The first line and the factor of each term of the layer's input."""
    for term in loop(layer.sources, start=skipped):
        yield net.sources[layer.first_source + term], net.shares[layer.first_source + term]
