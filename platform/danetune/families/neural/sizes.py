"""How large a rival net is, known without building it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

from danetune.families.neural.params import NetParams
from danetune.features.encoder import Encoder


@dataclass(frozen=True)
class Shape:
    """`numbers` has the indices of the numeric inputs that have more than two distinct values.

    `has_quantiles` says that its several outputs are values, and not logits.
    """

    inputs: int
    outputs: int
    numbers: tuple[int, ...] = ()
    has_quantiles: bool = False

    @classmethod
    def of(cls, encoder: Encoder, outputs: int) -> Self:
        roles = [block.role for block in encoder.blocks for _ in range(block.width)]
        numbers = tuple(index for index, role in enumerate(roles) if role == "number")
        return cls(len(roles), outputs, numbers, bool(encoder.objective.quantiles))


@dataclass(frozen=True)
class Size:
    """The sizes of a net, for estimates of memory and speed.

    activations: about how many values per row are saved for the backward pass.
    operations: the floating-point operations to predict one row, as `danet.cost` counts them.
    """

    weights: int
    activations: int
    operations: int


class RivalParams(NetParams):
    """docs/reference/rivals.md describes each rival's."""

    @property
    def norm_batch_size(self) -> int:
        """How many rows are normalised together in training."""
        return 1

    @abstractmethod
    def size(self, shape: Shape) -> Size: ...
