"""A trainable DANet that is monotone by construction. `monotone_head` has the formula."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from danetune.danet.architecture import Architecture
from danetune.danet.network import DANet
from danetune.families.danet.monotone_head import EXTRA_OUTPUTS, UNITS, MonotoneHead, unit_bounds

# The head's learning rate, as a multiple of the network's. Its weights do not decay.
HEAD_RATE = 4.0
# A hidden unit is scaled by this over the number of units: weights of one sign do not cancel.
_UNIT_GAIN = 6.0


class _Head(nn.Module):
    """Each weight is the absolute value of a parameter, so none is ever below 0."""

    bounds: Tensor

    def __init__(self, inputs: int, outputs: int, *, logits: bool) -> None:
        super().__init__()
        # Of two logits, only the last is moved.
        self._unmoved = int(logits)
        moved = outputs - self._unmoved
        # A heavy tail gives each unit a few inputs of its own, where they would all be one mean.
        self.first = nn.Parameter(0.3 * torch.randn(inputs, UNITS) ** 3)
        # One for all of an input's weights, so that a useless input is quickly turned off.
        self.log_scales = nn.Parameter(torch.zeros(inputs, 1))
        self.second = nn.Parameter(0.3 * torch.randn(UNITS, UNITS) ** 3)
        self.bias = nn.Parameter(0.5 * torch.randn(UNITS))
        self.last = nn.Parameter(torch.full((UNITS, moved), 0.2))
        self.direct = nn.Parameter(torch.full((inputs, moved), 0.05))
        bounds = torch.tensor(unit_bounds(UNITS), dtype=torch.float32)
        self.register_buffer("bounds", bounds, persistent=False)

    def _weights(self) -> list[Tensor]:
        """The fields of a `MonotoneHead`."""
        scales = self.log_scales.exp() * len(self.first) ** -0.5
        first, direct = (w.abs() * scales for w in (self.first, self.direct))
        second, last = (w.abs() * (_UNIT_GAIN / UNITS) for w in (self.second, self.last))
        if self._unmoved:
            last, direct = (functional.pad(w, (self._unmoved, 0)) for w in (last, direct))
        return [first, second, self.bias, last, direct]

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        first, second, bias, last, direct = self._weights()
        base, shifts, gates = context.split_with_sizes([last.shape[1], UNITS, UNITS], dim=1)
        h = torch.addmm(shifts, x, first).clamp(*self.bounds)
        h = torch.addmm(bias, h, second).clamp(*self.bounds)
        gates = (gates + (gates * gates + 4).sqrt()) / 2
        return torch.addmm(torch.addmm(base, x, direct), gates * h, last)

    def compiled(self) -> MonotoneHead:
        return MonotoneHead(*(w.detach().cpu().numpy().copy() for w in self._weights()))


class MonotoneDANet(DANet):
    """Its first `constrained` inputs go to the head. `architecture` describes the rest."""

    def __init__(self, architecture: Architecture, constrained: int, *, logits: bool) -> None:
        super().__init__(architecture)
        self.monotone = _Head(constrained, architecture.outputs - EXTRA_OUTPUTS, logits=logits)
        self._widths = [constrained, architecture.inputs]

    def forward(self, x: Tensor) -> Tensor:
        constrained, free = x.split_with_sizes(self._widths, dim=1)
        return self.monotone.forward(constrained, super().forward(free))
