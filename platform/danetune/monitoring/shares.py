"""The one test behind every finding: a share of the rows has changed, surely and by enough."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from danetune.tables.cells.text import Floats
from danetune.tables.summaries import Dependence
from danetune.tables.summaries.columns import MAIN_LEVELS
from danetune.tables.two_samples import SIGNIFICANCE, evidence
from danetune.tables.wording import percent

# Cohen's h for a small effect: from 50% to 60%, from 5% to 10%, or from none to 1%.
MIN_EFFECT = 0.2
# A column is tested in at most so many ways, such as by its blanks or by its range.
_WAYS = 8


@dataclass(frozen=True)
class Finding:
    """`cause` is blank unless it is drift. It is `expected` if time alone explains it."""

    distance: float = 0.0
    cause: str = ""
    expected: bool = False


@dataclass(frozen=True)
class Change:
    """The share at `place`, in training and in the new rows."""

    place: int
    before: float
    after: float

    def sentence(self, what: str) -> str:
        return f"{percent(self.after)} of {what}, against {percent(self.before)} in training"


@dataclass(frozen=True)
class Test:
    """Compares shares of one of so many `columns`, given the design effects of the two samples."""

    columns: int
    before_effect: float = 1.0
    after_effect: float = 1.0

    @classmethod
    def of(cls, columns: int, dependence: Dependence, group_rows: float) -> Self:
        """`group_rows` is the size of a group among the new rows."""
        return cls(columns, dependence.design_effect, 1 + dependence.on_groups * (group_rows - 1))

    def sizes(self, before_rows: float, after_rows: float) -> tuple[float, float]:
        """How many independent rows each sample is worth."""
        return max(before_rows / self.before_effect, 1), max(after_rows / self.after_effect, 1)

    def change(
        self,
        counts: tuple[ArrayLike, ArrayLike],
        rows: tuple[float, float],
        *,
        rise: bool = False,
        min_effect: float = MIN_EFFECT,
        choices: float = 1.0,
    ) -> Change | None:
        """The largest real change among these pairs of counts, or with `rise` the largest rise.

        `choices` is the number of counts that the data chose each from, as for the largest of
        many. It enters the Bonferroni correction.
        """
        before, after = (np.atleast_1d(own) / n for own, n in zip(counts, rows, strict=True))
        sizes = self.sizes(*rows)
        tests = 2 * self.columns * _WAYS * max(len(before), 1) * choices
        effects = _angle(after) - _angle(before)
        real = evidence(before, sizes[0], after, sizes[1]) > math.log(tests / SIGNIFICANCE)
        real &= (effects if rise else np.abs(effects)) >= min_effect
        if not real.any():
            return None
        # Of equal changes, the one with the largest effect says most.
        place = int(
            np.lexsort([np.abs(effects), (np.abs(after - before) * real).round(2), real])[-1]
        )
        return Change(place, float(before[place]), float(after[place]))

    def change_of_mix(
        self, before: np.ndarray, after: np.ndarray, min_effect: float = MIN_EFFECT
    ) -> tuple[float, Change | None]:
        """The total variation distance between two sets of counts, and a real change among them.

        Many small changes count together, and are named by the largest.
        """
        rows = before.sum(), after.sum()
        gains = after / rows[1] - before / rows[0]
        main = np.argsort(-before, kind="stable")[:MAIN_LEVELS]
        distance = float(np.abs(gains[main]).sum() + abs(gains[main].sum())) / 2
        if change := self.change((before, after), rows, min_effect=min_effect):
            return max(distance, abs(change.after - change.before)), change
        grown = main[gains[main] > 0]
        together = before[grown].sum(), after[grown].sum()
        if not self.change(together, rows, min_effect=min_effect, choices=2.0 ** len(main)):
            return distance, None
        place = int(np.abs(gains).argmax())
        return distance, Change(place, before[place] / rows[0], after[place] / rows[1])


def _angle(shares: Floats) -> Floats:
    """Cohen's h is a difference of these."""
    return np.asarray(2 * np.arcsin(np.sqrt(np.clip(shares, 0, 1))))


def moved_shares(shares: Floats, effect: float) -> Floats:
    """The shares that lie this Cohen's h from those given."""
    return np.asarray(np.sin(np.clip(_angle(shares) + effect, 0, np.pi) / 2) ** 2)
