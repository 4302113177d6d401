"""A sweep's cells, averaged over seeds, and the cheapest cell within noise of the best."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from danetune.runs.records import Fit, StoredModel, ranked
from danetune.selection.leaderboard import Leaderboard
from danetune.settings import Value

AXES = ("depth", "width", "shortcut")


@dataclass(frozen=True)
class Cell:
    """Means over the seeds that gave a model. `spread` is the standard deviation of `valid`."""

    axes: tuple[Value, ...]
    seeds: int
    valid: float
    spread: float | None
    test: float | None
    seconds: float
    flops: int


@dataclass(frozen=True)
class SweepResult:
    """`cells` is best first. Means that differ by less than `noise` cannot be told apart."""

    cells: list[Cell]
    noise: float

    def is_close(self, cell: Cell) -> bool:
        """Whether it is within noise of the best."""
        return abs(cell.valid - self.cells[0].valid) <= self.noise

    @property
    def cheapest(self) -> Cell:
        return min(filter(self.is_close, self.cells), key=lambda cell: cell.flops)


def summarise_sweep(board: Leaderboard) -> SweepResult | None:
    metric = board.journal.metric
    seeds: dict[tuple[Value, ...], list[tuple[Fit, StoredModel]]] = {}
    for fit, model in ranked((fit for fit in board.journal.fits.values() if fit.ended), metric):
        seeds.setdefault(tuple(fit.params[axis] for axis in AXES), []).append((fit, model))
    if not seeds:
        return None
    cells = sorted(map(_cell, seeds, seeds.values()), key=lambda cell: metric.loss(cell.valid))
    return SweepResult(cells, _noise(cells, board))


def _cell(axes: tuple[Value, ...], seeds: list[tuple[Fit, StoredModel]]) -> Cell:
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
    )


def _noise(cells: list[Cell], board: Leaderboard) -> float:
    """A 95% bound on the difference of two cells' means, from the variance pooled over cells.

    With one seed there is no variance, so the best validation score's standard error is used.
    """
    if degrees_of_freedom := sum(cell.seeds - 1 for cell in cells):
        variance = (
            sum((cell.seeds - 1) * (cell.spread or 0) ** 2 for cell in cells) / degrees_of_freedom
        )
        seeds = np.mean([cell.seeds for cell in cells])
        return float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(2 * variance / seeds))
    low, high = board.resampled(board.leaders()[0], "valid").interval()
    # With no interval either, no cell is known to be as good as the best.
    return float(np.nan_to_num((high - low) / (2 * 1.96)))
