"""The encoding parameters of a family that needs a dense matrix of finite, scaled numbers."""

from typing import Literal

from pydantic import NonNegativeInt

from danetune.features.encoding import Encoding
from danetune.frozen import Frozen


class DenseParams(Frozen):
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
