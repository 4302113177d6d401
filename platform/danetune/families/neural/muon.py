"""Muon (Jordan et al., 2024): a step along the orthogonalised momentum."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from danetune.danet.network import suits_kernels

# Views all of a parameter, or of a tensor of its shape, as contiguous stacks of matrices, each
# [count, rows, columns].
Matrices = Callable[[Tensor], Sequence[Tensor]]

MOMENTUM = 0.9
# A quintic that takes singular values from (0, 1] to near 1 in a few iterations.
LINEAR, CUBIC, QUINTIC, ITERATIONS = 3.4445, -4.775, 2.0315, 4
# The root mean square of a typical step of AdamW, so that one rate serves both (Liu et al., 2025).
STEP_SIZE = 0.2
SMALLEST_NORM = 1e-12


def one_matrix(weight: Tensor) -> list[Tensor]:
    return [weight[None]]


def orthogonalised(x: Tensor) -> Tensor:
    """By Newton-Schulz iteration. x: [count, rows, columns], cheapest with rows <= columns."""
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_(min=SMALLEST_NORM)
    for _ in range(ITERATIONS):
        gram = torch.bmm(x, x.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        x = torch.baddbmm(x, polynomial, x, beta=LINEAR)
    return x


def muon_for(parameter: Tensor, matrices: Matrices) -> Callable[[Tensor, float, float], None]:
    """The parameter's step, as a function of its momentum, the rate and the weight decay."""
    if suits_kernels(parameter):
        from danetune.families.neural.kernels.muon import FusedMuon

        return FusedMuon(parameter, matrices)
    return partial(muon_step, parameter, matrices)


@torch.no_grad()
def muon_step(
    parameter: Tensor, matrices: Matrices, momentum: Tensor, rate: float, decay: float
) -> None:
    if (gradient := parameter.grad) is None:
        return
    nesterov = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
    parameter.mul_(1 - rate * decay)
    for weight, direction in zip(matrices(parameter), matrices(nesterov), strict=True):
        if weight.shape[1] > weight.shape[2]:
            weight, direction = weight.mT, direction.mT
        size = STEP_SIZE * math.sqrt(weight.shape[2])
        weight.add_(orthogonalised(direction), alpha=-rate * size)
