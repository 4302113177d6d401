"""Summaries of the training rows, against which `danetune drift` compares new ones.

They are counts in bins. They hold no row's value, and no level that fewer than 3 rows have.
"""

import gzip
import zlib
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt, model_validator

from danetune.frozen import Frozen
from danetune.tables.cells.text import Floats


class Histogram(Frozen):
    """`counts` has the values below each edge in turn, and then those above the last.

    The outer edges lie beyond the range. `size` is the geometric mean of the absolute values
    that are not 0, by which a change of unit is measured.
    """

    edges: tuple[FiniteFloat, ...] = Field(min_length=2)
    counts: tuple[NonNegativeInt, ...]
    size: FiniteFloat | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if len(self.counts) != len(self.edges) + 1 or not any(self.counts):
            raise ValueError("its counts do not suit its edges")
        return self

    def bins(self, values: Floats) -> np.ndarray:
        return np.searchsorted(self.edges, values)

    def count(self, values: Floats) -> np.ndarray:
        return np.bincount(self.bins(values), minlength=len(self.counts))


class Levels(Frozen):
    """The most common levels. `counts` ends with the rows of all others.

    `largest_other` is the most rows that any one of those has.
    """

    names: tuple[str, ...]
    counts: tuple[NonNegativeInt, ...]
    largest_other: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if len(self.counts) != len(self.names) + 1 or not any(self.counts):
            raise ValueError("its counts do not suit its levels")
        return self

    def bins(self, cells: pa.Array) -> np.ndarray:
        places = pc.index_in(cells, value_set=pa.array(self.names, pa.string()))
        return np.asarray(places.fill_null(len(self.names)).to_numpy())


class Dependence(Frozen):
    """How far a column's rows are from independent.

    The summary's rows are worth `design_effect` times fewer independent ones. `on_groups` and
    `on_time` are intraclass correlations, within a group and within a period of time. A column
    that `advances` does not return to its earlier values, as a year or a counter does not.
    """

    design_effect: FiniteFloat = Field(default=1.0, ge=1)
    on_groups: float = Field(default=0.0, ge=0, le=1)
    on_time: float = Field(default=0.0, ge=0, le=1)
    advances: bool = False


class ColumnSummary(Frozen):
    """Of a text, `histogram` has the cells' lengths and `levels` their first words."""

    blanks: NonNegativeInt = 0
    histogram: Histogram | None = None
    levels: Levels | None = None
    dependence: Dependence = Dependence()


class PredictionSummary(Frozen):
    """A model's predictions for the validation rows.

    `histogram` is of the number, or of the positive class's probability. `shares` has the mean
    probability of each of more classes. A number may move by `tolerance` and not count as moved.
    """

    rows: PositiveInt
    histogram: Histogram | None = None
    tolerance: FiniteFloat = 0.0
    shares: tuple[FiniteFloat, ...] = ()
    dependence: Dependence = Dependence()


class Summaries(Frozen):
    """A run records those of its table, and a bundle adds its model's importances and predictions.

    `rows` is the size of the sample. `group_rows` is the size of an average row's group in the
    whole table. `time` is the column of `--time`, which makes the table `ordered`, or else the
    date that events are most likely to have. `importances` are shares, and empty if unknown.
    """

    rows: PositiveInt
    columns: dict[str, ColumnSummary]
    group_rows: FiniteFloat = Field(default=1.0, ge=1)
    time: str | None = None
    ordered: bool = False
    random_validation: bool = True
    importances: dict[str, FiniteFloat] = {}
    predictions: PredictionSummary | None = None

    def to_bytes(self) -> bytes:
        return gzip.compress(self.model_dump_json(exclude_defaults=True).encode(), 6, mtime=0)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Raises ValueError if they are damaged."""
        try:
            return cls.model_validate_json(gzip.decompress(content))
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError("It is not a gzip file.") from error
