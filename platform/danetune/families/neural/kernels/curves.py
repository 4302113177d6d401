"""The curves of `embeddings` on a CPU, as one autograd function."""

from typing import Any, Generic, NamedTuple

import numpy as np
import torch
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
    where,
)
from danetune.danet.kernels.plan import Floats, Ints, Number

# Each line of heights or values is padded to whole registers of any CPU.
_PADDING = 16
# So many rows are searched for at once, since each search waits on its own loads.
_SEARCHES = 4


class _Sparse(NamedTuple, Generic[Floats, Ints, Number]):
    """The entries of a matrix that are not zero."""

    entries: Number
    rows: Ints
    columns: Ints
    weights: Floats


class _Lines(NamedTuple, Generic[Floats, Ints, Number]):
    pitch: Number
    source: Floats
    out: Floats


class _Cells(NamedTuple, Generic[Floats, Ints, Number]):
    """below, share: [numbers, rows]. The knot below each cell, and its way to the next."""

    rows: Number
    numbers: Number
    curves: Number
    below: Ints
    share: Floats


class _Knots(NamedTuple, Generic[Floats, Ints, Number]):
    pieces: Number
    halvings: Number
    knots: Floats
    x: Floats


class FusedCurves:
    """tents: [tents, knots], of which each knot has only two at each scale."""

    def __init__(self, tents: Tensor) -> None:
        tent, knot = (indices.astype(np.int32) for indices in tents.numpy().nonzero())
        self.spread = _Sparse(len(tent), knot, tent, tents.numpy()[tent, knot])
        by_knot = np.argsort(knot, kind="stable")
        # In either direction, successive entries add to different lines.
        self.gather = _Sparse(len(tent), tent[by_knot], knot[by_knot], self.spread.weights[by_knot])

    def __call__(self, x: Tensor, knots: Tensor, heights: Tensor) -> Tensor:
        """[rows, n] to [rows, n * (1 + curves)]. Only `heights` gets a gradient."""
        out: Tensor = _Function.apply(self, x, knots, heights)  # type: ignore[no-untyped-call]
        return out


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tents: FusedCurves, x: Tensor, knots: Tensor, heights: Tensor) -> Any:
        (rows, numbers), (_, curves, count), pieces = x.shape, heights.shape, knots.shape[1] - 1
        pitch = -(-numbers * curves // _PADDING) * _PADDING
        by_tent, by_knot = (np.zeros((n, pitch), np.float32) for n in (count, pieces + 1))
        by_tent[:, : numbers * curves] = heights.detach().numpy().reshape(-1, count).T
        _multiply(tents.spread, _Lines(pitch, by_tent, by_knot))
        shape = numbers, rows
        cells = _Cells(
            rows, numbers, curves, np.empty(shape, np.int32), np.empty(shape, np.float32)
        )
        out = x.new_empty(rows, numbers * (1 + curves))
        search = _Knots(pieces, (pieces - 1).bit_length(), knots.numpy(), x.contiguous().numpy())
        _interpolate(cells, search, _Lines(pitch, by_knot, out.numpy()))
        context.kept = tents, cells, by_tent, by_knot
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        tents, cells, *lines = context.kept
        by_tent, by_knot = map(np.zeros_like, lines)
        pitch = by_knot.shape[1]
        _scatter(cells, _Lines(pitch, d_out.contiguous().numpy(), by_knot))
        _multiply(tents.gather, _Lines(pitch, by_knot, by_tent))
        d_heights = np.ascontiguousarray(by_tent[:, : cells.numbers * cells.curves].T)
        return (
            None,
            None,
            None,
            torch.from_numpy(d_heights.reshape(cells.numbers, cells.curves, -1)),
        )


@Kernel
def _multiply(
    matrix: _Sparse[Pointer, Pointer, Value], lines: _Lines[Pointer, Pointer, Value]
) -> None:
    for entry in loop(matrix.entries):
        out = lines.out + matrix.rows[entry] * lines.pitch
        source, weight = lines.source + matrix.columns[entry] * lines.pitch, matrix.weights[entry]
        for i in loop(lines.pitch, lanes()):
            out[i] = out.vector(i) + source.vector(i) * weight


@Kernel
def _interpolate(
    cells: _Cells[Pointer, Pointer, Value],
    search: _Knots[Pointer, Pointer, Value],
    lines: _Lines[Pointer, Pointer, Value],
) -> None:
    """From the values at the knots, [knots, pitch], to the rows' features."""
    for number in loop(cells.numbers):
        knots = search.knots + number * (search.pieces + 1)
        for first in loop(cells.rows, _SEARCHES):
            rows = [at_most(first + k, cells.rows - 1) for k in range(_SEARCHES)]
            xs = [search.x[row * cells.numbers + number] for row in rows]
            belows, left = [Variable(0) for _ in rows], Variable(search.pieces)
            for _ in loop(search.halvings):
                half = left // 2
                for x, below in zip(xs, belows, strict=True):
                    below.set(where(knots[below + half] < x, below + half, below))
                left.set(left - half)
            for row, x, below in zip(rows, xs, belows, strict=True):
                share = (x - knots[below]) / (knots[below + 1] - knots[below])
                cells.below[number * cells.rows + row] = below
                cells.share[number * cells.rows + row] = at_least(at_most(share, 1.0), 0.0)
        for row in loop(cells.rows):
            out = lines.out + (row * cells.numbers + number) * (cells.curves + 1)
            out[0] = search.x[row * cells.numbers + number]
            low, share = _piece(cells, lines.source, lines.pitch, number, row)
            for curve in loop(cells.curves):
                out[1 + curve] = low[curve] + (low[lines.pitch + curve] - low[curve]) * share


@Kernel
def _scatter(
    cells: _Cells[Pointer, Pointer, Value], lines: _Lines[Pointer, Pointer, Value]
) -> None:
    """Back through `_interpolate`."""
    for row in loop(cells.rows):
        for number in loop(cells.numbers):
            d_out = lines.source + (row * cells.numbers + number) * (cells.curves + 1)
            low, share = _piece(cells, lines.out, lines.pitch, number, row)
            for curve in loop(cells.curves):
                gradient = d_out[1 + curve]
                low[curve] = low[curve] + gradient * (1.0 - share)
                low[lines.pitch + curve] = low[lines.pitch + curve] + gradient * share


def _piece(
    cells: _Cells[Pointer, Pointer, Value], values: Pointer, pitch: Value, number: Value, row: Value
) -> tuple[Pointer, Value]:
    """The number's curves at the knot below a cell, and the cell's share."""
    cell = number * cells.rows + row
    return values + (cells.below[cell] * pitch + number * cells.curves), cells.share[cell]
