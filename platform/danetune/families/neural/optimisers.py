"""The recipes' optimisers and schedules."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from qhoptim.pyt import QHAdam
from torch import Tensor, nn

from danetune.families.neural.muon import Matrices, muon_for
from danetune.families.neural.params import NetParams

State = dict[Tensor, dict[str, Any]]
_MAX_GRADIENT_NORM = 2.0
_WARM_UP = 0.1


def rate_factor(params: NetParams, progress: float, epoch: int) -> float:
    """The current learning rate as a fraction of the peak."""
    if params.schedule == "constant":
        return 1.0
    if params.schedule == "decay":
        return float(0.95 ** (epoch // 20))
    if progress < _WARM_UP:
        return 0.04 + 0.96 * (1 - math.cos(math.pi * progress / _WARM_UP)) / 2
    return (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2


def _clip(gradients: list[Tensor]) -> None:
    """As torch's `clip_grad_norm_`. A CPU can read the norm at no cost, and so skip most of it."""
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    if not (norm.is_cpu and norm.item() < _MAX_GRADIENT_NORM):
        torch._foreach_mul_(gradients, (_MAX_GRADIENT_NORM / (norm + 1e-6)).clamp_(max=1))


class _AdamW:
    """torch's fused AdamW, without the class around it, which takes two seconds to import.

    Its functional form is skipped too: that takes longer to sort its tensors than to update them.
    """

    def __init__(self, groups: list[dict[str, Any]], beta2: float) -> None:
        self.param_groups, self._beta2 = groups, beta2
        self.state: State = {
            parameter: {
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
                "step": parameter.new_zeros(()),
            }
            for group in groups
            for parameter in group["params"]
        }

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            used = [parameter for parameter in group["params"] if parameter.grad is not None]
            if not used:
                continue
            steps = [self.state[parameter]["step"] for parameter in used]
            torch._foreach_add_(steps, [steps[0].new_ones(())] * len(steps))
            torch._fused_adamw_(
                used,
                [parameter.grad for parameter in used],
                [self.state[parameter]["exp_avg"] for parameter in used],
                [self.state[parameter]["exp_avg_sq"] for parameter in used],
                [],
                steps,
                amsgrad=False,
                beta1=0.9,
                beta2=self._beta2,
                lr=group["lr"],
                weight_decay=group["weight_decay"],
                eps=1e-8,
                maximize=False,
            )


_OPTIMISERS: dict[str, Callable[[list[dict[str, Any]]], _AdamW | QHAdam]] = {
    "adamw": partial(_AdamW, beta2=0.95),
    "muon": partial(_AdamW, beta2=0.95),
    "adam": partial(_AdamW, beta2=0.999),
    "qhadam": partial(QHAdam, nus=(0.8, 1.0)),
    "qhadam_node": partial(QHAdam, nus=(0.7, 1.0), betas=(0.95, 0.998)),
}


class Optimiser:
    """`rate_multipliers` scales some parameters' learning rates. AdamW does not decay those.

    Muon updates the parameters in `matrices`, and AdamW the others.
    """

    def __init__(
        self,
        model: nn.Module,
        params: NetParams,
        rate_multipliers: Mapping[nn.Parameter, float],
        matrices: Mapping[nn.Parameter, Matrices] | None = None,
    ) -> None:
        self._params, self._parameters = params, list(model.parameters())
        matrices = matrices if matrices and params.optimizer == "muon" else {}
        self._muons = {parameter: muon_for(parameter, own) for parameter, own in matrices.items()}
        ordinary = [p for p in self._parameters if p not in rate_multipliers and p not in matrices]
        decay = params.weight_decay if params.optimizer.startswith("qh") else 0.0
        groups = [{"params": ordinary, "multiple": 1.0, "weight_decay": params.weight_decay}]
        for multiple in sorted(set(rate_multipliers.values())):
            chosen = [
                parameter
                for parameter in rate_multipliers
                if rate_multipliers[parameter] == multiple
            ]
            groups.append({"params": chosen, "multiple": multiple, "weight_decay": decay})
        self._inner = _OPTIMISERS[params.optimizer](groups)
        for parameter in matrices:
            self.state[parameter] = {"momentum": torch.zeros_like(parameter)}

    @property
    def state(self) -> State:
        """Each parameter's moments and counters, to read or to replace."""
        return self._inner.state

    def step(self, progress: float, epoch: int) -> None:
        rate = self._params.learning_rate * rate_factor(self._params, progress, epoch)
        for group in self._inner.param_groups:
            group["lr"] = rate * group["multiple"]
        _clip([parameter.grad for parameter in self._parameters if parameter.grad is not None])
        for parameter, muon in self._muons.items():
            muon(self.state[parameter]["momentum"], rate, self._params.weight_decay)
        with warnings.catch_warnings():
            # qhoptim calls add_ with its arguments in their old order.
            warnings.filterwarnings("ignore", "This overload of")
            self._inner.step()
        for parameter in self._parameters:
            parameter.grad = None
