"""DANet's parameters. The defaults are the default recipe's."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from danetune.danet.architecture import Architecture, Sizes
from danetune.families.neural.params import NetParams, Rule
from danetune.features.link import LinkChoice
from danetune.settings import Value

_FEWEST_PIECES = 8


class DANetParams(Sizes, NetParams):
    depth: int = Field(default=4, ge=2, multiple_of=2)
    width: PositiveInt = 3
    features: PositiveInt = 96
    head_first: PositiveInt = 192
    head_second: NonNegativeInt = 192
    head_dropout: float = Field(default=0.0, ge=0, lt=1)
    weight_deviation: PositiveFloat | Literal["paper"] = 0.1
    mask_spread: NonNegativeFloat = 0.3
    mask_rate: PositiveFloat = 1.0

    batch_size: int = Field(default=512, ge=2)
    optimizer: Rule = "muon"
    learning_rate: PositiveFloat = 0.025
    weight_decay: NonNegativeFloat = 0.5
    decay_rows: NonNegativeInt = 20_000
    link: LinkChoice = "auto"
    curves: NonNegativeInt = 3
    one_hot: NonNegativeInt = 16

    @classmethod
    def scale_size(cls, config: Mapping[str, Value], factor: float) -> dict[str, Value]:
        """A configuration with about `factor` times the weights, in layers of 8 units or more."""
        names = {"hidden", "features", "head_first", "head_second"}
        sizes = cls.model_validate(config).model_dump(include=names)
        scaled = {name: 8 * round(size * factor**0.5 / 8) or size for name, size in sizes.items()}
        return {**config, **scaled}

    @classmethod
    def scale_encoder(cls, config: Mapping[str, Value], factor: float) -> dict[str, Value]:
        """A configuration with about `factor` times the knots, embeddings and pairs."""
        params = cls.model_validate(config)
        scaled = {name: int(factor * getattr(params, name)) for name in ("embedding", "pairs")}
        pieces = max(int(factor * params.pieces), min(params.pieces, _FEWEST_PIECES))
        return {**config, **scaled, "pieces": pieces}

    def architecture(self, inputs: int, outputs: int) -> Architecture:
        sizes = self.model_dump(include=set(Architecture.model_fields))
        if self.weight_deviation == "paper":
            del sizes["weight_deviation"]
        return Architecture(inputs=inputs, outputs=outputs, **sizes)
