"""Muon (Jordan et al., 2024): a step along the orthogonalised momentum."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# Views a parameter, or a tensor of its shape, as stacks of matrices, each [count, rows, columns].
Matrices = Callable[[Tensor], Sequence[Tensor]]

_MOMENTUM = 0.9
# A quintic that takes singular values from (0, 1] to near 1 in a few iterations.
_LINEAR, _CUBIC, _QUINTIC, _ITERATIONS = 3.4445, -4.775, 2.0315, 4
# The root mean square of a typical step of AdamW, so that one rate serves both (Liu et al., 2025).
_STEP_SIZE = 0.2


def one_matrix(weight: Tensor) -> list[Tensor]:
    return [weight[None]]


def orthogonalised(x: Tensor) -> Tensor:
    """By Newton-Schulz iteration. x: [count, rows, columns], cheapest with rows <= columns."""
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = torch.bmm(x, x.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        x = torch.baddbmm(x, polynomial, x, beta=_LINEAR)
    return x


@torch.no_grad()
def muon_step(
    parameter: Tensor, momentum: Tensor, matrices: Matrices, rate: float, decay: float
) -> None:
    if (gradient := parameter.grad) is None:
        return
    nesterov = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
    parameter.mul_(1 - rate * decay)
    for weight, direction in zip(matrices(parameter), matrices(nesterov), strict=True):
        if weight.shape[1] > weight.shape[2]:
            weight, direction = weight.mT, direction.mT
        size = _STEP_SIZE * math.sqrt(weight.shape[2])
        weight.add_(orthogonalised(direction), alpha=-rate * size)
