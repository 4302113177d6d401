"""The blocks in plain torch, for any device: one product a layer, all ghost batches at once."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from danetune.danet.architecture import EPS, Role
from danetune.danet.blocks import run_blocks
from danetune.danet.ghost import ghost_runs
from danetune.danet.norm import ghost_norm
from danetune.danet.stack import Stack


def run_folded(stack: Stack, x: Tensor) -> Tensor:
    """[rows, inputs] to [rows, features]."""
    architecture, layers = stack.architecture, _layers(stack)
    if not stack.training:
        return run_blocks(architecture, layers, x[:, None])[:, 0]
    parts, noise = [], stack.shortcut_noise(x)
    for run, ghosts in ghost_runs(len(x), architecture.ghost_batch):
        # Ghost batches go side by side once, here, so that no layer has to move its data.
        abreast = torch.unflatten(x[run], 0, (ghosts, -1)).transpose(0, 1).contiguous()
        own = dict(layers)
        if noise is not None:
            factors = torch.unflatten(noise[:, run], 1, (ghosts, -1)).transpose(1, 2)
            pairs = zip(layers["shortcut"], factors, strict=True)
            own["shortcut"] = [partial(_after_dropout, *pair) for pair in pairs]
        parts.append(run_blocks(architecture, own, abreast).transpose(0, 1).flatten(0, 1))
    return torch.cat(parts)


def _after_dropout(layer: Callable[[Tensor], Tensor], factors: Tensor, x: Tensor) -> Tensor:
    return layer(x * factors)


def _layers(stack: Stack) -> dict[Role, list[Callable[[Tensor], Tensor]]]:
    """Each layer as a function from [rows, ghosts, inputs] to [rows, ghosts, outputs]."""
    weights = stack.banks(stack.weight, "weight")
    flat = (stack.gain, stack.bias, stack.running_mean, stack.running_var)
    norms = [stack.banks(tensor, "norm") for tensor in flat]
    layers: dict[Role, list[Callable[[Tensor], Tensor]]] = {}
    for role, masks in stack.masks().items():
        # W (M * f) = (W * M) f, Eq. 4: [layers, inputs, width * 2 * outputs].
        folded = (weights[role] * masks[..., None, None]).transpose(1, 2).flatten(2)
        stacked = zip(folded, *(norm[role].flatten(1) for norm in norms), strict=True)
        layers[role] = [partial(_abstract, stack, *tensors) for tensors in stacked]
    return layers


def _abstract(
    stack: Stack,
    weight: Tensor,
    gain: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    x: Tensor,
) -> Tensor:
    products = x @ weight
    if stack.training:
        normed = ghost_norm(products, gain, bias, mean, variance)
    else:
        normed = functional.batch_norm(products[:, 0], mean, variance, gain, bias, eps=EPS)[:, None]
    groups = torch.unflatten(normed, -1, (stack.architecture.width, -1))
    return functional.glu(groups).relu_().sum(2)  # Eqs. 2 and 3: glu is value * sigmoid(gate).
