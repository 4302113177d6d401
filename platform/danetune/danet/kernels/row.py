"""A whole network for one row, where a tile would compute 16 or 32.

A register holds a layer's units here, not rows. Every sum has a tile's order, and so its bits.
"""

from collections.abc import Sequence

import numpy as np

from danetune.danet.compressed import CompressedDANet
from danetune.danet.kernels.gates import TO_EXPONENT
from danetune.danet.kernels.jit import Kernel
from danetune.danet.kernels.language import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    lanes,
    loop,
    splat,
    where,
)
from danetune.danet.kernels.plan import Head, Layer, Row
from danetune.danet.kernels.tables import Member, Net, layer_at, members, terms, used_inputs
from danetune.danet.kernels.tiles import Arrays, Tiling
from danetune.danet.kernels.vectors import exchanged, one_plus_exp2, shuffled

Work = Row[Pointer, Pointer, Value]
Panels = Head[Pointer, Pointer, Value]

# So many floats are read at once: two of the widest registers.
PANEL = 32


class RowRunner:
    """`net` is a tile's, whose weights are shared. They must have `PANEL` more at their end."""

    def __init__(self, network: CompressedDANet, tiling: Tiling, net: Arrays) -> None:
        bias = np.zeros(len(net.bias) + PANEL, np.float32)
        for layer, row in zip(network.layers, tiling.layers, strict=False):
            groups = bias[row.norm :][: net.width * 2 * row.outputs].reshape(net.width, -1, 2)
            groups[:, : len(layer.units)] = layer.bias * np.array([1, TO_EXPONENT], np.float32)
        self._net = net._replace(bias=bias)
        panels = [_panels(*layer) for layer in network.head]
        sizes = np.array([(each.shape[1] - 1, len(each) * PANEL) for each in panels], np.int32)
        self._head = Head(len(panels), sizes, np.concatenate([each.ravel() for each in panels]))
        self._raw, self._widest = tiling.raw, tiling.widest
        self._size = tiling.features.stop + int(sizes[:, 1].sum())
        first = self._size - int(sizes[-1, 1])
        self._outputs = slice(first, first + network.architecture.outputs)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[1, inputs] to [1, outputs]."""
        values = np.empty(self._size, np.float32)
        values[: self._raw] = x
        evaluate_row(self._net, self._head, Row(values, np.empty(self._widest + PANEL, np.float32)))
        return values[None, self._outputs]


def _panels(weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """[panels, inputs + 1, PANEL], with the biases last."""
    both = np.pad(np.column_stack([weight, bias]), ((0, -len(bias) % PANEL), (0, 0)))
    return both.reshape(-1, PANEL, both.shape[1]).swapaxes(1, 2)


@Kernel
def evaluate_row(net: Net, head: Panels, work: Work) -> None:
    """`net.bias` is laid out as a row of weights, and each gate's is times `TO_EXPONENT`."""
    for index in loop(net.depth):
        layer, read = layer_at(net, index), net.read[index]
        for i in used_inputs(net, layer):
            work.x[i] = _input(net, work, layer, i)
        for first in loop(read, lanes()):
            fused, spare = Variable(splat(0.0)), work.x + layer.inputs
            for member in members(net, index, layer):
                fused += _gated(net, work, member, first)
            spare[0] = shuffled(fused, [*range(0, lanes(), 2), *range(1, lanes(), 2)])
            for u in loop(at_most(read - first, lanes())):
                work.values[layer.line + net.order[layer.line + first + u]] = spare[u]
    last = layer_at(net, net.depth)
    for i in loop(last.inputs):
        work.values[last.line + i] = _input(net, work, last, i)
    _run_head(head, work.values, last)


def _input(net: Net, work: Work, layer: Layer[Value], i: Value) -> Value:
    first = work.values[net.sources[layer.first_source] + i]
    summed = Variable(net.shares[layer.first_source] * first)
    for line, share in terms(net, layer, skipped=1):
        summed += share * work.values[line + i]
    return summed


def _gated(net: Net, work: Work, member: Member, first: Value) -> Value:
    """One group's share of a register of units. The first half of them are in the even lanes."""
    group, sums = member.group, [Variable(splat(0.0)) for _ in range(2)]
    for j in loop(group.inputs):
        weights = net.weight + (group.weight + j * group.pitch + 2 * first)
        _add_products(sums, weights, work.x[net.live[group.live + j]])
    bias = net.bias + (member.norm + 2 * first)
    value, opening = exchanged(sums[0], sums[1], 1)
    value_bias, opening_bias = exchanged(bias.vector(0), bias.vector(lanes()), 1)
    return at_least(value + value_bias, 0.0) / one_plus_exp2(opening * TO_EXPONENT + opening_bias)


def _run_head(head: Panels, values: Pointer, features: Layer[Value]) -> None:
    start, stop, place = (
        Variable(features.line),
        Variable(features.line + features.inputs),
        Variable(0),
    )
    for index in loop(head.depth):
        inputs, outputs = head.sizes[2 * index], head.sizes[2 * index + 1]
        floor = where(index + 1 < head.depth, 0.0, float("-inf"))
        for first in loop(outputs, PANEL):
            panel, sums = (
                head.weight + place,
                [Variable(splat(0.0)) for _ in range(PANEL // lanes())],
            )
            for j in loop(inputs):
                _add_products(sums, panel + j * PANEL, values[start + j])
            for register, summed in enumerate(sums):
                bias = panel.vector(inputs * PANEL + register * lanes())
                values[stop + first + register * lanes()] = at_least(summed + bias, floor)
            place += (inputs + 1) * PANEL
        start.set(stop)
        stop += outputs


def _add_products(sums: Sequence[Variable], weights: Pointer, x: Value) -> None:
    for register, summed in enumerate(sums):
        summed += weights.vector(register * lanes()) * x
