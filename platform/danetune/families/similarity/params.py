"""The parameters of a learned distance."""

from pydantic import PositiveFloat, PositiveInt

from danetune.families.contract import Params
from danetune.families.dense_params import DenseParams

_MIN_BATCHES = 30


class DistanceParams(DenseParams):
    """The distance is learned from `batches` batches of rows."""

    batches: PositiveInt = 100
    learning_rate: PositiveFloat = 0.1

    @classmethod
    def scale_budget(cls, config: Params, factor: float) -> Params:
        """Never increases the batches, because more were not found to help."""
        params = cls.model_validate(config)
        batches = min(max(round(params.batches * factor), _MIN_BATCHES), params.batches)
        return params.model_copy(update={"batches": batches}).model_dump()
