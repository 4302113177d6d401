"""Muon for all of a net's matrices at once. Padding with zeros does not change its iteration."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from danetune.families.neural.muon import MOMENTUM, STEP_SIZE, Matrices, orthogonalised

# A product of so many multiply-adds takes a GPU about as long as one more launch would.
_LAUNCH_COST = 2**27


def _padded_shape(stacks: Sequence[Tensor]) -> tuple[int, int, int]:
    """In multiples of 8, which cuBLAS's fastest kernels need."""
    rows, columns = (-(-max(stack.shape[axis] for stack in stacks) // 8) * 8 for axis in (1, 2))
    return sum(map(len, stacks)), rows, columns


def _cost(stacks: Sequence[Tensor]) -> int:
    count, rows, columns = _padded_shape(stacks)
    return _LAUNCH_COST + count * rows * rows * columns


def _buckets(stacks: Sequence[Tensor]) -> list[list[Tensor]]:
    """Stacks of [count, rows, columns], joined wherever the padding costs less than a launch."""
    buckets: list[list[Tensor]] = []
    for stack in sorted(stacks, key=lambda stack: stack.shape[1:]):
        if buckets and _cost([*buckets[-1], stack]) <= _cost(buckets[-1]) + _cost([stack]):
            buckets[-1].append(stack)
        else:
            buckets.append([stack])
    return buckets


class BatchedMuon:
    """The parameters' cells are numbered in turn, and one more after them is the padding's zero."""

    def __init__(self, matrices: Mapping[nn.Parameter, Matrices]) -> None:
        self._parameters: list[Tensor] = list(matrices)
        self._sizes = [parameter.numel() for parameter in matrices]
        cells, device = sum(self._sizes), self._parameters[0].device
        numbers = torch.arange(cells, device=device).split_with_sizes(self._sizes)
        stacks = [
            stack.mT if stack.shape[1] > stack.shape[2] else stack
            for (parameter, views), own in zip(matrices.items(), numbers, strict=True)
            for stack in views(own.view_as(parameter))
        ]
        self._zero, self._scales = torch.zeros(1, device=device), torch.empty(cells, device=device)
        for stack in stacks:
            self._scales[stack] = STEP_SIZE * math.sqrt(stack.shape[2])
        self._buckets = []
        for bucket in _buckets(stacks):
            _, rows, columns = _padded_shape(bucket)
            margins = [(0, columns - stack.shape[2], 0, rows - stack.shape[1]) for stack in bucket]
            padded = (
                functional.pad(s, m, value=cells) for s, m in zip(bucket, margins, strict=True)
            )
            self._buckets.append(torch.cat(list(padded)))
        # Where each cell lies in the buckets. The padding has the highest number, so it sorts last.
        self._places = torch.cat([bucket.flatten() for bucket in self._buckets]).argsort()[:cells]

    @torch.no_grad()
    def __call__(self, momenta: list[Tensor], rate: Tensor, decay: float) -> None:
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        nesterov = torch._foreach_lerp(gradients, momenta, MOMENTUM)
        flat = torch.cat([*(each.flatten() for each in nesterov), self._zero])
        parts = [orthogonalised(flat.take(bucket)).flatten() for bucket in self._buckets]
        steps = (torch.cat(parts) if parts[1:] else parts[0]).take(self._places).mul_(self._scales)
        pairs = zip(steps.split_with_sizes(self._sizes), self._parameters, strict=True)
        shaped = [step.view_as(parameter) for step, parameter in pairs]
        torch._foreach_add_(shaped, self._parameters, alpha=decay)
        steps.mul_(rate)
        torch._foreach_sub_(self._parameters, shaped)
