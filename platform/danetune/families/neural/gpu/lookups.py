"""The embeddings that read a table, as Triton kernels: curves, and the vectors of levels.

Their gradients are summed in a fixed order, with no atomic additions, so that a fit repeats.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

LINE = {"ROWS": 256}
TILE = {"ROWS": 256, "ENTRIES": 32, "num_warps": 8}


@triton.jit(
    do_not_specialize=["rows", "stride", "count", "curves", "half"],
    do_not_specialize_on_alignment=["x"],
)
def interpolate(
    x: tl.tensor, knots: tl.tensor, values: tl.tensor, out: tl.tensor, places: tl.tensor,
    shares: tl.tensor, rows: tl.tensor, stride: tl.tensor, count: tl.tensor, curves: tl.tensor,
    half: tl.tensor, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: tiles of rows, columns. `half` is the first step of a search among `count` knots."""
    row, column = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1).to(tl.int64)
    exists, knots = row < rows, knots + column * count
    number = tl.load(x + row.to(tl.int64) * stride + column, exists, 0.0)
    below = tl.zeros((ROWS,), tl.int32)
    while half > 0:
        next_ = tl.minimum(below + half, count - 2)
        below, half = tl.where(tl.load(knots + next_) < number, next_, below), half // 2
    low, high = tl.load(knots + below), tl.load(knots + below + 1)
    share = tl.minimum(tl.maximum((number - low) / (high - low), 0.0), 1.0)
    tl.store(places + column * rows + row, column * count + below, exists)
    tl.store(shares + column * rows + row, share, exists)
    out, curve = out + column * (1 + curves) * rows + row, 0
    tl.store(out, number, exists)
    while curve < curves:
        ends = values + (column * curves + curve) * count + below
        left, curve = tl.load(ends), curve + 1
        tl.store(out + curve * rows, left + share * (tl.load(ends + 1) - left), exists)


@triton.jit(do_not_specialize=["rows", "stride"], do_not_specialize_on_alignment=["d"])
def sum_by_entry(
    places: tl.tensor, shares: tl.tensor, d: tl.tensor, bounds: tl.tensor, d_table: tl.tensor,
    rows: tl.tensor, stride: tl.tensor, ROWS: tl.constexpr, ENTRIES: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: tiles of a column's entries, columns, outputs. A row has read two adjacent entries."""
    column, output = tl.program_id(1).to(tl.int64), tl.program_id(2)
    first = tl.load(bounds + column).to(tl.int32) + tl.program_id(0) * ENTRIES
    end = tl.load(bounds + column + 1).to(tl.int32)
    if first < end:
        entry = first + tl.arange(0, ENTRIES)
        total, start = tl.zeros((ROWS, ENTRIES), tl.float32), 0
        while start < rows:
            row = start + tl.arange(0, ROWS)[:, None]
            place = tl.load(places + column * rows + row, row < rows, 0).to(tl.int32)
            whole = tl.load(d + column * stride + output * rows + row, row < rows, 0.0)
            upper = whole * tl.load(shares + column * rows + row, row < rows, 0.0)
            gap = entry[None, :] - place
            total += tl.where(gap == 0, whole - upper, tl.where(gap == 1, upper, 0.0))
            start += ROWS
        tl.store(d_table + entry * tl.num_programs(2) + output, tl.sum(total, 0), entry < end)


def _table_gradient(
    places: Tensor, shares: Tensor, d: Tensor, bounds: Tensor, entries: int, longest: int
) -> Tensor:
    """[entries, outputs], from `d` of [columns, outputs, rows]. A column has `longest` at most."""
    columns, outputs, rows = d.shape
    d_table = d.new_empty(entries, outputs)
    grid = triton.cdiv(longest, TILE["ENTRIES"]), columns, outputs
    sum_by_entry[grid](places, shares, d, bounds, d_table, rows, d.stride(0), **TILE)
    return d_table


class Curves(torch.autograd.Function):
    """x: [rows, n]. knots: [n, count]. values: [n, curves, count]. To [rows, n * (1 + curves)]."""

    @staticmethod
    def forward(context: Any, x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
        x = x if x.stride(1) == 1 else x.contiguous()
        rows, (columns, curves, count) = len(x), values.shape
        out, shares = x.new_empty(columns * (1 + curves), rows), x.new_empty(columns, rows)
        places = torch.empty_like(shares, dtype=torch.int64)
        sizes = rows, x.stride(0), count, curves, triton.next_power_of_2(count) // 2
        grid = triton.cdiv(rows, LINE["ROWS"]), columns
        interpolate[grid](x, knots, values.contiguous(), out, places, shares, *sizes, **LINE)
        context.save_for_backward(places, shares)
        context.count = count
        return out.T

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (places, shares), count = context.saved_tensors, context.count
        columns, rows = places.shape
        d = d_out.T.contiguous().view(columns, -1, rows)[:, 1:]
        bounds = torch.arange(0, columns * count + 1, count, device=d.device)
        d_table = _table_gradient(places, shares, d, bounds, columns * count, count)
        return None, None, d_table.view(columns, count, -1).mT


class Levels(torch.autograd.Function):
    """places: [rows, n], in a table of [entries, size]. To [rows, n * size].

    bounds: [n + 1], between the columns' entries, which are `longest` at most.
    """

    @staticmethod
    def forward(
        context: Any, places: Tensor, table: Tensor, bounds: Tensor, longest: int
    ) -> Tensor:
        context.save_for_backward(places, bounds)
        context.sizes = len(table), longest
        return torch.nn.functional.embedding(places, table).flatten(1)

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        places, bounds = context.saved_tensors
        rows, columns = places.shape
        d, shares = d_out.T.contiguous().view(columns, -1, rows), d_out.new_zeros(columns, rows)
        d_table = _table_gradient(places.T.contiguous(), shares, d, bounds, *context.sizes)
        return None, d_table, None, None
