"""The two matrix products, over tiles in which a line holds one feature of every row."""

from collections.abc import Callable, Iterator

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
from danetune.danet.kernels.vectors import totals

Lines = Callable[[Value], Pointer]

# With their operands, the tiles of both products fit AVX2's 16 registers, or AVX-512's 32.
TILE_LINES, _DOT_LINES = 6, 3


def strip_rows(register: int) -> int:
    """The fewest rows that a product takes at a time, given the floats in a register."""
    return max(2 * register, 16)


def _strips(span: Value) -> Iterator[tuple[Value, range]]:
    """Each strip's first row, and its registers' offsets. AVX-512 has room for double strips."""
    strip, done = strip_rows(lanes()), span * 0
    if lanes() == 16:
        done = span // (2 * strip) * (2 * strip)
        for row in loop(done, 2 * strip):
            yield row, range(0, 2 * strip, lanes())
    for row in loop(span, strip, done):
        yield row, range(0, strip, lanes())


def multiply(
    out: Lines,
    count: Value,
    weights: Lines,
    column: Callable[[Value], Value],
    x: Lines,
    inputs: Value,
    span: Value,
    *,
    adds: bool = False,
    overruns: bool = False,
) -> None:
    """out(i) = the sum over j < inputs of weights(i)[column(j)] * x(j), for i < count.

    A tile of `out` stays in registers. One that passes the end makes the last line again, so
    nothing needs padding. With `overruns`, which is quicker, it makes lines past the end instead.
    """
    for row, strip in _strips(span):
        for first in loop(count, TILE_LINES):
            lines = [first + line for line in range(TILE_LINES)]
            lines = lines if overruns else [at_most(line, count - 1) for line in lines]
            places, factors = [out(line) + row for line in lines], [*map(weights, lines)]
            tile = [[Variable(p.vector(r) if adds else splat(0.0)) for r in strip] for p in places]
            for j in loop(inputs):
                source, offset = x(j) + row, column(j)
                registers = [source.vector(r) for r in strip]
                for own, sums in zip(factors, tile, strict=True):
                    factor = splat(own[offset])
                    for summed, register in zip(sums, registers, strict=True):
                        summed += factor * register
            for place, sums in zip(places, tile, strict=True):
                for r, summed in zip(strip, sums, strict=True):
                    place[r] = summed


def correlate(out: Lines, a: Lines, count: Value, x: Lines, inputs: Value, span: Value) -> None:
    """out(j)[i] += a(i) . x(j), for j < inputs, and i < count rounded up to a multiple of four."""
    for start in loop(inputs, _DOT_LINES):
        sources = [x(at_most(start + j, inputs - 1)) for j in range(_DOT_LINES)]
        for first in loop(count, 4):
            four = [a(first + line) for line in range(4)]
            tile = [[Variable(splat(0.0)) for _ in four] for _ in sources]
            for row in loop(span, lanes()):
                registers = [source.vector(row) for source in sources]
                for i, line in enumerate(four):
                    factor = line.vector(row)
                    for sums, register in zip(tile, registers, strict=True):
                        sums[i] += factor * register
            for j, sums in enumerate(tile):
                with when(start + j < inputs):
                    place = out(start + j)
                    place[first] = place.vector(first, 4) + totals(sums)
