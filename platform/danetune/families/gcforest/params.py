"""gcForest's parameters, and the bounds on a fit that follow from them."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from danetune.features.encoding import Encoding
from danetune.frozen import Frozen
from danetune.tables.target import Target

# A fit can stop only between rounds of trees, and these keep a round to seconds.
_MAX_ROWS = 200_000
_MAX_CELLS = 30_000_000


def outputs(target: Target) -> int:
    """The length of a class vector. A regression's holds its one value."""
    return max(len(target.classes), 1)


class GCForestParams(Frozen):
    """docs/reference/rivals.md describes each."""

    levels: PositiveInt = 4
    forests: int = Field(default=2, ge=2, multiple_of=2)
    trees: PositiveInt = 50
    folds: int = Field(default=3, ge=2)
    min_split: int = Field(default=2, ge=2)
    feature_power: float = Field(default=0.5, ge=0, le=1)
    scaling: Literal["robust", "quantile", "standard"] = "robust"
    megabytes: PositiveFloat = 256.0

    @property
    def encoding(self) -> Encoding:
        """A random threshold lies anywhere in a column's range, so its scaling matters."""
        return Encoding(numbers=self.scaling, one_hot=4, statistics="ordered", counts=True)

    @property
    def max_bytes(self) -> int:
        return int(self.megabytes * 1e6)

    def row_cells(self, columns: int, target: Target) -> int:
        return columns + self.forests * outputs(target)

    @staticmethod
    def max_rows(row_cells: int) -> int:
        return min(_MAX_ROWS, _MAX_CELLS // row_cells)
