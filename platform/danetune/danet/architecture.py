"""A DANet's sizes, and the abstract layers that follow from them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from danetune.frozen import Frozen
from danetune.settings import Shortcut

Role = Literal["entry", "narrow", "widen", "shortcut"]

# The norms', as the paper's authors set them.
MOMENTUM, EPS = 0.1, 1e-5


@dataclass(frozen=True)
class BankShape:
    """The abstract layers of one role: how many there are, and the size of each."""

    layers: int
    inputs: int
    outputs: int


class Sizes(Frozen):
    """The hyperparameters of a DANet that do not depend on its table.

    `width`, `hidden` and `features` are the paper's K, d0 and d1. `depth` counts the main path's
    layers, two a block. The head's hidden layers have the paper's sizes, and 0 drops the second.
    """

    depth: int = Field(default=8, ge=2, multiple_of=2)
    width: PositiveInt = 5
    hidden: PositiveInt = 32
    features: PositiveInt = 64
    head_first: PositiveInt = 256
    head_second: NonNegativeInt = 512
    shortcut: Shortcut = "raw"
    shortcut_dropout: float = Field(default=0.0, ge=0, lt=1)
    head_dropout: float = Field(default=0.1, ge=0, lt=1)
    ghost_batch: int = Field(default=256, ge=2)

    @property
    def head_sizes(self) -> tuple[int, ...]:
        return (self.head_first, self.head_second) if self.head_second else (self.head_first,)


class Architecture(Sizes):
    """With no `weight_deviation`, a layer has the one that the paper derives from its size."""

    inputs: PositiveInt
    outputs: PositiveInt
    mask_spread: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    weight_deviation: float | None = Field(default=None, gt=0, allow_inf_nan=False)

    @property
    def blocks(self) -> int:
        return self.depth // 2

    @property
    def banks(self) -> dict[Role, BankShape]:
        """The abstract layers by role. A role that this network does not use is left out."""
        shortcuts = {"raw": self.blocks, "residual": 1, "dense": 1, "none": 0}[self.shortcut]
        shapes: dict[Role, BankShape] = {
            "entry": BankShape(1, self.inputs, self.hidden),
            "narrow": BankShape(self.blocks - 1, self.features, self.hidden),
            "widen": BankShape(self.blocks, self.hidden, self.features),
            "shortcut": BankShape(shortcuts, self.inputs, self.features),
        }
        return {role: shape for role, shape in shapes.items() if shape.layers}

    @property
    def head(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each of the head's linear layers."""
        return list(pairwise((self.features, *self.head_sizes, self.outputs)))
