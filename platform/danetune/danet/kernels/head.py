"""The head, on a tile's lines. A row's result does not depend on its batch.

A third of the hidden units are typically 0 in every row of a tile, and the products skip them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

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
    when,
    where,
)
from danetune.danet.kernels.plan import Active, Linear, LinearGradients, Lines
from danetune.danet.kernels.products import correlate, multiply
from danetune.danet.kernels.tiles import RowArrays, floats
from danetune.danet.kernels.vectors import total

Arrays = Lines[np.ndarray, np.ndarray, int]
Layer = Linear[Pointer, Pointer, Value]
Side = Lines[Pointer, Pointer, Value]
Sums = LinearGradients[Pointer, Pointer, Value]

# So many inputs stay in the nearest cache while their weights' gradients are made.
_CHUNK_INPUTS = 24


def run_head(layers: Sequence[Linear[Any, Any, int]], work: RowArrays, first: int) -> list[Arrays]:
    """The tile's lines from `first` on, which are the head's inputs, and each layer's outputs."""
    features, steps = work.tile[first:], np.array(Active(1, work.stride, 0), np.int32)
    every = np.arange(len(features), dtype=np.int32)[:, None] * steps
    sides = [Lines(work.span, work.stride, features, np.full(1, len(every), np.int32), every)]
    for layer in layers:
        active = np.empty(1, np.int32), np.empty((layer.outputs, len(Active._fields)), np.int32)
        sides.append(Lines(work.span, work.stride, floats(layer.outputs, work.stride), *active))
        linear(layer, *sides[-2:])
    return sides


def _active(side: Side, k: Value) -> Active[Value]:
    row = side.active + k * len(Active._fields)
    return Active(*(row[field] for field in range(len(Active._fields))))


@Kernel
def linear(layer: Layer, x: Side, out: Side) -> None:
    multiply(
        lambda i: out.values + i * out.stride,
        layer.outputs,
        lambda i: layer.weight + i * layer.inputs,
        lambda k: _active(x, k).line,
        lambda k: x.values + _active(x, k).start,
        x.active_count[0],
        x.span,
    )
    floor, count = where(layer.relu > 0, 0.0, float("-inf")), Variable(0)
    for i in loop(layer.outputs):
        line, bias, summed = out.values + i * out.stride, layer.bias[i], Variable(splat(0.0))
        for row in loop(out.span, lanes()):
            line[row] = value = at_least(line.vector(row) + bias, floor)
            summed += value
        for field, number in enumerate(Active(i, i * out.stride, i * layer.inputs)):
            out.active[count * len(Active._fields) + field] = number
        count += where(total(summed).differs(0.0), 1, 1 - layer.relu)
    out.active_count[0] = count


@Kernel
def linear_backward(layer: Layer, x: Side, out: Side, d: Sums) -> None:
    for k in loop(out.active_count[0]):
        (i, start, _), summed = _active(out, k), Variable(splat(0.0))
        line, d_line = out.values + start, d.out + start
        with when(layer.relu > 0):
            for row in loop(out.span, lanes()):
                d_line[row] = where(line.vector(row) > 0.0, d_line.vector(row), 0.0)
        for row in loop(out.span, lanes()):
            summed += d_line.vector(row)
        d.bias[i] = d.bias[i] + total(summed)
    for first in loop(layer.inputs, _CHUNK_INPUTS):
        _weights_backward(layer, x, out, d, first)
    multiply(
        lambda k: d.x + _active(x, k).start,
        x.active_count[0],
        lambda k: layer.weight + _active(x, k).line,
        lambda k: _active(out, k).weight,
        lambda k: d.out + _active(out, k).start,
        out.active_count[0],
        x.span,
    )


def _weights_backward(layer: Layer, x: Side, out: Side, d: Sums, first: Value) -> None:
    correlate(
        lambda k: d.weight + (_active(out, k).line * d.pitch + first),
        lambda j: x.values + at_most(first + j, layer.inputs - 1) * x.stride,
        at_most(layer.inputs - first, _CHUNK_INPUTS),
        lambda k: d.out + _active(out, k).start,
        out.active_count[0],
        x.span,
    )
