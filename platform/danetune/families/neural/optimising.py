"""The two recipes' optimisers and schedules."""

import math
import warnings
from collections.abc import Mapping

import torch
from qhoptim.pyt import QHAdam
from torch import nn

from danetune.families.neural.params import NetParams

_LARGEST_GRADIENT = 2.0
_WARM_UP = 0.1


def rate_factor(params: NetParams, progress: float, epoch: int) -> float:
    """The share of the peak learning rate in force."""
    if params.schedule == "decay":
        return float(0.95 ** (epoch // 20))
    if progress < _WARM_UP:
        return 0.04 + 0.96 * (1 - math.cos(math.pi * progress / _WARM_UP)) / 2
    return (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2


class Optimiser:
    """`special` gives some parameters their own multiple of the rate, and no decay under AdamW."""

    def __init__(
        self, model: nn.Module, params: NetParams, special: Mapping[nn.Parameter, float]
    ) -> None:
        self._params, self._parameters = params, list(model.parameters())
        ordinary = [parameter for parameter in self._parameters if parameter not in special]
        decay = 0.0 if params.optimizer == "adamw" else params.weight_decay
        groups = [{"params": ordinary, "multiple": 1.0, "weight_decay": params.weight_decay}]
        for multiple in sorted(set(special.values())):
            chosen = [parameter for parameter in special if special[parameter] == multiple]
            groups.append({"params": chosen, "multiple": multiple, "weight_decay": decay})
        self.inner: torch.optim.Optimizer = (
            torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)
            if params.optimizer == "adamw"
            else QHAdam(groups, nus=(0.8, 1.0))
        )

    def step(self, progress: float, epoch: int) -> None:
        rate = self._params.learning_rate * rate_factor(self._params, progress, epoch)
        for group in self.inner.param_groups:
            group["lr"] = rate * group["multiple"]
        nn.utils.clip_grad_norm_(self._parameters, _LARGEST_GRADIENT, foreach=True)
        with warnings.catch_warnings():
            # qhoptim calls add_ with its arguments in their old order.
            warnings.filterwarnings("ignore", "This overload of")
            self.inner.step()
        self.inner.zero_grad()
