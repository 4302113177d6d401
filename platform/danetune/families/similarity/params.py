"""The parameters of a learned distance."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from danetune.families.contract import Params
from danetune.features.encoding import Encoding
from danetune.frozen import Frozen

_MIN_BATCHES = 30


class DistanceParams(Frozen):
    """The distance is learned from `batches` batches of rows. The rest say how to encode them."""

    batches: PositiveInt = 100
    learning_rate: PositiveFloat = 0.1
    scaling: Literal["robust", "quantile", "standard"] = "robust"
    one_hot: NonNegativeInt = 8

    @property
    def encoding(self) -> Encoding:
        return Encoding(
            numbers=self.scaling,
            one_hot=self.one_hot,
            statistics="ordered",
            prior_weight=3.0,
            counts=True,
        )

    @classmethod
    def scale_budget(cls, config: Params, factor: float) -> Params:
        """Never increases the batches, because more were not found to help."""
        params = cls.model_validate(config)
        batches = min(max(round(params.batches * factor), _MIN_BATCHES), params.batches)
        return params.model_copy(update={"batches": batches}).model_dump()
