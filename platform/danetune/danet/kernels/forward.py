"""The blocks, from a tile's raw features to the sum that the head takes."""

from collections.abc import Iterator

from danetune.danet.architecture import EPS
from danetune.danet.kernels.gates import Normed, gate, inverse_deviation, mean_squares
from danetune.danet.kernels.jit import Kernel
from danetune.danet.kernels.language import (
    Pointer,
    Value,
    Variable,
    at_most,
    lanes,
    loop,
    splat,
    when,
)
from danetune.danet.kernels.plan import Ghost, Group, Layer, Rows
from danetune.danet.kernels.products import multiply
from danetune.danet.kernels.tables import Net, layer_at, members, terms, used_inputs
from danetune.danet.kernels.vectors import total

Work = Rows[Pointer, Pointer, Value]
Batch = Ghost[Pointer, Pointer, Value]

# So many units are multiplied at a time, and gated while their products are in the nearest cache.
# Their lines must fill whole tiles of both products.
CHUNK_UNITS = 12
# The means of so many products are made at once, which may read that far past the last weight.
MEANS_AT_ONCE = 64


@Kernel
def evaluate(net: Net, work: Work) -> None:
    """`net.gain` and `net.bias` hold the trained norms, as in Eq. 5."""
    for index in loop(net.depth):
        layer, read = layer_at(net, index), net.read[index]
        for i in used_inputs(net, layer):
            _add_terms(net, work, layer, i, work.x + i * work.stride)
        _clear_outputs(net, work, layer, read)
        for member in members(net, index, layer):
            for first, count in chunks(net, work, member.group, read):
                for unit, places, lines in units(net, work, layer, member.norm, first, count):
                    value, opening = (
                        Normed(z, net.gain[place], net.bias[place])
                        for z, place in zip(lines, places, strict=True)
                    )
                    gate(value, opening, work.tile + (layer.line + unit) * work.stride, work.span)
    _finish(net, work)


@Kernel
def forward(net: Net, work: Work, ghost: Batch) -> None:
    """A unit that nothing reads is not gated, but its statistics are still due."""
    for index in loop(net.depth):
        layer, read = layer_at(net, index), net.read[index]
        centre_inputs(net, work, ghost, layer)
        _clear_outputs(net, work, layer, read)
        for member in members(net, index, layer):
            _record_means(net, work, ghost, layer, member.group, member.norm)
            done = Variable(0)
            for first, count in chunks(net, work, member.group, layer.outputs):
                for unit, places, lines in units(net, work, layer, member.norm, first, count):
                    halves = []
                    variances = mean_squares(lines, work.span, ghost.rows)
                    for z, place, variance in zip(lines, places, variances, strict=True):
                        ghost.variances[place] = variance
                        scale = net.gain[place] * inverse_deviation(variance, EPS)
                        halves.append(Normed(z, scale, net.bias[place]))
                    with when(done < read):
                        out = work.tile + (layer.line + unit) * work.stride
                        gate(halves[0], halves[1], out, work.span)
                    done += 1
    _finish(net, work)


def centre_inputs(net: Net, work: Work, ghost: Batch, layer: Layer[Value]) -> None:
    """Into `work.x`: the layer's inputs after dropout, less their means, and 0 for padding."""
    for i in used_inputs(net, layer):
        x, noise = work.x + i * work.stride, ghost.noise + ghost.starts[layer.first_input + i]
        _add_terms(net, work, layer, i, x)
        summed = Variable(splat(0.0))
        for row in loop(work.span, lanes()):
            x[row] = kept = x.vector(row) * noise.vector(row) * ghost.real.vector(row)
            summed += kept
        ghost.centres[i] = mean = total(summed) / ghost.rows
        for row in loop(work.span, lanes()):
            x[row] = x.vector(row) - mean * ghost.real.vector(row)


def chunks(
    net: Net, work: Work, group: Group[Value], count: Value
) -> Iterator[tuple[Value, Value]]:
    """Multiply a group's first units into `work.z`. Gives each chunk's first unit and size."""
    for j in loop(group.inputs):
        work.live[j] = net.live[group.live + j] * work.stride
    for first in loop(count, CHUNK_UNITS):
        taken = at_most(count - first, CHUNK_UNITS)
        _multiply_chunk(work, group, net.weight + (group.weight + 2 * first), taken)
        yield first, taken


def _multiply_chunk(work: Work, group: Group[Value], weight: Pointer, taken: Value) -> None:
    multiply(
        lambda line: work.z + line * work.stride,
        2 * taken,
        lambda line: weight + line,
        lambda j: j * group.pitch,
        lambda j: work.x + work.live[j],
        group.inputs,
        work.span,
        overruns=True,
    )


def units(
    net: Net, work: Work, layer: Layer[Value], norm: Value, first: Value, count: Value
) -> Iterator[tuple[Value, list[Value], list[Pointer]]]:
    """Each unit of a chunk, and for its value and its gate: the norm's place, and the products."""
    for u in loop(count):
        unit = net.order[layer.line + first + u]
        places = [norm + unit, norm + layer.outputs + unit]
        yield unit, places, [work.z + (2 * u + half) * work.stride for half in range(2)]


def clear(line: Pointer, span: Value) -> None:
    for row in loop(span, lanes()):
        line[row] = splat(0.0)


def _clear_outputs(net: Net, work: Work, layer: Layer[Value], read: Value) -> None:
    for u in loop(read):
        clear(work.tile + (layer.line + net.order[layer.line + u]) * work.stride, work.span)


def _add_terms(net: Net, work: Work, layer: Layer[Value], i: Value, out: Pointer) -> None:
    first = work.tile + (net.sources[layer.first_source] + i) * work.stride
    share = net.shares[layer.first_source]
    for row in loop(work.span, lanes()):
        out[row] = share * first.vector(row)
    for line, share in terms(net, layer, skipped=1):
        source = work.tile + (line + i) * work.stride
        for row in loop(work.span, lanes()):
            out[row] = out.vector(row) + share * source.vector(row)


def _finish(net: Net, work: Work) -> None:
    head = layer_at(net, net.depth)
    for i in loop(head.inputs):
        _add_terms(net, work, head, i, work.tile + (head.line + i) * work.stride)


def _record_means(
    net: Net, work: Work, ghost: Batch, layer: Layer[Value], group: Group[Value], norm: Value
) -> None:
    """The product of the inputs' means, which Eq. 5 needs although the norm itself does not."""
    columns = range(0, MEANS_AT_ONCE, lanes())
    for first in loop(2 * layer.outputs, MEANS_AT_ONCE):
        sums = [Variable(splat(0.0)) for _ in columns]
        for j in loop(group.inputs):
            weights = net.weight + (group.weight + j * group.pitch + first)
            centre = ghost.centres[net.live[group.live + j]]
            for column, summed in zip(columns, sums, strict=True):
                summed += weights.vector(column) * centre
        for column, summed in zip(columns, sums, strict=True):
            work.z[first + column] = summed
    for u in loop(layer.outputs):
        for half in range(2):
            place = norm + half * layer.outputs + net.order[layer.line + u]
            ghost.means[place] = work.z[2 * u + half]
