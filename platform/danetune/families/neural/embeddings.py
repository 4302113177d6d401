"""Learned input layers. Each one compiles to a primitive, and so moves into the saved encoder."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from danetune.families.neural.params import NetParams
from danetune.features.encoder import Block, Encoder
from danetune.features.primitives import Gather, Periodic

_COSINES = 16
_LEVEL_DEVIATION = 0.1


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


class _Unchanged(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        return x

    def compiled(self) -> Block:
        return self.block


class _Periodic(_Unchanged):
    """Each number, and a few mixtures of its cosines (Gorishniy et al., 2022)."""

    def __init__(self, block: Block, mixtures: int, frequency: float) -> None:
        super().__init__(block)
        shape = (block.width, _COSINES)
        self.frequencies = nn.Parameter(frequency * torch.randn(shape))
        self.phases = nn.Parameter(2 * math.pi * torch.rand(shape))
        self.mixtures = nn.Parameter(torch.randn(*shape, mixtures) / math.sqrt(_COSINES))

    def forward(self, x: Tensor) -> Tensor:
        """[rows, n] to [rows, n * (1 + mixtures)]."""
        rates = 2 * math.pi * self.frequencies[:, None]
        waves = torch.addcmul(self.phases[:, None], x.T[:, :, None], rates).cos()
        return torch.cat([x[:, :, None], (waves @ self.mixtures).transpose(0, 1)], 2).flatten(1)

    def compiled(self) -> Block:
        step = Periodic(*map(_array, (2 * math.pi * self.frequencies, self.phases, self.mixtures)))
        width = self.block.width * (1 + self.mixtures.shape[2])
        return Block(self.block.columns, (*self.block.steps, step), "plain", width)


class _Levels(_Unchanged):
    """A learned vector for each level."""

    starts: Tensor

    def __init__(self, block: Block, size: int) -> None:
        super().__init__(block)
        self.register_buffer("starts", torch.tensor([0, *block.sizes[:-1]]).cumsum(0))
        table = _LEVEL_DEVIATION * torch.randn(sum(block.sizes), size)
        # Code 0 may have no training row, and an unseen level should then say nothing.
        self.table = nn.Parameter(table.index_fill_(0, self.starts, 0))

    def forward(self, codes: Tensor) -> Tensor:
        """[rows, n] to [rows, n * size]."""
        return nn.functional.embedding(codes.long() + self.starts, self.table).flatten(1)

    def compiled(self) -> Block:
        step = Gather(_array(self.table), _array(self.starts))
        width = self.block.width * self.table.shape[1]
        return Block(self.block.columns, (*self.block.steps, step), "plain", width)


class Embeddings(nn.Module):
    """From an encoder's outputs to a net's inputs."""

    def __init__(self, encoder: Encoder, params: NetParams) -> None:
        super().__init__()
        self._encoder, self._spans = encoder, encoder.spans
        self._layers = [self._layer(block, params) for block in encoder.blocks]
        self.layers = nn.ModuleList(self._layers)

    @staticmethod
    def _layer(block: Block, params: NetParams) -> _Unchanged:
        if block.role == "code":
            return _Levels(block, params.embedding)
        if block.role == "number" and params.periodic:
            return _Periodic(block, params.periodic, params.frequency)
        return _Unchanged(block)

    def forward(self, x: Tensor) -> Tensor:
        pairs = zip(self._layers, self._spans, strict=True)
        return torch.cat([layer(x[:, span]) for layer, span in pairs], dim=1)

    def compiled(self) -> Encoder:
        """An encoder that gives what `forward` does, with no torch."""
        return replace(self._encoder, blocks=tuple(layer.compiled() for layer in self._layers))
