"""Faster dropout for CPUs, where sampling torch's mask costs more than a matrix product."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Module):
    """Each random 64-bit integer masks four units, so the rate is a multiple of 1 / 65,536."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._dropped = int(rate * _LEVELS)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self._dropped):
            return x
        draws = x.new_empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[: x.numel()].view(x.shape).to(x.dtype)
        return x * levels.ge_(self._dropped - _LEVELS // 2).mul_(
            _LEVELS / (_LEVELS - self._dropped)
        )
