"""A sweep's cells, averaged over seeds, and the cheapest cell within noise of the best."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from danetune.runs.cells import Axes, complete_cells
from danetune.runs.journal import Journal
from danetune.runs.records import Fit, StoredModel


@dataclass(frozen=True)
class Cell:
    """Means over its complete seeds. `spread` is the standard deviation of `valid`.

    `fit` is the seed with the best validation score, whose model stands for the cell.
    `ships` is false if that model is over a bound.
    """

    axes: Axes
    seeds: int
    valid: float
    spread: float | None
    test: float | None
    seconds: float
    flops: int
    fit: Fit
    ships: bool


@dataclass(frozen=True)
class SweepResult:
    """`cells` is best first. Means that differ by less than `noise` cannot be told apart."""

    cells: list[Cell]
    noise: float

    @property
    def best(self) -> Cell:
        """Of those within the bounds, if there are any."""
        return self._candidates[0]

    @property
    def _candidates(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.ships] or self.cells

    def is_close(self, cell: Cell) -> bool:
        """Whether it is within noise of the best."""
        return abs(cell.valid - self.best.valid) <= self.noise

    @property
    def cheapest(self) -> Cell:
        return min(filter(self.is_close, self._candidates), key=lambda cell: cell.flops)


def cheapest_name(family: str) -> str:
    """The folder in `models/` for a sweep's cheapest cell within noise."""
    return f"{family}_cheapest"


def ranked_cells(journal: Journal, admits: Callable[[Fit], bool]) -> list[Cell]:
    """Best first by the mean validation score. Ties go to the cheaper cell."""
    seeds = complete_cells(journal.fits.values(), journal.metric)
    cells = (_cell(axes, own, ships=admits(own[0][0])) for axes, own in seeds.items())
    return sorted(cells, key=lambda cell: (journal.metric.loss(cell.valid), cell.flops))


def summarise_sweep(
    journal: Journal, interval: Callable[[], tuple[float, float]], admits: Callable[[Fit], bool]
) -> SweepResult | None:
    """`interval` gives the 95% interval of the best model's validation score."""
    cells = ranked_cells(journal, admits)
    return SweepResult(cells, _noise(cells, interval)) if cells else None


def _cell(axes: Axes, seeds: list[tuple[Fit, StoredModel]], *, ships: bool) -> Cell:
    valid = [model.valid for _, model in seeds]
    tests = [model.test for _, model in seeds if model.test is not None]
    return Cell(
        axes,
        len(seeds),
        float(np.mean(valid)),
        float(np.std(valid, ddof=1)) if len(seeds) > 1 else None,
        float(np.mean(tests)) if tests else None,
        float(np.mean([fit.seconds for fit, _ in seeds])),
        seeds[0][1].facts["flops"],
        seeds[0][0],
        ships,
    )


def _noise(cells: list[Cell], interval: Callable[[], tuple[float, float]]) -> float:
    """A 95% bound on the difference of two cells' means, from the variance pooled over cells.

    Until every cell has two seeds, the best validation score's standard error is used: a few
    repeats would give a bound so wide that any cell passed.
    """
    repeats = [cell.seeds - 1 for cell in cells]
    if all(repeats):
        variance = np.average([(cell.spread or 0) ** 2 for cell in cells], weights=repeats)
        seeds = np.mean([cell.seeds for cell in cells])
        return float(stdtrit(sum(repeats), 0.975) * np.sqrt(2 * variance / seeds))
    low, high = interval()
    # With no interval either, no cell is known to be as good as the best.
    return float(np.nan_to_num((high - low) / (2 * 1.96)))
