"""NODE's layers. Rows are the last axis throughout, so that every small product is vectorised."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from danetune.families.neural.rival import Rival
from danetune.families.neural.sizes import Shape
from danetune.families.node import Forest, NODEParams
from danetune.families.node.entmax import entmax, entmoid

_MIN_TEMPERATURE = 1e-6


def _leaf_weights(gates: tuple[Tensor, ...]) -> Tensor:
    """The outer product of each [1 - gate, gate]. Gates of [trees, 1, rows] to [trees, 2^n, rows].

    The first gate is the lowest bit of a leaf's number.
    """
    weights = torch.cat([1 - gates[0], gates[0]], 1)
    for gate in gates[1:]:
        right = weights * gate
        weights = torch.cat([weights - right, right], 1)
    return weights


class Trees(nn.Module):
    """One layer of oblivious trees: all the nodes of one level share a split."""

    def __init__(self, forest: Forest) -> None:
        super().__init__()
        self.forest, splits = forest, forest.depth * forest.trees
        self.logits = nn.Parameter(torch.rand(forest.inputs, splits))
        self.thresholds = nn.Parameter(torch.zeros(splits, 1))
        self.log_temperatures = nn.Parameter(torch.zeros(splits, 1))
        self.responses = nn.Parameter(torch.randn(forest.trees, forest.outputs, 2**forest.depth))
        self._cached_splits: tuple[Tensor, Tensor] | None = None

    def train(self, mode: bool = True) -> Self:
        self._cached_splits = None
        return super().train(mode)

    def start(self, x: Tensor) -> None:
        """Put each threshold at a random row's value, and every row within the gates' slope."""
        values = entmax(self.logits).T @ x
        rows = torch.randint(x.shape[1], self.thresholds.shape, device=x.device)
        self.thresholds.copy_(values.gather(1, rows))
        farthest = (values - self.thresholds).abs().amax(1, keepdim=True)
        self.log_temperatures.copy_((farthest + _MIN_TEMPERATURE).log())

    def _splits(self) -> tuple[Tensor, Tensor]:
        """(entmax(F) x - b) / tau as one affine map: [splits, 1] and [splits, inputs]."""
        if self._cached_splits is not None:
            return self._cached_splits
        sharpness = torch.exp(-self.log_temperatures)
        affine = -self.thresholds * sharpness, entmax(self.logits).T * sharpness
        # Predicting one row would otherwise be nearly all entmax.
        self._cached_splits = None if self.training else affine
        return affine

    def forward(self, x: Tensor) -> Tensor:
        """[inputs, rows] to [trees, outputs, rows]: the weighted sum of the leaves' responses.

        The leaf weights are an outer product, so its two halves can be applied one after the other,
        and no tensor holds every leaf of every row.
        """
        forest, far, rows = self.forest, self.forest.far_splits, x.shape[1]
        bias, weights = self._splits()
        gates = entmoid(torch.addmm(bias, weights, x))
        levels = gates.view(forest.depth, forest.trees, 1, rows).unbind()
        responses = self.responses.view(forest.trees, forest.outputs * 2**far, -1)
        partial = responses @ _leaf_weights(levels[: forest.depth - far])
        if not far:
            return partial
        partial = partial.view(forest.trees, forest.outputs, 2**far, rows)
        return (partial * _leaf_weights(levels[-far:])[:, None]).sum(2)


class NODE(Rival[NODEParams]):
    def __init__(self, params: NODEParams, shape: Shape) -> None:
        super().__init__(params, shape)
        self._outputs = shape.outputs
        self._layers = [Trees(forest) for forest in params.forests(shape)]
        self.layers = nn.ModuleList(self._layers)

    def start(self, x: Tensor) -> None:
        x = x.T
        for layer in self._layers:
            layer.start(x)
            outputs = [layer(piece).flatten(0, 1) for piece in torch.split(x, self.pass_rows, 1)]
            x = torch.cat([x, torch.cat(outputs, 1)])

    def predict(self, x: Tensor) -> Tensor:
        """Each layer sees the inputs and all earlier trees. The result is the mean of all trees."""
        x, means = x.T, []
        for layer in self._layers:
            outputs = layer(x)
            means.append(outputs[:, : self._outputs].mean(0))
            if layer is not self._layers[-1]:
                x = torch.cat([x, outputs.flatten(0, 1)])
        return torch.stack(means).mean(0).T

    def zero_weights(self) -> int:
        return sum(int((entmax(layer.logits) == 0).sum()) for layer in self._layers)

    def rates(self) -> Mapping[nn.Parameter, float]:
        rates = {layer.logits: self.params.choice_rate for layer in self._layers}
        return rates | {layer.responses: self.params.response_rate for layer in self._layers}
