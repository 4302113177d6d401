"""The parameters of a DANet's blocks, flat, so that no step's overhead grows with the depth."""

import math

import numpy as np
import torch
from entmax import entmax15
from torch import Tensor, nn

from danetune.danet import layout
from danetune.danet.architecture import EPS, Architecture, BankShape, Role


def paper_deviation(shape: BankShape, width: int) -> float:
    """The deviation of the initial weights, as the paper's authors draw them."""
    m, d = shape.inputs, shape.outputs
    return math.sqrt(2 * math.sqrt(width / m) * (m + 2 * d) / (m + 2 * width * d))


def sorted_entmax(logits: Tensor, dim: int) -> Tensor:
    """1.5-entmax. A logit that is not finite gives NaN."""
    # entmax indexes out of range on NaN, and checking first would make the host wait for the
    # device. So it gets finite logits, and 0 * NaN puts the fault back afterwards.
    shares: Tensor = entmax15(logits.nan_to_num(0.0, 0.0, 0.0), dim=dim)
    return shares + 0 * logits.detach()


class Stack(nn.Module):
    """`layout` gives the shapes within each tensor. All but the first two are the norms'.

    learned_inputs: [inputs], false for those that need no gradient. The kernels give them 0.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.learned_inputs = np.ones(architecture.inputs, bool)
        weight, units = (
            torch.randn(layout.size(architecture, "weight")),
            layout.size(architecture, "norm"),
        )
        for role, bank in self.banks(weight, "weight").items():
            paper = paper_deviation(architecture.banks[role], architecture.width)
            bank.mul_(architecture.weight_deviation or paper)
        logits = architecture.mask_spread * torch.rand(layout.size(architecture, "mask"))
        self.mask_logits = nn.Parameter(logits)
        self.weight = nn.Parameter(weight)
        self.gain = nn.Parameter(torch.ones(units))
        self.bias = nn.Parameter(torch.zeros(units))
        self.register_buffer("running_mean", torch.zeros(units))
        self.register_buffer("running_var", torch.ones(units))

    def banks(self, flat: Tensor, kind: layout.Kind) -> dict[Role, Tensor]:
        """Views of a flat tensor, one for each role."""
        shapes = layout.shapes(self.architecture, kind)
        parts = torch.split_with_sizes(flat, [math.prod(shape) for shape in shapes.values()])
        return {role: part.view(shapes[role]) for role, part in zip(shapes, parts, strict=True)}

    def masks(self) -> dict[Role, Tensor]:
        """M of Eq. 1: [layers, width, inputs]."""
        banks = self.banks(self.mask_logits, "mask")
        return {role: sorted_entmax(logits, -1) for role, logits in banks.items()}

    def shortcut_noise(self, x: Tensor) -> Tensor | None:
        """Dropout's factors for each shortcut's input, [layers, rows, inputs], if it has any.

        The forms that a GPU runs both draw them here, so that they can be compared.
        """
        bank, rate = self.architecture.banks.get("shortcut"), self.architecture.shortcut_dropout
        if not (bank and rate and self.training):
            return None
        return x.new_empty(bank.layers, *x.shape).bernoulli_(1 - rate).div_(1 - rate)

    def trained_norm(self) -> tuple[Tensor, Tensor]:
        """The norms in evaluation, as a scale and a bias for each product (Eq. 5)."""
        scale = self.gain * torch.rsqrt(self.running_var + EPS)
        return scale, self.bias - self.running_mean * scale
