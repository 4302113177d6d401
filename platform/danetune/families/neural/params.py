"""The hyperparameters that all nets share: encoding, embeddings and optimisation."""

import math
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from danetune.features.encoding import Encoding
from danetune.features.link import LinkChoice
from danetune.features.statistics import Method, statistics_per_column
from danetune.frozen import Frozen
from danetune.settings import Value
from danetune.tables.dataset import TableInfo
from danetune.tables.schema import TEXT_WIDTH

Rule = Literal["adamw", "muon", "adam", "qhadam", "qhadam_node"]
_MIN_BATCH_SIZE = 32


class NetParams(Frozen):
    """docs/guides/search-spaces.md describes each."""

    epochs: PositiveInt = 20
    batch_size: int = Field(default=256, ge=2)
    min_batches: PositiveInt = 8
    optimizer: Rule = "adamw"
    schedule: Literal["one_cycle", "decay", "constant"] = "one_cycle"
    learning_rate: PositiveFloat = 0.008
    weight_decay: NonNegativeFloat = 0.02
    decay_rows: NonNegativeInt = 0
    link: LinkChoice = "identity"

    scaling: Literal["robust", "quantile", "standard"] = "robust"
    curves: NonNegativeInt = 0
    pieces: int = Field(default=128, ge=2, le=1024)
    periodic: NonNegativeInt = 0
    frequency: PositiveFloat = 1.0

    one_hot: NonNegativeInt = 4
    statistics: Method | Literal["none"] = "ordered"
    permutations: PositiveInt = 4
    prior_weight: PositiveFloat = 2.0
    counts: bool = True
    embedding: NonNegativeInt = 0
    min_count: PositiveInt = 5
    pairs: NonNegativeInt = 16

    swap: float = Field(default=0.15, ge=0, le=0.5)
    jitter: float = Field(default=0.0, ge=0, le=0.5)
    temperature: float = Field(default=2.0, ge=1, le=10)

    @property
    def encoding(self) -> Encoding:
        return Encoding(
            numbers=self.scaling,
            one_hot=self.one_hot,
            statistics=self.statistics,
            permutations=self.permutations,
            prior_weight=self.prior_weight,
            # With none of the three a category would not reach the net at all.
            counts=self.counts or (self.statistics == "none" and not self.embedding),
            codes=self.embedding > 0,
            min_count=self.min_count,
            pairs=self.pairs,
            link=self.link,
        )

    @property
    def features_per_number(self) -> int:
        """How many learned features are added for each numeric input."""
        return self.periodic or self.curves

    def batch_rows(self, rows: int) -> int:
        """The batch size on a table of this many training rows."""
        return min(self.batch_size, max(rows // self.min_batches, _MIN_BATCH_SIZE), rows)

    def for_rows(self, rows: int) -> Self:
        """With the weight decay scaled by min(decay_rows / rows, 1), unless `decay_rows` is 0.

        The best decay per epoch is about constant (Wang and Aitchison, 2024), so this lets a
        configuration that was tuned on a sample be fitted on the whole table.
        """
        factor = min(self.decay_rows / rows, 1) or 1
        return self.model_copy(update={"weight_decay": factor * self.weight_decay})

    @classmethod
    def scale_budget(cls, config: Mapping[str, Value], factor: float) -> dict[str, Value]:
        """A configuration with about `factor` times the epochs."""
        return {**config, "epochs": max(round(factor * cls.model_validate(config).epochs), 1)}

    @staticmethod
    def numbers(info: TableInfo) -> int:
        """At most how many numbers the table's columns give."""
        return len(info.features.names("number", "boolean")) + 7 * len(info.features.names("date"))

    def inputs(self, info: TableInfo) -> int:
        """About how many inputs the net will have, before any row is seen."""
        categories = len(info.features.names("category", "text"))
        summary = 1 + statistics_per_column(len(info.target.classes))
        return (
            self.numbers(info) * (1 + self.features_per_number)
            + TEXT_WIDTH * len(info.features.names("text"))
            + categories * max(self.one_hot, summary + self.embedding)
            + min(self.pairs, math.comb(categories, 2)) * summary
        )
