"""The base of the networks that DANet is compared with."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from danetune.families.neural.sizes import RivalParams, Shape

Params = TypeVar("Params", bound=RivalParams)
# On a CPU a batch is split into passes (micro-batches) of about this many activations, to stay near
# the cache. Each pass also has a cost per weight, so a net with many weights takes larger passes.
_PASS_ACTIVATIONS, _PASS_ACTIVATIONS_PER_WEIGHT = 2**21, 16


class Rival(nn.Module, Generic[Params]):
    """A subclass defines `predict`. `trainer.Net` describes the methods of training."""

    def __init__(self, params: Params, shape: Shape) -> None:
        super().__init__()
        self.params, self.size = params, params.size(shape)
        limit = max(_PASS_ACTIVATIONS, _PASS_ACTIVATIONS_PER_WEIGHT * self.size.weights)
        self.pass_rows = 1 << (limit // self.size.activations).bit_length()

    def predict(self, x: Tensor) -> Tensor:
        """[rows, inputs] to logits or a value, [rows, outputs]."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """`predict`, for any number of rows in no more memory than training takes."""
        rows = self.pass_rows if x.is_cpu else self.params.batch_size
        return torch.cat([self.predict(piece) for piece in torch.split(x, rows)])

    def zero_weights(self) -> int:
        """How many weights feature selection has set to zero, which prediction does not need."""
        return 0

    def start(self, x: Tensor) -> None:
        """Data-dependent initialisation, which most nets do not have."""

    def learn(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        return self.predict(x), None

    def rates(self) -> Mapping[nn.Parameter, float]:
        return {}

    def passes(self, rows: int) -> list[slice]:
        count = max(rows // self.pass_rows, 1)
        return [slice(*ends) for ends in pairwise(rows * cut // count for cut in range(count + 1))]
