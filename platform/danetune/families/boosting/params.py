"""The parameters that every booster has, and the plan that follows from them."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from danetune.families.contract import Params
from danetune.features.encoding import Encoding
from danetune.features.fold import Fold
from danetune.frozen import Frozen

MOST_ROUNDS = 20_000
# Pacing stays within these. A lower rate gains nothing, and a higher one overshoots.
_LEAST_RATE, _MOST_RATE = 0.01, 0.35
Share = Annotated[float, Field(gt=0, le=1)]
Categories = Literal["native", "one_hot", "statistics"]


class BoosterParams(Frozen):
    """`rounds` is the most that a fit may take. Left out, it follows the learning rate.

    `derived` is the most sums, differences, products and ratios of two numbers that are added.
    """

    learning_rate: Share = 0.1
    rounds: int | None = Field(default=None, ge=1, le=MOST_ROUNDS)
    derived: NonNegativeInt = 0

    @property
    def planned(self) -> int:
        """Rounds times rate is constant, so ASHA's rungs find slow and fast fits equally far on."""
        return self.rounds or min(math.ceil(100 / self.learning_rate), MOST_ROUNDS)

    def converged(self, rounds: int, best: int) -> bool:
        return rounds >= 1.1 * best + max(3 / self.learning_rate, 20)

    @classmethod
    def scale_budget(cls, given: Params, factor: float) -> Params:
        """To take about `factor` times the rounds, as far as a sensible rate allows."""
        own = cls.model_validate(given)
        rate = own.learning_rate
        new = min(max(rate / factor, min(rate, _LEAST_RATE)), max(rate, _MOST_RATE))
        rounds = own.rounds and min(math.ceil(own.rounds * rate / new), MOST_ROUNDS)
        changed = own.model_copy(update={"learning_rate": new, "rounds": rounds})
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
        return self.model_dump(exclude={"rounds", "derived", "categories", "min_count", "pairs"})
