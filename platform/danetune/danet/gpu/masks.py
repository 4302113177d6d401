"""Every layer's masked weights, W * entmax(logits) (Eqs. 1 and 4), in two kernels each way.

A row of `group_table` describes one group of one layer, so one launch serves them all.
"""

from functools import lru_cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from danetune.danet.architecture import Architecture

LINE = {"INPUTS": 256}
TILE = {"INPUTS": 16, "COLUMNS": 128}


@lru_cache(maxsize=8)
def group_table(architecture: Architecture, device: torch.device) -> Tensor:
    """[groups, 5]: the inputs, the columns (value and gate), and where its logits, its weights and
    its masked weights start. A layer's masked weights are [inputs, width * columns].
    """
    table, logits, weights, width = [], 0, 0, architecture.width
    for bank in architecture.banks.values():
        columns = 2 * bank.outputs
        for group in range(bank.layers * width):
            layer_start = weights - group % width * bank.inputs * columns
            masked = layer_start + group % width * columns
            table.append((bank.inputs, columns, logits, weights, masked))
            logits, weights = logits + bank.inputs, weights + bank.inputs * columns
    return torch.tensor(table, device=device)


@triton.jit
def _group(table: tl.tensor) -> tuple[tl.tensor, ...]:
    row = table + 5 * tl.program_id(0)
    inputs, columns = tl.load(row).to(tl.int32), tl.load(row + 1).to(tl.int32)
    return inputs, columns, tl.load(row + 2), tl.load(row + 3), tl.load(row + 4)


@triton.jit
def _roots(
    logits: tl.tensor, inputs: tl.tensor, top: tl.tensor, tau: tl.tensor, INPUTS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The sum of relu((logits - top) / 2 - tau), and that of their squares."""
    roots, squares, start = tl.zeros((INPUTS,), tl.float32), tl.zeros((INPUTS,), tl.float32), 0
    while start < inputs:
        i = start + tl.arange(0, INPUTS)
        root = tl.maximum((tl.load(logits + i, i < inputs, -float("inf")) - top) / 2 - tau, 0.0)
        roots, squares, start = roots + root, squares + root * root, start + INPUTS
    return tl.sum(roots), tl.sum(squares)


@triton.jit
def entmax_forward(
    table: tl.tensor, logits: tl.tensor, masks: tl.tensor, INPUTS: tl.constexpr
) -> None:
    """Grid: groups. The mask is relu(logits / 2 - tau)^2, with the tau at which it sums to 1."""
    inputs, _, first, _, _ = _group(table)
    logits, tops, start = logits + first, tl.full((INPUTS,), -float("inf"), tl.float32), 0
    while start < inputs:
        i = start + tl.arange(0, INPUTS)
        tops, start = (
            tl.maximum(tops, tl.load(logits + i, i < inputs, -float("inf"))),
            start + INPUTS,
        )
    # The roots' norm is convex in tau, so Newton's method never overshoots from below.
    top, tau, turn = tl.max(tops), tl.full((), -1.0, tl.float32), 0
    roots, total = _roots(logits, inputs, top, tau, INPUTS)
    while (total > 1.000001) & (turn < 30):
        tau, turn = tau + (total - tl.sqrt(total)) / roots, turn + 1
        roots, total = _roots(logits, inputs, top, tau, INPUTS)
    start = 0
    while start < inputs:
        i = start + tl.arange(0, INPUTS)
        logit = tl.load(logits + i, i < inputs, 0.0)
        root = tl.maximum((logit - top) / 2 - tau, 0.0)
        # A logit that is not finite gives NaN.
        tl.store(masks + first + i, root * root / total + 0 * logit, i < inputs)
        start += INPUTS


@triton.jit
def entmax_backward(table: tl.tensor, masks: tl.tensor, d: tl.tensor, INPUTS: tl.constexpr) -> None:
    """Grid: groups. It turns `d` from the masks' gradient into the logits'."""
    inputs, _, first, _, _ = _group(table)
    masks, d = masks + first, d + first
    roots, along, start = tl.zeros((INPUTS,), tl.float32), tl.zeros((INPUTS,), tl.float32), 0
    while start < inputs:
        i = start + tl.arange(0, INPUTS)
        root = tl.sqrt(tl.load(masks + i, i < inputs, 0.0))
        roots, along = roots + root, along + root * tl.load(d + i, i < inputs, 0.0)
        start += INPUTS
    mean, start = tl.sum(along) / tl.sum(roots), 0
    while start < inputs:
        i = start + tl.arange(0, INPUTS)
        root = tl.sqrt(tl.load(masks + i, i < inputs, 0.0))
        tl.store(d + i, root * (tl.load(d + i, i < inputs, 0.0) - mean), i < inputs)
        start += INPUTS


@triton.jit(do_not_specialize=["width"])
def mask_forward(
    table: tl.tensor, masks: tl.tensor, weight: tl.tensor, masked: tl.tensor, width: tl.tensor,
    INPUTS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: groups, tiles of inputs."""
    inputs, columns, first, source, target = _group(table)
    i, start = (tl.program_id(1) * INPUTS + tl.arange(0, INPUTS))[:, None], 0
    mask = tl.load(masks + first + i, i < inputs, 0.0)
    while start < columns:
        j = start + tl.arange(0, COLUMNS)[None, :]
        exists = (i < inputs) & (j < columns)
        product = mask * tl.load(weight + source + i * columns + j, exists, 0.0)
        tl.store(masked + target + i * width * columns + j, product, exists)
        start += COLUMNS


@triton.jit(do_not_specialize=["width"])
def mask_backward(
    table: tl.tensor, masks: tl.tensor, weight: tl.tensor, d_masked: tl.tensor, d_masks: tl.tensor,
    d_weight: tl.tensor, width: tl.tensor, INPUTS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: groups, tiles of inputs."""
    inputs, columns, first, source, target = _group(table)
    i, start = (tl.program_id(1) * INPUTS + tl.arange(0, INPUTS))[:, None], 0
    mask = tl.load(masks + first + i, i < inputs, 0.0)
    along = tl.zeros((INPUTS, COLUMNS), tl.float32)
    while start < columns:
        j = start + tl.arange(0, COLUMNS)[None, :]
        exists = (i < inputs) & (j < columns)
        d = tl.load(d_masked + target + i * width * columns + j, exists, 0.0)
        along += d * tl.load(weight + source + i * columns + j, exists, 0.0)
        tl.store(d_weight + source + i * columns + j, d * mask, exists)
        start += COLUMNS
    tl.store(d_masks + first + i, tl.sum(along, 1)[:, None], i < inputs)


class MaskedWeights(torch.autograd.Function):
    """The flat logits and weights of a `Stack`, to each layer's masked weights in turn."""

    @staticmethod
    def forward(context: Any, logits: Tensor, weight: Tensor, architecture: Architecture) -> Tensor:
        table = group_table(architecture, logits.device)
        widest = max(bank.inputs for bank in architecture.banks.values())
        grid = len(table), triton.cdiv(widest, TILE["INPUTS"])
        masks, masked = torch.empty_like(logits), torch.empty_like(weight)
        entmax_forward[grid[:1]](table, logits, masks, **LINE)
        mask_forward[grid](table, masks, weight, masked, architecture.width, **TILE)
        context.save_for_backward(table, masks, weight)
        context.launch = grid, architecture.width
        return masked

    @staticmethod
    def backward(context: Any, d_masked: Tensor) -> tuple[Tensor | None, ...]:
        (table, masks, weight), (grid, width) = context.saved_tensors, context.launch
        d_logits, d_weight = torch.empty_like(masks), torch.empty_like(weight)
        tensors = table, masks, weight, d_masked.contiguous(), d_logits, d_weight
        mask_backward[grid](*tensors, width, **TILE)
        entmax_backward[grid[:1]](table, masks, d_logits, **LINE)
        return d_logits, d_weight, None
