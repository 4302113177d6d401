"""Products of small matrices that are stored as panels: strips of columns, one block wide."""

from collections.abc import Iterator
from typing import NamedTuple

from danetune.danet.kernels.language import Pointer, Value, Variable, lanes, loop, splat
from danetune.danet.kernels.vectors import exchanged, shuffled, transposed

# No CPU's block is larger.
LARGEST_BLOCK = 16

# A square block in registers: for each run of `lanes` columns, its rows.
Block = list[list[Value]]


def block_size() -> int:
    """A block needs 8 sums to keep a CPU's multipliers busy."""
    return max(lanes(), 8)


def padded(count: Value) -> Value:
    return (count + (block_size() - 1)) // block_size() * block_size()


class Panels(NamedTuple):
    """A matrix whose sizes are multiples of the block's."""

    start: Pointer
    rows: Value
    columns: Value

    def at(self, row: Value, column: Value) -> Pointer:
        first = column // block_size() * block_size()
        return self.start + (first * self.rows + row * block_size() + (column - first))

    def load(self, row: Value, column: Value) -> Block:
        corner, size = self.at(row, column), block_size()
        return [[corner.vector(i * size + j) for i in range(size)] for j in range(0, size, lanes())]

    def store(self, row: Value, column: Value, block: Block) -> None:
        corner = self.at(row, column)
        for run, registers in enumerate(block):
            for i, register in enumerate(registers):
                corner[i * block_size() + run * lanes()] = register

    def blocks(self, *, lower: bool = False) -> Iterator[tuple[Value, Value]]:
        """The corner of each block, or of those that touch the lower triangle."""
        for row in loop(self.rows, block_size()):
            for column in loop(row + 1 if lower else self.columns, block_size()):
                yield row, column


def flipped(block: Block) -> Block:
    """The block's transpose."""
    return [
        [column for run in block for column in transposed(run[first : first + lanes()])]
        for first in range(0, block_size(), lanes())
    ]


def product(a: Panels, b: Panels, row: Value, column: Value) -> Block:
    """One block of a.T @ b.

    Two of a's floats are loaded at once, and meet b's even and odd columns in turn. That takes
    half of the loads that one at a time would, and loads are what limits the speed.
    """
    size, runs = block_size(), range(0, block_size(), lanes())
    sums = [[Variable(splat(0.0)) for _ in range(size)] for _ in runs]
    left, right = a.start + row * a.rows, b.start + column * b.rows
    for k in loop(a.rows * size, size):
        doubled = [
            [
                shuffled((right + k).vector(j), [n // 2 * 2 + odd for n in range(lanes())])
                for j in runs
            ]
            for odd in range(2)
        ]
        for i in range(0, size, 2):
            pair = shuffled((left + k).vector(i, 2), [0, 1] * (lanes() // 2))
            for odd, registers in enumerate(doubled):
                for run, register in zip(sums, registers, strict=True):
                    run[i + odd] += pair * register
    return [
        [r for i in range(0, size, 2) for r in exchanged(run[i], run[i + 1], 1)] for run in sums
    ]


def combined(a: Block, alpha: Value, b: Block, beta: Value) -> Block:
    factors = splat(alpha), splat(beta)
    return [
        [x * factors[0] + y * factors[1] for x, y in zip(*runs, strict=True)]
        for runs in zip(a, b, strict=True)
    ]
