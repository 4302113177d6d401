"""One unit of one group: its two norms, its gate and its share of the sum (Eqs. 2 and 3)."""

import math
from typing import NamedTuple

from danetune.danet.kernels.language import (
    Pointer,
    Value,
    Variable,
    at_least,
    lanes,
    loop,
    splat,
    sqrt,
    where,
)
from danetune.danet.kernels.vectors import one_plus_exp2, total

TO_EXPONENT = -1 / math.log(2)


class Normed(NamedTuple):
    """A line of products, which the norm takes to z * scale + bias."""

    z: Pointer
    scale: Value
    bias: Value

    def at(self, row: Value, factor: float = 1.0) -> Value:
        return self.z.vector(row) * (self.scale * factor) + self.bias * factor


def mean_squares(lines: list[Pointer], span: Value, rows: Value) -> list[Value]:
    """The variances, since a centred input gives centred products, and padding gives zeros."""
    sums = [[Variable(splat(0.0)) for _ in range(2)] for _ in lines]
    for row in loop(span, 2 * lanes()):
        for line, pair in zip(lines, sums, strict=True):
            for register, summed in enumerate(pair):
                z = line.vector(row + register * lanes())
                summed += z * z
    return [total(first + second) / rows for first, second in sums]


def gate(value: Normed, opening: Normed, out: Pointer, span: Value) -> None:
    """ReLU(sigmoid(a) * b) is sigmoid(a) * ReLU(b)."""
    for row in loop(span, lanes()):
        denominator = one_plus_exp2(opening.at(row, TO_EXPONENT))
        out[row] = out.vector(row) + at_least(value.at(row), 0.0) / denominator


def gate_backward(
    value: Normed, opening: Normed, d_out: Pointer, spare: list[Pointer], span: Value
) -> list[tuple[Value, Value]]:
    """Leave in `spare` the gradients of both norms' outputs.

    Returns, for each, the sum of its gradient and of its gradient times z.
    """
    sums = [(Variable(splat(0.0)), Variable(splat(0.0))) for _ in spare]
    # In a loop of its own, since a CPU overlaps the turns of two short loops better.
    for row in loop(span, lanes()):
        spare[0][row] = one_plus_exp2(opening.at(row, TO_EXPONENT))
    for row in loop(span, lanes()):
        share, normed = 1.0 / spare[0].vector(row), value.at(row)
        d_value = where(normed > 0.0, d_out.vector(row), 0.0) * share
        gradients = d_value, d_value * (normed - normed * share)
        for half, (plain, by_z) in enumerate(sums):
            plain += gradients[half]
            by_z += gradients[half] * (value, opening)[half].z.vector(row)
            spare[half][row] = gradients[half]
    return [(total(plain), total(by_z)) for plain, by_z in sums]


def inverse_deviation(variance: Value, eps: float) -> Value:
    return 1.0 / sqrt(variance + eps)
