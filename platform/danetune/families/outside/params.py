"""The parameters of a `--teacher`: how it is fed. Its own settings are its constructor's."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from danetune.features.encoding import Encoding
from danetune.frozen import Frozen


class TeacherParams(Frozen):
    """estimator: MODULE:CLASS, which `--teacher` sets.

    max_rows: it is fitted on a sample of at most so many rows.
    timeout: the seconds that one call to it may take.
    """

    estimator: str = ""
    max_rows: PositiveInt = 100_000
    timeout: PositiveFloat = 1800.0
    scaling: Literal["robust", "quantile", "standard"] = "robust"
    one_hot: NonNegativeInt = 8

    @property
    def encoding(self) -> Encoding:
        """It gives finite numbers only, which any estimator accepts."""
        return Encoding(
            numbers=self.scaling,
            one_hot=self.one_hot,
            statistics="ordered",
            prior_weight=3.0,
            counts=True,
        )
