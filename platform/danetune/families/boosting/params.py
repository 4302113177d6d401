"""The parameters that every booster has, and the plan that follows from them."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from danetune.families.contract import Params
from danetune.features.encoding import Encoding
from danetune.features.fold import Fold
from danetune.features.link import LinkChoice
from danetune.frozen import Frozen
from danetune.tables.target import Target

MAX_ROUNDS = 20_000
# Bounds for `scale_budget`. A lower learning rate gains nothing, and a higher one overshoots.
_MIN_RATE, _MAX_RATE = 0.01, 0.35
Share = Annotated[float, Field(gt=0, le=1)]
Categories = Literal["native", "one_hot", "statistics"]


class BoosterParams(Frozen):
    """`rounds` is the maximum number of rounds, by default 100 / learning_rate.

    `derived` is the maximum number of added sums, differences, products and ratios of two columns.
    """

    learning_rate: Share = 0.1
    rounds: int | None = Field(default=None, ge=1, le=MAX_ROUNDS)
    derived: NonNegativeInt = 0
    link: LinkChoice = "auto"

    def link_for(self, target: Target) -> LinkChoice:
        """Trees gain nothing from a link under the squared error, and lose by it for quantiles."""
        needs_none = target.objective.loss == "squared" or target.objective.quantiles
        return "identity" if self.link == "auto" and needs_none else self.link

    @property
    def planned(self) -> int:
        """rounds * learning_rate is constant, so fits are about equally converged at each rung."""
        return self.rounds or min(math.ceil(100 / self.learning_rate), MAX_ROUNDS)

    def converged(self, rounds: int, best: int) -> bool:
        return rounds >= 1.1 * best + max(3 / self.learning_rate, 20)

    @classmethod
    def scale_budget(cls, config: Params, factor: float) -> Params:
        """Divide the learning rate by `factor`, within bounds, for `factor` times the rounds."""
        params = cls.model_validate(config)
        rate = params.learning_rate
        new_rate = min(max(rate / factor, min(rate, _MIN_RATE)), max(rate, _MAX_RATE))
        rounds = params.rounds and min(math.ceil(params.rounds * rate / new_rate), MAX_ROUNDS)
        changed = params.model_copy(update={"learning_rate": new_rate, "rounds": rounds})
        return changed.model_dump(exclude_none=True)

    def encoding(self, fold: Fold) -> Encoding:
        return Encoding(codes=True)


class CodedParams(BoosterParams):
    """For a library that splits on codes. Levels seen under `min_count` times share one.

    Up to `pairs` pairs of categories get `statistics` too.
    """

    categories: Categories = "one_hot"
    min_count: PositiveInt = 5
    pairs: NonNegativeInt = 0

    def encoding(self, fold: Fold) -> Encoding:
        if self.categories == "statistics":
            return Encoding(statistics="ordered", counts=True, pairs=self.pairs)
        return Encoding(codes=True, min_count=self.min_count)

    def library_options(self) -> dict[str, Any]:
        ours = {"rounds", "derived", "link", "categories", "min_count", "pairs"}
        return self.model_dump(exclude=ours)
