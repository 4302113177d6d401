"""The gradients of one ghost batch. Products are made again, so that they stay in cache."""

from collections.abc import Iterator

from danetune.danet.architecture import EPS
from danetune.danet.kernels.forward import (
    CHUNK_UNITS,
    Batch,
    Work,
    centre_inputs,
    chunks,
    clear,
    units,
)
from danetune.danet.kernels.gates import Normed, gate_backward, inverse_deviation
from danetune.danet.kernels.jit import Kernel
from danetune.danet.kernels.language import Pointer, Value, Variable, lanes, loop, splat, when
from danetune.danet.kernels.plan import Gradients, Group, Layer
from danetune.danet.kernels.products import correlate, multiply
from danetune.danet.kernels.tables import Net, layer_at, members, terms, used_inputs
from danetune.danet.kernels.vectors import total

Sums = Gradients[Pointer, Pointer, Value]


@Kernel
def backward(net: Net, work: Work, ghost: Batch, d: Sums) -> None:
    """`d.tile` starts with the gradient of the head's input, and zeros on every other line."""
    head = layer_at(net, net.depth)
    for i in loop(head.inputs):
        _pass_back(net, work, d, head, i, d.tile + (head.line + i) * work.stride)
    for step in loop(net.depth):
        index = net.depth - 1 - step
        layer = layer_at(net, index)
        centre_inputs(net, work, ghost, layer)
        for i in _wanted_inputs(net, d, layer):
            clear(d.x + i * work.stride, work.span)
        for member in members(net, index, layer):
            group, wanted = member.group, Variable(0)
            for j in loop(group.inputs):
                d.wanted[wanted] = j
                wanted += _is_wanted(net, d, layer, net.live[group.live + j])
            for first, count in chunks(net, work, group, net.read[index]):
                for unit, places, lines in units(net, work, layer, member.norm, first, count):
                    d_out = d.tile + (layer.line + unit) * work.stride
                    _unit(net, work, ghost, d, d_out, places, lines)
                _products(net, work, d, group, first, count, wanted)
        _uncentre(net, work, ghost, d, layer)


def _is_wanted(net: Net, d: Sums, layer: Layer[Value], i: Value) -> Value:
    """1 if the layer's input needs its gradient, else 0. Only the raw features start at line 0."""
    wanted = Variable(1)
    with when(net.sources[layer.first_source] < 1):
        wanted.set(d.to_raw[i])
    return wanted


def _wanted_inputs(net: Net, d: Sums, layer: Layer[Value]) -> Iterator[Value]:
    for i in used_inputs(net, layer):
        with when(_is_wanted(net, d, layer, i) > 0):
            yield i


def _unit(
    net: Net,
    work: Work,
    ghost: Batch,
    d: Sums,
    d_out: Pointer,
    places: list[Value],
    lines: list[Pointer],
) -> None:
    """Replace a unit's two lines of products by their gradients.

    The term for the norm's mean is left out. It is the same in every row, so it does nothing to
    the weights of a centred input, and `_uncentre` would take it out of the input's gradient.
    """
    inverses = [inverse_deviation(ghost.variances[place], EPS) for place in places]
    halves = [
        Normed(z, net.gain[place] * inverse, net.bias[place])
        for z, place, inverse in zip(lines, places, inverses, strict=True)
    ]
    spare = [work.z + (2 * CHUNK_UNITS + half) * work.stride for half in range(2)]
    sums = gate_backward(halves[0], halves[1], d_out, spare, work.span)
    for half, (plain, by_z) in enumerate(sums):
        place, inverse, (z, scale, _) = places[half], inverses[half], halves[half]
        d.bias[place] = d.bias[place] + plain
        d.gain[place] = d.gain[place] + by_z * inverse
        slope = by_z * inverse * inverse * scale / ghost.rows
        for row in loop(work.span, lanes()):
            z[row] = spare[half].vector(row) * scale - z.vector(row) * slope


def _products(
    net: Net, work: Work, d: Sums, group: Group[Value], first: Value, count: Value, wanted: Value
) -> None:
    """From a chunk's gradients to those of its weights and of its wanted inputs."""

    def line(index: Value) -> Pointer:
        return work.z + index * work.stride

    def weights(j: Value) -> Value:
        return group.weight + j * group.pitch + 2 * first

    lines, inputs, span = 2 * count, group.inputs, work.span
    correlate(
        lambda j: d.weight + weights(j), line, lines, lambda j: work.x + work.live[j], inputs, span
    )
    multiply(
        lambda k: d.x + work.live[d.wanted[k]],
        wanted,
        lambda k: net.weight + weights(d.wanted[k]),
        lambda index: index,
        line,
        lines,
        span,
        adds=True,
    )


def _uncentre(net: Net, work: Work, ghost: Batch, d: Sums, layer: Layer[Value]) -> None:
    """Back through `centre_inputs`."""
    for i in _wanted_inputs(net, d, layer):
        d_x, noise = d.x + i * work.stride, ghost.noise + ghost.starts[layer.first_input + i]
        summed = Variable(splat(0.0))
        for row in loop(work.span, lanes()):
            summed += d_x.vector(row)
        mean = total(summed) / ghost.rows
        for row in loop(work.span, lanes()):
            d_x[row] = (d_x.vector(row) - mean) * noise.vector(row) * ghost.real.vector(row)
        _pass_back(net, work, d, layer, i, d_x)


def _pass_back(net: Net, work: Work, d: Sums, layer: Layer[Value], i: Value, d_x: Pointer) -> None:
    for line, share in terms(net, layer):
        source = d.tile + (line + i) * work.stride
        for row in loop(work.span, lanes()):
            source[row] = source.vector(row) + share * d_x.vector(row)
