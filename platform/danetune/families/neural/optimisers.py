"""The recipes' optimisers and schedules."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from danetune.families.neural.gpu.muon import BatchedMuon
from danetune.families.neural.muon import Matrices, muon_for
from danetune.families.neural.params import NetParams

State = dict[Tensor, dict[str, Tensor]]
# A CUDA graph reads the learning rate from a tensor, so that it can change between replays.
Rate = float | Tensor
_MOMENTS, _QH_COUNTERS = ("exp_avg", "exp_avg_sq"), ("beta1_weight", "beta2_weight")
_EPS = 1e-8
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


class _Group(NamedTuple):
    """Parameters that share a multiple of the learning rate, and a weight decay."""

    parameters: list[nn.Parameter]
    multiple: float
    decay: float


class _Rule(NamedTuple):
    """`update` takes parameters, their gradients, their state by name, the rate and the decay.

    Beside the two moments, the state has the scalars that are named in `counters`.
    """

    update: Callable[[list[Tensor], list[Tensor], dict[str, list[Tensor]], Rate, float], None]
    counters: tuple[str, ...]


def _adamw(
    beta2: float,
    parameters: list[Tensor],
    gradients: list[Tensor],
    state: dict[str, list[Tensor]],
    rate: Rate,
    decay: float,
) -> None:
    """torch's fused AdamW, without the class around it, which takes two seconds to import.

    Its functional form is skipped too: that takes longer to sort its tensors than to update them.
    """
    steps = state["step"]
    # A CPU would make a tensor of the 1 for each parameter.
    ones = [steps[0].new_ones(())] * len(steps) if steps[0].is_cpu else 1
    torch._foreach_add_(steps, ones)
    tensors = parameters, gradients, state["exp_avg"], state["exp_avg_sq"], (), steps
    options = {"amsgrad": False, "maximize": False, "eps": _EPS, "weight_decay": decay}
    torch._fused_adamw_(*tensors, lr=rate, beta1=0.9, beta2=beta2, **options)  # type: ignore[call-overload]


def _qhadam(
    nu: float,
    betas: tuple[float, float],
    parameters: list[Tensor],
    gradients: list[Tensor],
    state: dict[str, list[Tensor]],
    rate: Rate,
    decay: float,
) -> None:
    """QHAdam (Ma and Yarats, 2019) with nu2 = 1, and its weight decay in the gradient.

    Its authors' package counts in Python's floats, which a CUDA graph would keep as they were.
    """
    gradients = list(torch._foreach_add(gradients, parameters, alpha=decay))
    observed = gradients, list(torch._foreach_mul(gradients, gradients))
    for moment, counter, beta, new in zip(_MOMENTS, _QH_COUNTERS, betas, observed, strict=True):
        # A weighted mean, with the sum of its weights so far.
        torch._foreach_mul_(state[counter], beta)
        torch._foreach_add_(state[counter], 1)
        changes = torch._foreach_sub(new, state[moment])
        torch._foreach_mul_(changes, state[counter][0].reciprocal())
        torch._foreach_add_(state[moment], changes)
    torch._foreach_lerp_(gradients, state["exp_avg"], nu)
    roots = torch._foreach_sqrt(state["exp_avg_sq"])
    torch._foreach_add_(roots, _EPS)
    torch._foreach_mul_(gradients, rate)
    torch._foreach_addcdiv_(parameters, gradients, roots, value=-1)


_RULES = {
    "adamw": _Rule(partial(_adamw, 0.95), ("step",)),
    "muon": _Rule(partial(_adamw, 0.95), ("step",)),
    "adam": _Rule(partial(_adamw, 0.999), ("step",)),
    "qhadam": _Rule(partial(_qhadam, 0.8, (0.9, 0.999)), _QH_COUNTERS),
    "qhadam_node": _Rule(partial(_qhadam, 0.7, (0.95, 0.998)), _QH_COUNTERS),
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
        self._matrices, self._rule = matrices, _RULES[params.optimizer]
        self._muons = {parameter: muon_for(parameter, own) for parameter, own in matrices.items()}
        ordinary = [p for p in self._parameters if p not in rate_multipliers and p not in matrices]
        decay = params.weight_decay if params.optimizer.startswith("qh") else 0.0
        self._groups = [_Group(ordinary, 1.0, params.weight_decay)]
        for multiple in sorted(set(rate_multipliers.values())):
            chosen = [p for p in rate_multipliers if rate_multipliers[p] == multiple]
            self._groups.append(_Group(chosen, multiple, decay))
        self.state: State = {p: {"momentum": torch.zeros_like(p)} for p in matrices}
        for parameter in (p for group in self._groups for p in group.parameters):
            self.state[parameter] = {name: torch.zeros_like(parameter) for name in _MOMENTS}
            self.state[parameter] |= {name: parameter.new_zeros(()) for name in self._rule.counters}

    @cached_property
    def _batched_muon(self) -> BatchedMuon:
        return BatchedMuon(self._matrices)

    @torch.no_grad()
    def update(self, rate: Rate) -> None:
        """One step on the parameters' gradients, which it then clears."""
        gradients = {p: p.grad for p in self._parameters if p.grad is not None}
        _clip(list(gradients.values()))
        decay, momenta = self._params.weight_decay, [self.state[p]["momentum"] for p in self._muons]
        if not isinstance(rate, Tensor):
            for muon, momentum in zip(self._muons.values(), momenta, strict=True):
                muon(momentum, rate, decay)
        elif momenta:
            self._batched_muon(momenta, rate, decay)
        for parameters, multiple, decay in self._groups:
            if used := [parameter for parameter in parameters if parameter in gradients]:
                state = {name: [self.state[p][name] for p in used] for name in self.state[used[0]]}
                own_rate = rate if multiple == 1 else rate * multiple
                self._rule.update([*used], [gradients[p] for p in used], state, own_rate, decay)
        for parameter in self._parameters:
            parameter.grad = None
