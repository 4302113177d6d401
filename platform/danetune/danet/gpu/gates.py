"""What follows a layer's product, in one kernel each way: the ghost norm, the gate and the sum.

A program holds one ghost batch of a few units in registers, so the products are read once, and
nothing of their size is written but their gradient.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from danetune.danet.architecture import EPS

# The cells of one program's tile, and those of one warp.
TILE_CELLS, WARP_CELLS = 2048, 512
# Triton would compile again for each of these that is 1, or a multiple of 16.
_SIZES = ["size", "last_size", "groups", "stride"]


class Ghosts(NamedTuple):
    """A batch as a `number` of ghost batches of `size` rows, but for the last."""

    number: int
    size: int
    last_size: int


@triton.jit
def _tile(
    size: tl.tensor, last_size: tl.tensor, units: tl.tensor, ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """This program's number of rows, its rows and units, and which of its cells exist."""
    ghost, row = tl.program_id(1), tl.arange(0, ROWS)
    count = tl.where(ghost == tl.num_programs(1) - 1, last_size, size)
    unit = tl.program_id(0) * UNITS + tl.arange(0, UNITS)
    exists = (row < count)[:, None] & (unit < units)[None, :]
    return count.to(tl.float32), (ghost.to(tl.int64) * size + row)[:, None], unit, exists


@triton.jit
def _normalise(
    cells: tl.tensor, exists: tl.tensor, count: tl.tensor, gain: tl.tensor, bias: tl.tensor,
    mean_out: tl.tensor, variance_out: tl.tensor, known: tl.tensor, EPS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    z = tl.load(cells, exists, 0.0)
    mean = tl.sum(z, 0) / count
    z = tl.where(exists, z - mean[None, :], 0.0)
    squares = tl.sum(z * z, 0)
    tl.store(mean_out, mean, known)
    tl.store(variance_out, squares / (count - 1), known)
    scale = tl.load(gain, known, 0.0) / tl.sqrt(squares / count + EPS)
    return z * scale[None, :] + tl.load(bias, known, 0.0)[None, :]


@triton.jit(do_not_specialize=_SIZES)
def gate_forward(
    products: tl.tensor, gain: tl.tensor, bias: tl.tensor, means: tl.tensor, variances: tl.tensor,
    out: tl.tensor, size: tl.tensor, last_size: tl.tensor, groups: tl.tensor, units: tl.tensor,
    stride: tl.tensor, ROWS: tl.constexpr, UNITS: tl.constexpr, EPS: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: tiles of units, ghost batches."""
    count, row, unit, exists = _tile(size, last_size, units, ROWS, UNITS)
    known, seen = unit < units, tl.program_id(1) * stride
    products, means, variances = (
        products + row * (2 * groups * units),
        means + seen,
        variances + seen,
    )
    total, group = tl.zeros((ROWS, UNITS), tl.float32), 0
    # Triton 3.6's interpreter cannot take a `range` of an argument.
    while group < groups:
        v = 2 * group * units + unit
        g = v + units
        value = _normalise(
            products + v[None, :], exists, count, gain + v, bias + v, means + v, variances + v,
            known, EPS,
        )  # fmt: skip
        gate = _normalise(
            products + g[None, :], exists, count, gain + g, bias + g, means + g, variances + g,
            known, EPS,
        )  # fmt: skip
        # Eqs. 2 and 3. A net that has diverged must give NaN, which `maximum` would drop.
        total += tl.where(value < 0, 0.0, value) * tl.sigmoid(gate)
        group += 1
    tl.store(out + row * units + unit[None, :], total, exists)


@triton.jit
def _recall(
    cells: tl.tensor, exists: tl.tensor, count: tl.tensor, gain: tl.tensor, bias: tl.tensor,
    mean: tl.tensor, variance: tl.tensor, known: tl.tensor, EPS: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """The standardised products, the norm's outputs, and their slope in the products."""
    inverse = 1 / tl.sqrt(tl.load(variance, known, 0.0) * (count - 1) / count + EPS)
    z = (tl.load(cells, exists, 0.0) - tl.load(mean, known, 0.0)[None, :]) * inverse[None, :]
    z, scale = tl.where(exists, z, 0.0), tl.load(gain, known, 0.0)
    return z, z * scale[None, :] + tl.load(bias, known, 0.0)[None, :], scale * inverse


@triton.jit
def _through_norm(
    d: tl.tensor, z: tl.tensor, slope: tl.tensor, count: tl.tensor, d_cells: tl.tensor,
    exists: tl.tensor, d_gain: tl.tensor, d_bias: tl.tensor, known: tl.tensor,
) -> None:  # fmt: skip
    along, total = tl.sum(d * z, 0), tl.sum(d, 0)
    tl.store(d_gain, along, known)
    tl.store(d_bias, total, known)
    d = d - (total / count)[None, :] - z * (along / count)[None, :]
    tl.store(d_cells, d * slope[None, :], exists)


@triton.jit(do_not_specialize=_SIZES)
def gate_backward(
    products: tl.tensor, gain: tl.tensor, bias: tl.tensor, means: tl.tensor, variances: tl.tensor,
    d_out: tl.tensor, d_products: tl.tensor, d_affine: tl.tensor, size: tl.tensor,
    last_size: tl.tensor, groups: tl.tensor, units: tl.tensor, stride: tl.tensor,
    ROWS: tl.constexpr, UNITS: tl.constexpr, EPS: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: tiles of units, ghost batches, groups."""
    count, row, unit, exists = _tile(size, last_size, units, ROWS, UNITS)
    known, seen, columns = unit < units, tl.program_id(1) * stride, 2 * groups * units
    means, variances = means + seen, variances + seen
    v = 2 * tl.program_id(2) * units + unit
    g = v + units
    v_cells, g_cells = row * columns + v[None, :], row * columns + g[None, :]
    v_z, value, v_slope = _recall(
        products + v_cells, exists, count, gain + v, bias + v, means + v, variances + v, known, EPS
    )
    g_z, gate, g_slope = _recall(
        products + g_cells, exists, count, gain + g, bias + g, means + g, variances + g, known, EPS
    )
    gate = tl.sigmoid(gate)
    d = tl.where(value > 0, gate * tl.load(d_out + row * units + unit[None, :], exists, 0.0), 0.0)
    d_gain = d_affine + tl.program_id(1) * 2 * columns
    d_bias = d_gain + columns
    _through_norm(
        d, v_z, v_slope, count, d_products + v_cells, exists, d_gain + v, d_bias + v, known
    )
    d *= value * (1 - gate)
    _through_norm(
        d, g_z, g_slope, count, d_products + g_cells, exists, d_gain + g, d_bias + g, known
    )


def tile_of(ghosts: Ghosts) -> dict[str, Any]:
    rows = triton.next_power_of_2(max(ghosts.size, ghosts.last_size))
    units = min(max(TILE_CELLS // rows, 1), 64)
    warps = min(max(rows * units // WARP_CELLS, 1), 16)
    return {"ROWS": rows, "UNITS": units, "EPS": EPS, "num_warps": warps}


class NormGateSum(torch.autograd.Function):
    """Products of [rows, groups * 2 * units] to [rows, units].

    affine: the gain and the bias, expanded to [ghosts, 2, columns]. Each ghost batch has its own
        gradient, and autograd sums those once for all the layers.
    seen: [2, ghosts, columns], which is given each ghost batch's mean and unbiased variance.
    """

    @staticmethod
    def forward(
        context: Any, products: Tensor, affine: Tensor, seen: Tensor, ghosts: Ghosts, groups: int
    ) -> Tensor:
        units, tile = products.shape[1] // (2 * groups), tile_of(ghosts)
        sizes = ghosts.size, ghosts.last_size, groups, units, seen.stride(1)
        grid = triton.cdiv(units, tile["UNITS"]), ghosts.number
        out = products.new_empty(len(products), units)
        gate_forward[grid](products, *affine[0], *seen, out, *sizes, **tile)
        context.save_for_backward(products, affine, seen)
        context.launch = (*grid, groups), sizes, tile
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (products, affine, seen), (grid, sizes, tile) = context.saved_tensors, context.launch
        gradients = torch.empty_like(products), affine.new_empty(affine.shape)
        tensors = products, *affine[0], *seen, d_out.contiguous(), *gradients
        gate_backward[grid](*tensors, *sizes, **tile)
        return *gradients, None, None, None
