"""A layer of the head in prediction, so that a row's result does not depend on its batch."""

from danetune.danet.kernels.jit import Kernel
from danetune.danet.kernels.language import Pointer, Value, at_least, lanes, loop, where
from danetune.danet.kernels.plan import Linear, Lines
from danetune.danet.kernels.products import multiply


@Kernel
def linear(layer: Linear[Pointer, Pointer, Value], lines: Lines[Pointer, Pointer, Value]) -> None:
    multiply(
        lambda i: lines.out + i * lines.stride,
        layer.outputs,
        lambda i, j: layer.weight[i * layer.inputs + j],
        lambda j: lines.x + j * lines.stride,
        layer.inputs,
        lines.span,
    )
    floor = where(layer.relu > 0, 0.0, float("-inf"))
    for i in loop(layer.outputs):
        out, bias = lines.out + i * lines.stride, layer.bias[i]
        for row in loop(lines.span, lanes()):
            out[row] = at_least(out.vector(row) + bias, floor)
