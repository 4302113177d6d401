"""Muon's step on a CPU, with about half of the operations of `muon.orthogonalised`.

An iteration takes X to Z X, where Z is a polynomial of the Gram matrix G = X X.T. So G becomes
Z G Z, and X is needed again only at the end, when the product of all the Z multiplies it. These
matrices are symmetric and commute, so only half of each product is computed. Rounding moves a step
by under 1%.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple

import numpy as np
from torch import Tensor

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
    sqrt,
    sweep,
    when,
    where,
)
from danetune.danet.kernels.plan import Floats, Ints, Number
from danetune.danet.kernels.tiles import floats
from danetune.danet.kernels.vectors import total
from danetune.families.neural import muon
from danetune.families.neural.kernels.panels import (
    LARGEST_BLOCK,
    Panels,
    combined,
    flipped,
    padded,
    product,
)

# A row with less than this share of the squared norm is left out. Such rows are those of dead
# units and inputs, and the iteration would bring them to under 5% of another row's step.
_NEGLIGIBLE = 1e-7
# The square matrices: G, Z, a spare one, and two that hold the product of the Z in turn.
_GRAM, _POLYNOMIAL, _SPARE, _PRODUCTS = 0, 1, 2, (3, 4)
_SQUARES = 5


class _Tensors(NamedTuple, Generic[Floats, Ints, Number]):
    matrices: Number
    table: Ints  # For each matrix: its offset, rows and columns.
    weight: Floats
    gradient: Floats
    momentum: Floats
    factors: Floats  # Of the weight, and of the step.


class _Program(NamedTuple, Generic[Floats, Ints, Number]):
    """Each line sets a square matrix to alpha * A @ B + beta * B + gamma * I."""

    lines: Number
    places: Ints  # For each line: the result's, A's and B's.
    coefficients: Floats  # For each line: alpha, beta and gamma.


class _Room(NamedTuple, Generic[Floats, Ints, Number]):
    live: Ints
    norms: Floats
    rectangles: Floats  # X and its transpose.
    squares: Floats


def _program() -> _Program[np.ndarray, np.ndarray, int]:
    lines: list[tuple[tuple[int, int, int], tuple[float, float, float]]] = []
    plain = 1.0, 0.0, 0.0
    for left in reversed(range(muon.ITERATIONS)):
        latest, earlier = _PRODUCTS[left % 2], _PRODUCTS[1 - left % 2]
        z = _POLYNOMIAL if lines else latest
        lines.append(((z, _GRAM, _GRAM), (muon.QUINTIC, muon.CUBIC, muon.LINEAR)))
        if z != latest:
            lines.append(((latest, z, earlier), plain))
        if left:
            lines += [((_SPARE, z, _GRAM), plain), ((_GRAM, z, _SPARE), plain)]
    places, coefficients = zip(*lines, strict=True)
    return _Program(len(lines), np.array(places, np.int32), np.array(coefficients, np.float32))


class FusedMuon:
    """The steps of one contiguous float32 parameter. A step overwrites its gradient."""

    def __init__(self, parameter: Tensor, matrices: muon.Matrices) -> None:
        self._parameter, self._program = parameter, _program()
        first = parameter.storage_offset()
        self._matrices = np.array(
            [
                (matrix.storage_offset() - first, *matrix.shape)
                for stack in matrices(parameter.detach())
                for matrix in stack
            ],
            np.int32,
        )
        sizes = self._matrices[:, 1:].astype(int) + LARGEST_BLOCK
        rows, cells, side = sizes[:, 0].max(), sizes.prod(axis=1).max(), sizes.min(axis=1).max()
        live = np.empty(rows, np.int32)
        self._room = _Room(live, floats(rows), floats(2 * cells), floats(_SQUARES * side**2))

    def __call__(self, momentum: Tensor, rate: float, decay: float) -> None:
        if (gradient := self._parameter.grad) is None:
            return
        arrays = self._parameter.detach().numpy(), gradient.contiguous().numpy(), momentum.numpy()
        factors = np.array([1 - rate * decay, rate * muon.STEP_SIZE], np.float32)
        tensors = _Tensors(len(self._matrices), self._matrices, *arrays, factors)
        muon_step(tensors, self._program, self._room)


@Kernel
def muon_step(
    tensors: _Tensors[Pointer, Pointer, Value],
    program: _Program[Pointer, Pointer, Value],
    room: _Room[Pointer, Pointer, Value],
) -> None:
    for index in loop(tensors.matrices):
        offset, rows, columns = (tensors.table[3 * index + field] for field in range(3))
        square_norm, live = Variable(0.0), Variable(0)
        for row in loop(rows):
            room.norms[row] = norm = _nesterov(tensors, offset + row * columns, columns)
            square_norm += norm
        for row in loop(rows):
            room.live[live] = row
            live += where(room.norms[row] < _NEGLIGIBLE * square_norm, 0, 1)

        x = Panels(room.rectangles, padded(live), padded(columns))
        for start in loop(x.rows * x.columns, lanes()):
            x.start[start] = splat(0.0)
        inverse = 1.0 / at_least(sqrt(square_norm), muon.SMALLEST_NORM)
        for i, j, place, size in _live_cells(room, live, offset, columns):
            x.at(i, j)[0] = tensors.gradient.vector(place, size) * inverse
        direction = _orthogonalised(x, program, room.squares)
        length = tensors.factors[1] * sqrt(at_least(rows, columns) * 1.0)
        for i, j, place, size in _live_cells(room, live, offset, columns):
            step = direction.at(i, j).vector(0, size) * length
            tensors.weight[place] = tensors.weight.vector(place, size) - step


def _live_cells(
    room: _Room[Pointer, Pointer, Value], live: Value, offset: Value, columns: Value
) -> Iterator[tuple[Value, Value, Value, int]]:
    """Runs of the live rows: the row and column in X, the place in a tensor, and the size."""
    for i in loop(live):
        start = offset + room.live[i] * columns
        for j, size in sweep(columns):
            yield i, j, start + j, size


def _nesterov(tensors: _Tensors[Pointer, Pointer, Value], start: Value, count: Value) -> Value:
    """For one row: decay the weight, move the momentum, and put the direction in the gradient.

    Returns the direction's squared norm.
    """
    kept = tensors.factors[0]
    sums = {size: Variable(splat(0.0, size)) for size in (lanes(), 1)}
    for j, size in sweep(count):
        place = start + j
        fresh = tensors.gradient.vector(place, size) * (1 - muon.MOMENTUM)
        momentum = tensors.momentum.vector(place, size) * muon.MOMENTUM + fresh
        tensors.momentum[place] = momentum
        tensors.gradient[place] = direction = momentum * muon.MOMENTUM + fresh
        tensors.weight[place] = tensors.weight.vector(place, size) * kept
        sums[size] += direction * direction
    return total(sums[lanes()]) + total(sums[1])


def _orthogonalised(x: Panels, program: _Program[Pointer, Pointer, Value], room: Pointer) -> Panels:
    """x has a norm of 1, and is followed by room for its transpose. Both are overwritten."""
    cells, side, is_wide = x.rows * x.columns, at_most(x.rows, x.columns), x.rows < x.columns
    transpose = Panels(x.start + cells, x.columns, x.rows)
    for row, column in x.blocks():
        transpose.store(column, row, flipped(x.load(row, column)))

    def square(place: Value | int) -> Panels:
        return Panels(room + side * side * place, side, side)

    tall = Panels(x.start + where(is_wide, cells, 0), at_least(x.rows, x.columns), side)
    gram = square(_GRAM)
    for row, column in gram.blocks(lower=True):
        block = product(tall, tall, row, column)
        gram.store(column, row, flipped(block))
        gram.store(row, column, block)
    for line in loop(program.lines):
        out, a, b = (square(program.places[3 * line + field]) for field in range(3))
        alpha, beta, gamma = (program.coefficients[3 * line + field] for field in range(3))
        for row, column in out.blocks(lower=True):
            block = combined(product(a, b, row, column), alpha, b.load(row, column), beta)
            out.store(column, row, flipped(block))
            out.store(row, column, block)
        for i in loop(side):
            out.at(i, i)[0] = out.at(i, i)[0] + gamma

    direction, factor = Panels(tall.start, x.rows, x.columns), square(_PRODUCTS[0])
    for wanted, a, b in ((is_wide, factor, x), (x.rows + 1 > x.columns, transpose, factor)):
        with when(wanted):
            for row, column in direction.blocks():
                direction.store(row, column, product(a, b, row, column))
    return direction
