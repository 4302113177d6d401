"""The blocks' training pass on the Triton kernels. The products themselves are cuBLAS's."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from danetune.danet.architecture import Role
from danetune.danet.blocks import run_blocks
from danetune.danet.folded import run_folded
from danetune.danet.ghost import ghosts
from danetune.danet.gpu.gates import Ghosts, NormGateSum
from danetune.danet.gpu.masks import MaskedWeights
from danetune.danet.norm import move_running
from danetune.danet.stack import Stack

# A larger ghost batch does not fit in a program's registers.
_MAX_GHOST_BATCH = 4096
_Layer = Callable[[Tensor], Tensor]


def run_kernels(stack: Stack, x: Tensor) -> Tensor:
    """[rows, inputs] to [rows, features], as `run_folded` does in training."""
    architecture, width = stack.architecture, stack.architecture.width
    if architecture.ghost_batch > _MAX_GHOST_BATCH:
        return run_folded(stack, x)
    parts = ghosts(len(x), architecture.ghost_batch)
    cut = Ghosts(len(parts), architecture.ghost_batch, parts[-1].stop - parts[-1].start)
    banks = [(role, bank) for role, bank in architecture.banks.items() for _ in range(bank.layers)]
    columns = [2 * width * bank.outputs for _, bank in banks]
    cells = [bank.inputs * count for (_, bank), count in zip(banks, columns, strict=True)]
    masked = MaskedWeights.apply(stack.mask_logits, stack.weight, architecture)  # type: ignore[no-untyped-call]
    affine = torch.stack([stack.gain, stack.bias]).expand(cut.number, 2, -1)
    seen, noise = x.new_empty(2, cut.number, len(stack.gain)), stack.shortcut_noise(x)

    weights, layers = masked.split_with_sizes(cells), defaultdict[Role, list[_Layer]](list)
    affines, seens = affine.split_with_sizes(columns, 2), seen.split_with_sizes(columns, 2)
    for (role, _), weight, own_affine, own_seen in zip(banks, weights, affines, seens, strict=True):
        factors = noise[len(layers[role])] if role == "shortcut" and noise is not None else None
        layers[role].append(partial(_abstract, cut, width, weight, own_affine, own_seen, factors))
    features = run_blocks(architecture, layers, x)
    move_running(stack.running_mean, seen[0])
    move_running(stack.running_var, seen[1])
    return features


def _abstract(
    cut: Ghosts,
    width: int,
    weight: Tensor,
    affine: Tensor,
    seen: Tensor,
    dropout: Tensor | None,
    x: Tensor,
) -> Tensor:
    products = (x if dropout is None else x * dropout) @ weight.view(x.shape[1], -1)
    outputs: Tensor = NormGateSum.apply(products, affine, seen, cut, width)  # type: ignore[no-untyped-call]
    return outputs
