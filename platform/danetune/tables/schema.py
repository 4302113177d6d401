"""What each column means, fixed at fit and saved with the model."""

from typing import Literal

from danetune.frozen import Frozen

Kind = Literal["number", "category", "boolean", "date"]


class Column(Frozen):
    name: str
    kind: Kind
    reason: str = ""


class LeftOut(Frozen):
    name: str
    reason: str


class Schema(Frozen):
    """The feature columns, in order, and the columns that were left out.

    In a typed table, numbers, booleans (0 or 1) and dates (epoch seconds) are float64 with NaN for
    missing, and categories are dictionary-encoded strings with "" for missing. Nothing is null.
    """

    columns: tuple[Column, ...]
    left_out: tuple[LeftOut, ...] = ()

    def names(self, *kinds: Kind) -> list[str]:
        """The features of the given kinds, or all of them."""
        return [column.name for column in self.columns if not kinds or column.kind in kinds]
