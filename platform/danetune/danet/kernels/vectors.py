"""What kernels need of a vector beyond arithmetic: a sigmoid, and moves and sums across lanes."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from danetune.danet.kernels.language import (
    STORED_INT,
    Value,
    at_least,
    at_most,
    builder,
    held,
    lanes,
)

# 2^f on [-1/2, 1/2] is 1 + f * (these, by rising power), to a relative error of 1e-7.
_POWER = (0.69314700, 0.24022242, 0.05550734, 0.00967151, 0.00132647)
# Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
_ROUNDER = 1.5 * 2**23 + 127
_MANTISSA_BITS = 23
_WIDEST_EXPONENT = 60.0


def one_plus_exp2(exponent: Value) -> Value:
    """1 + 2^exponent, so the sigmoid of x is 1 / one_plus_exp2(-x / ln 2)."""
    write, integers = builder(), ir.VectorType(STORED_INT, lanes())
    exponent = at_least(at_most(exponent, held(_WIDEST_EXPONENT)), held(-_WIDEST_EXPONENT))
    rounder, one = held(_ROUNDER), held(1.0)
    rounded = exponent + rounder
    bits = write.shl(write.bitcast(rounded.code, integers), integers([_MANTISSA_BITS] * lanes()))
    whole, f = Value(write.bitcast(bits, rounded.code.type)), exponent - (rounded - rounder)
    # In pairs, because the chain of dependent operations is what limits a gate's speed.
    (c1, c2, c3, c4, c5), square = map(held, _POWER), f * f
    power = square * (square * (f * c5 + c4) + (f * c3 + c2)) + (f * c1 + one)
    return power * whole + one


def totals(four: Sequence[Value]) -> Value:
    """The sum of each of four registers, as a vector of four. They share their shuffles."""
    a, b, c, d = (register.code for register in four)
    # Lanes move only within runs of four, which every CPU shuffles cheaply.
    runs, other = range(0, lanes(), 4), lanes()
    zipped = [run + lane for run in runs for lane in (0, other, 1, other + 1)]
    paired = [run + lane for run in runs for lane in (0, 1, other, other + 1)]
    sums = _add_pairs(_add_pairs(a, b, zipped, 2), _add_pairs(c, d, zipped, 2), paired, 2)
    return Value(_fold(sums, 4))


def total(register: Value) -> Value:
    return Value(builder().extract_element(_fold(register.code, 1), STORED_INT(0)))


def shuffled(vector: Value, picks: Sequence[int]) -> Value:
    mask = ir.VectorType(STORED_INT, len(picks))(list(picks))
    return Value(builder().shuffle_vector(vector.code, vector.code, mask))


def exchanged(upper: Value, lower: Value, bit: int) -> tuple[Value, Value]:
    """Swap `upper`'s lanes whose number has `bit` with `lower`'s lanes whose number has not."""
    kind = ir.VectorType(STORED_INT, lanes())
    picks = [lanes() + lane - bit if lane & bit else lane for lane in range(lanes())]
    first, second = (
        Value(builder().shuffle_vector(upper.code, lower.code, kind([p + shift for p in picks])))
        for shift in (0, bit)
    )
    return first, second


def transposed(square: Sequence[Value]) -> list[Value]:
    """The columns of `lanes` registers."""
    rows = list(square)
    for bit in (1 << power for power in range(lanes().bit_length() - 1)):
        for row in (row for row in range(lanes()) if not row & bit):
            rows[row], rows[row + bit] = exchanged(rows[row], rows[row + bit], bit)
    return rows


def _fold(vector: Any, count: int) -> Any:
    while (half := vector.type.count // 2) >= count:
        vector = _add_pairs(vector, vector, list(range(half)), half)
    return vector


def _add_pairs(left: Any, right: Any, picks: list[int], gap: int) -> Any:
    kind = ir.VectorType(STORED_INT, len(picks))
    masks = kind(picks), kind([pick + gap for pick in picks])
    return builder().fadd(*(builder().shuffle_vector(left, right, mask) for mask in masks))
