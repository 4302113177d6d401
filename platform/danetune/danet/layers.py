"""The abstract layer (Eqs. 1 to 3), with its masks folded into its weights."""

import math
from collections.abc import Callable
from functools import partial

import torch
from entmax import entmax15
from torch import Tensor, nn
from torch.nn import functional

from danetune.danet.architecture import BankShape
from danetune.danet.norm import EPS, ghost_norm


def paper_deviation(shape: BankShape, width: int) -> float:
    """The deviation of the initial weights, as the paper's authors draw them."""
    m, d = shape.inputs, shape.outputs
    return math.sqrt(2 * math.sqrt(width / m) * (m + 2 * d) / (m + 2 * width * d))


class LayerBank(nn.Module):
    """Abstract layers of one size, whose parameters are stacked.

    So the calls to entmax, and the tensors that an optimiser loops over, do not grow with depth.

    mask_logits: [layers, width, inputs]. weight: [layers, 2, width, outputs, inputs], with the
    value's W2 before the gate's W1. The norm's tensors: [layers, 2 * width * outputs], in that
    same order.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self, shape: BankShape, width: int, deviation: float | None, dropout: float
    ) -> None:
        super().__init__()
        self.width = width
        self.dropout = dropout
        weight = torch.randn(shape.layers, 2, width, shape.outputs, shape.inputs)
        units = (shape.layers, 2 * width * shape.outputs)
        self.mask_logits = nn.Parameter(torch.rand(shape.layers, width, shape.inputs))
        self.weight = nn.Parameter(weight * (deviation or paper_deviation(shape, width)))
        self.gain = nn.Parameter(torch.ones(units))
        self.bias = nn.Parameter(torch.zeros(units))
        self.register_buffer("running_mean", torch.zeros(units))
        self.register_buffer("running_var", torch.ones(units))

    def masks(self) -> Tensor:
        """M of Eq. 1: [layers, width, inputs]. A logit that is not finite gives NaN."""
        # entmax indexes out of range on NaN, and checking first would make the host wait for the
        # device. So it gets finite logits, and 0 * NaN puts the fault back afterwards.
        masks: Tensor = entmax15(self.mask_logits.nan_to_num(0.0, 0.0, 0.0), dim=-1)
        return masks + 0 * self.mask_logits.detach()

    def folded_weight(self) -> Tensor:
        """W' of Eq. 4, since W (M * f) = (W * M) f: [layers, 2 * width * outputs, inputs]."""
        return (self.weight * self.masks()[:, None, :, None, :]).flatten(1, 3)

    def layers(self) -> list[Callable[[Tensor], Tensor]]:
        """Each layer as a function from [rows, ghosts, inputs] to [rows, ghosts, outputs]."""
        stacked = zip(self.folded_weight(), self.gain, self.bias, strict=True)
        return [partial(self._layer, index, *tensors) for index, tensors in enumerate(stacked)]

    def _layer(self, index: int, weight: Tensor, gain: Tensor, bias: Tensor, x: Tensor) -> Tensor:
        mean, var = self.running_mean[index], self.running_var[index]
        products = functional.linear(functional.dropout(x, self.dropout, self.training), weight)
        if self.training:
            normed = ghost_norm(products, gain, bias, mean, var)
        else:
            normed = functional.batch_norm(products[:, 0], mean, var, gain, bias, eps=EPS)[:, None]
        groups = functional.glu(normed).relu_()  # Eq. 2: glu is value * sigmoid(gate).
        return torch.unflatten(groups, -1, (self.width, -1)).sum(2)  # Eq. 3
