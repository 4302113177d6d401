"""DANet's parameters. The defaults are the default recipe's."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from danetune.danet.architecture import Architecture
from danetune.families.neural.params import NetParams
from danetune.settings import Shortcut


class DANetParams(NetParams):
    depth: int = Field(default=8, ge=2, multiple_of=2)
    width: PositiveInt = 5
    hidden: PositiveInt = 32
    features: PositiveInt = 64
    shortcut: Shortcut = "raw"
    shortcut_dropout: float = Field(default=0.0, ge=0, lt=1)
    head_dropout: float = Field(default=0.1, ge=0, lt=1)
    ghost_batch: int = Field(default=256, ge=2)
    weight_deviation: PositiveFloat | Literal["paper"] = 0.35
    mask_rate: PositiveFloat = 5.0

    def architecture(self, inputs: int, outputs: int) -> Architecture:
        sizes = self.model_dump(include=set(Architecture.model_fields))
        if self.weight_deviation == "paper":
            del sizes["weight_deviation"]
        return Architecture(inputs=inputs, outputs=outputs, **sizes)
