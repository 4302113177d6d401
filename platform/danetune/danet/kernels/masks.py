"""Once a step: entmax for every group, the live weights packed, and the way back."""

from danetune.danet.kernels.jit import Kernel
from danetune.danet.kernels.language import Pointer, Value, Variable, at_least, loop, sqrt, when
from danetune.danet.kernels.plan import Group, Layer, Masks, Parameters
from danetune.danet.kernels.tables import Net, layer_at, members, terms, used_inputs

Tensors = Parameters[Pointer, Pointer, Value]

_MOST_NEWTON_STEPS = 20
_SETTLED = 1e-7


@Kernel
def pack(net: Net, parameters: Tensors, masks: Masks[Pointer, Pointer, Value]) -> None:
    """Fill in all of `net` that follows from the parameters."""
    _find_live(net, parameters, masks)
    for index in loop(net.depth + 1):
        layer = layer_at(net, index)
        for i in used_inputs(net, layer):
            for line, _ in terms(net, layer):
                masks.wanted[line + i] = 1
    for index in loop(net.depth):
        layer = layer_at(net, index)
        net.read[index] = _read_first(net.order + layer.line, masks.wanted + layer.line, layer)
        for member in members(net, index, layer):
            group = member.group
            for j in loop(group.inputs):
                i = net.live[group.live + j]
                mask_value = masks.values[member.mask + i]
                weight = parameters.weight + (member.weight + i * 2 * layer.outputs)
                packed = net.weight + (group.weight + j * group.pitch)
                for u in loop(layer.outputs):
                    unit = net.order[layer.line + u]
                    packed[2 * u] = mask_value * weight[unit]  # Eq. 4
                    packed[2 * u + 1] = mask_value * weight[layer.outputs + unit]


@Kernel
def unpack(
    net: Net, parameters: Tensors, masks: Masks[Pointer, Pointer, Value], gradients: Tensors
) -> None:
    """`net.weight` holds the packed weights' gradient. `gradients` starts as zeros."""
    for index in loop(net.depth):
        layer, read = layer_at(net, index), net.read[index]
        for member in members(net, index, layer):
            group, mask = member.group, masks.values + member.mask
            d_mask = gradients.logits + member.mask
            for j in loop(group.inputs):
                i = net.live[group.live + j]
                mask_value, row = mask[i], member.weight + i * 2 * layer.outputs
                packed = net.weight + (group.weight + j * group.pitch)
                sums = [Variable(0.0), Variable(0.0)]
                for u in loop(read):
                    for half, summed in enumerate(sums):
                        place = row + half * layer.outputs + net.order[layer.line + u]
                        gradient = packed[2 * u + half]
                        summed += gradient * parameters.weight[place]
                        gradients.weight[place] = gradient * mask_value
                d_mask[i] = sums[0] + sums[1]
            _entmax_backward(mask, d_mask, net.live + group.live, group.inputs)


def _find_live(net: Net, parameters: Tensors, masks: Masks[Pointer, Pointer, Value]) -> None:
    """Every group's mask, its live inputs, and the place for their packed weights."""
    end = Variable(0)
    for index in loop(net.depth):
        layer = layer_at(net, index)
        for member in members(net, index, layer):
            mask, count = masks.values + member.mask, Variable(0)
            _entmax(parameters.logits + member.mask, mask, layer.inputs)
            for i in loop(layer.inputs):
                with when(mask[i].differs(0.0)):
                    net.live[member.mask + count] = i
                    net.used[layer.first_input + i] = 1
                    count += 1
            # `correlate` writes four at a time, and so up to two past a row's end.
            pitch = 2 * layer.outputs + 2
            member.set(Group(member.mask, count, end, pitch))
            end += count * pitch


def _read_first(order: Pointer, wanted: Pointer, layer: Layer[Value]) -> Value:
    """Order the units with the wanted ones first, and give their number."""
    read = Variable(0)
    for unit in loop(layer.outputs):
        with when(wanted[unit] < 1):
            order[layer.outputs - 1 - (unit - read)] = unit
        with when(wanted[unit] > 0):
            order[read] = unit
            read += 1
    return read


def _entmax(logits: Pointer, mask: Pointer, count: Value) -> None:
    """1.5-entmax is max(logit / 2 - t, 0)^2, for the t at which that sums to 1.

    The square root of the sum is convex in t and nearly straight, so Newton's method reaches t
    from below in a few steps, with no sort. A logit that is not finite makes the whole mask NaN.
    """
    largest, fault = Variable(logits[0]), Variable(0.0)
    for i in loop(count):
        largest.set(at_least(largest, logits[i]))
        fault += logits[i] * 0.0
    threshold, step = Variable(fault - 1.0), Variable(1.0)

    def root(i: Value) -> Value:
        return at_least((logits[i] - largest) * 0.5 - threshold, 0.0)

    for _ in loop(_MOST_NEWTON_STEPS):
        with when(step > _SETTLED):
            roots, squares = Variable(0.0), Variable(0.0)
            for i in loop(count):
                roots += root(i)
                squares += root(i) * root(i)
            step.set((squares - sqrt(squares)) / roots)
            threshold += step
    for i in loop(count):
        mask[i] = root(i) * root(i)


def _entmax_backward(mask: Pointer, gradient: Pointer, live: Pointer, count: Value) -> None:
    """From the mask's gradient to the logits', in place. A dead input's stays 0."""
    roots, weighted = Variable(0.0), Variable(0.0)
    for j in loop(count):
        roots += sqrt(mask[live[j]])
        weighted += sqrt(mask[live[j]]) * gradient[live[j]]
    for j in loop(count):
        gradient[live[j]] = sqrt(mask[live[j]]) * (gradient[live[j]] - weighted / roots)
