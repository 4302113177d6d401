"""Learned input layers. Each one compiles to a primitive, and so moves into the saved encoder."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from danetune.danet.gpu import kernels_in_use
from danetune.danet.network import suits_kernels
from danetune.families.neural.params import NetParams
from danetune.features.encoder import Block, Encoder
from danetune.features.primitives import Gather, Interpolate, Periodic, Pick

_COSINES = 16
_LEVEL_DEVIATION = 0.1
# A curve starts random at scales of up to this many pieces, and 0 at finer ones, so it is smooth.
_FIRST_PIECES, _CURVE_DEVIATION = 8, 0.5
# As a fraction of the column's largest magnitude, so that float32 rounding cannot move a curve.
_MIN_KNOT_GAP = 3e-4
# Beyond any scaled number.
_OUTER_KNOT = 2e4
# A constrained number's curves, and their range, at which an even spread has a deviation of 1.
_RISING_CURVES, _RISE = 3, math.sqrt(12)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


class _Identity(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        return x

    def start(self, x: np.ndarray) -> None:
        """Data-dependent initialisation from a sample of training rows, if the layer has any."""

    def learned(self) -> np.ndarray:
        return np.zeros(self.block.width, bool)

    def compiled(self) -> Block:
        return self.block


class _Periodic(_Identity):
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

    def learned(self) -> np.ndarray:
        return np.tile(np.arange(1 + self.mixtures.shape[2]) > 0, self.block.width)

    def compiled(self) -> Block:
        step = Periodic(*map(_array, (2 * math.pi * self.frequencies, self.phases, self.mixtures)))
        width = self.block.width * (1 + self.mixtures.shape[2])
        return Block(self.block.columns, (*self.block.steps, step), "plain", width)


class _Curves(_Identity):
    """Each number, and a few learned piecewise-linear functions of it.

    A curve is a sum of tent (hat) basis functions over 2, 4, 8, ... pieces. The broad ones learn a
    trend from all the rows at once, and the narrow ones a step or a spike, as a tree would.
    """

    knots: Tensor
    tents: Tensor

    def __init__(self, block: Block, curves: int, pieces: int) -> None:
        super().__init__(block)
        grid, tents, deviations = torch.linspace(0, 1, pieces + 1), [], []
        for scale in (max(pieces >> halvings, 1) for halvings in range(pieces.bit_length() - 1)):
            distances = (torch.linspace(0, 1, scale + 1)[:, None] - grid).abs()
            tents.append((1 - scale * distances).clamp(min=0) * (2 / scale) ** 0.25)
            deviations += [_CURVE_DEVIATION * (scale <= _FIRST_PIECES)] * (scale + 1)
        self.register_buffer("tents", torch.cat(tents), persistent=False)
        self.register_buffer("knots", grid.repeat(block.width, 1))
        noise = torch.randn(block.width, curves, len(deviations))
        self.heights = nn.Parameter(noise * torch.tensor(deviations))

    def start(self, x: np.ndarray) -> None:
        pieces = self.knots.shape[1] - 1
        self.knots.copy_(torch.tensor(np.array([place_knots(column, pieces) for column in x.T])))

    @cached_property
    def _fused(self) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        from danetune.families.neural.kernels.curves import FusedCurves

        return FusedCurves(self.tents)

    def _values(self) -> Tensor:
        """At the knots: [n, curves, pieces + 1]."""
        return self.heights @ self.tents

    def _by_cpu_kernels(self, x: Tensor) -> Tensor:
        return self._fused(x, self.knots, self.heights)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, n] to [rows, n * (1 + curves)]."""
        if kernels_in_use():
            from danetune.families.neural.gpu.lookups import Curves

            return cast(Tensor, Curves.apply(x, self.knots, self._values()))  # type: ignore[no-untyped-call]
        if suits_kernels(x, self.heights):
            return self._by_cpu_kernels(x)
        x, values = x.T.contiguous(), self._values()
        above = torch.searchsorted(self.knots, x).clamp_(1, self.knots.shape[1] - 1)
        low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
        share = ((x - low) / (high - low)).clamp_(0, 1)[:, None]
        above = above[:, None].expand(-1, values.shape[1], -1)
        curves = torch.lerp(values.gather(2, above - 1), values.gather(2, above), share)
        return torch.cat([x[:, None], curves], 1).flatten(0, 1).T

    def learned(self) -> np.ndarray:
        return np.tile(np.arange(1 + self.heights.shape[1]) > 0, self.block.width)

    def compiled(self) -> Block:
        """The number itself becomes an identity curve, extended to two distant outer knots."""
        knots = np.pad(_array(self.knots), ((0, 0), (1, 1)), constant_values=_OUTER_KNOT)
        knots[:, 0] *= -1
        curves = np.pad(_array(self._values()), ((0, 0), (0, 0), (1, 1)), "edge")
        values = np.concatenate([knots[:, None], curves], axis=1)
        columns = np.arange(self.block.width).repeat(values.shape[1])
        steps = Pick(columns), Interpolate(knots[columns], values.reshape(len(columns), -1))
        return Block(self.block.columns, (*self.block.steps, *steps), "plain", len(columns))


class _RisingCurves(_Curves):
    """Curves that never fall. The tents give the logarithm of each piece's share of the rise."""

    def _values(self) -> Tensor:
        shares = (2 * super()._values()[..., 1:]).softmax(2)
        return _RISE * (nn.functional.pad(shares.cumsum(2), (1, 0)) - 0.5)

    @cached_property
    def _fused(self) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        from danetune.families.neural.kernels.curves import FusedCurves

        return FusedCurves(torch.eye(self.knots.shape[1]))

    def _by_cpu_kernels(self, x: Tensor) -> Tensor:
        return self._fused(x, self.knots, self._values())

    def compiled(self) -> Block:
        """A GPU sums in parallel, where rounding can put a value below the one before it."""
        *steps, curves = (block := super().compiled()).steps
        assert isinstance(curves, Interpolate)
        rising = replace(curves, values=np.maximum.accumulate(curves.values, axis=1))
        return replace(block, steps=(*steps, rising), role="monotone")


def place_knots(column: np.ndarray, pieces: int) -> np.ndarray:
    """Quantiles, [pieces + 1], with each distinct value weighted by the square root of its count.

    Plain quantiles would spend nearly all their knots on the zeros of a column that is mostly zero.
    """
    values, counts = np.unique(column, return_counts=True)
    masses = np.sqrt(counts)
    middles = masses.cumsum() - masses / 2
    knots = np.interp(np.linspace(middles[0], middles[-1], pieces + 1), middles, values)
    gaps = _MIN_KNOT_GAP * max(np.abs(values).max(), 1) * np.arange(pieces + 1)
    return np.asarray(np.maximum.accumulate(knots - gaps) + gaps)


class _LevelEmbedding(_Identity):
    """A learned vector for each level."""

    starts: Tensor
    bounds: Tensor

    def __init__(self, block: Block, size: int) -> None:
        super().__init__(block)
        self.register_buffer("starts", torch.tensor([0, *block.sizes[:-1]]).cumsum(0))
        self.register_buffer("bounds", torch.tensor([0, *block.sizes]).cumsum(0), persistent=False)
        table = _LEVEL_DEVIATION * torch.randn(sum(block.sizes), size)
        # Unseen levels get code 0, which may have no training row, so its vector starts at zero.
        self.table = nn.Parameter(table.index_fill_(0, self.starts, 0))

    def forward(self, codes: Tensor) -> Tensor:
        """[rows, n] to [rows, n * size]."""
        places = codes.long() + self.starts
        if kernels_in_use():
            from danetune.families.neural.gpu.lookups import Levels

            return cast(
                Tensor,
                Levels.apply(places, self.table, self.bounds, max(self.block.sizes)),  # type: ignore[no-untyped-call]
            )
        return nn.functional.embedding(places, self.table).flatten(1)

    def learned(self) -> np.ndarray:
        return np.ones(self.block.width * self.table.shape[1], bool)

    def compiled(self) -> Block:
        step = Gather(_array(self.table), _array(self.starts))
        width = self.block.width * self.table.shape[1]
        return Block(self.block.columns, (*self.block.steps, step), "plain", width)


class Embeddings(nn.Module):
    """From an encoder's outputs to a net's inputs, of which the constrained ones come first."""

    def __init__(self, encoder: Encoder, params: NetParams) -> None:
        super().__init__()
        self._encoder, self._spans = encoder, encoder.spans
        self._layers = [self._layer(block, params) for block in encoder.blocks]
        self._widths = [block.width for block in encoder.blocks]
        self.layers = nn.ModuleList(self._layers)
        blocks = encoder.blocks
        self._order = sorted(range(len(blocks)), key=lambda b: blocks[b].role != "monotone")

    @staticmethod
    def _layer(block: Block, params: NetParams) -> _Identity:
        if block.role == "monotone":
            return _RisingCurves(block, _RISING_CURVES, params.pieces)
        if block.role == "code":
            return _LevelEmbedding(block, params.embedding)
        if block.role == "number" and params.periodic:
            return _Periodic(block, params.periodic, params.frequency)
        if block.role == "number" and params.curves:
            return _Curves(block, params.curves, params.pieces)
        return _Identity(block)

    def start(self, x: np.ndarray) -> None:
        """x: some training rows, with the encoder's outputs first."""
        for layer, span in zip(self._layers, self._spans, strict=True):
            layer.start(x[:, span])

    def forward(self, x: Tensor) -> Tensor:
        parts = x.split_with_sizes(self._widths, dim=1)
        return torch.cat([self._layers[b].forward(parts[b]) for b in self._order], dim=1)

    def learned(self) -> np.ndarray:
        """For each output, whether it depends on a parameter."""
        return np.concatenate([self._layers[b].learned() for b in self._order])

    def compiled(self) -> Encoder:
        """An encoder that gives what `forward` does, with no torch."""
        return replace(self._encoder, blocks=tuple(self._layers[b].compiled() for b in self._order))


def constrained_inputs(encoder: Encoder) -> int:
    """How many of a net's inputs come from the encoder's `monotone` outputs."""
    return (1 + _RISING_CURVES) * int(encoder.constrained.sum())
