"""An arm is one family on one table: what it has tried, and what it will try next."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from danetune.families.contract import Params
from danetune.metrics import Metric
from danetune.planning.placement import Request
from danetune.planning.spaces import Space
from danetune.planning.studies import Study
from danetune.runs.records import KEPT_PER_FAMILY, Fit
from danetune.settings import Grid, Settings
from danetune.tables.dataset import TableInfo

_HOPELESS_FAILURES = 5
_WHOLE_GRID = Grid(depth=(2, 8, 20, 32), width=(1, 5, 8))


@dataclass(frozen=True)
class Problem:
    """A table as the planner sees it."""

    table: TableInfo
    metric: Metric
    spaces: Sequence[Space]


def grid_cells(space: Space, table: TableInfo, settings: Settings) -> list[tuple[Params, int]]:
    """Every cell's parameters and seed. The dearest go first, so that none is left to run alone."""
    grid, cost = settings.grid, space.family.cost
    assert grid is not None
    assert cost is not None
    given = grid if grid.depth or grid.width or grid.shortcut else _WHOLE_GRID
    axes = {name: values for name, values in given.model_dump(exclude={"seeds"}).items() if values}
    cells = [
        space.complete({**space.recipe, **dict(zip(axes, values, strict=True))})
        for values in product(*map(dict.fromkeys, axes.values()))
    ]
    cells.sort(key=lambda params: -cost(params, table))
    return [(params, settings.seed + seed) for params in cells for seed in range(grid.seeds)]


class Arm:
    """`index` is its table's. `quickest` is the seconds of its shortest whole trial."""

    def __init__(
        self, index: int, problem: Problem, space: Space, request: Request, settings: Settings
    ) -> None:
        self.index, self.metric, self.family = index, problem.metric, space.family
        self.request, self.weight = request, 2 if space.family.flagship else 1
        self.space, self.table = space, problem.table
        self.started = self.ended = self._failed = 0
        self._has_worked = False
        self.spent = 0.0
        self.quickest: float | None = None
        self._seed, self._sweep = settings.seed, settings.grid is not None
        self._study = Study(space, problem.metric)
        self._losses: list[float] = []
        self._queue: deque[tuple[Params, int | None]] = deque(
            grid_cells(space, problem.table, settings)
            if self._sweep
            else [(params, None) for params in space.first]
        )

    @property
    def exhausted(self) -> bool:
        if self._sweep:
            return not self._queue
        return self._failed >= _HOPELESS_FAILURES and not self._has_worked

    @property
    def bar(self) -> float:
        """The loss that a model must beat to be kept. Every cell of a sweep is scored."""
        full = not self._sweep and len(self._losses) == KEPT_PER_FAMILY
        return self._losses[-1] if full else float("inf")

    def propose(self, number: int) -> Fit:
        drawn = int(np.random.default_rng([self._seed, self.index, number]).integers(2**31))
        params, seed = self._queue[0] if self._queue else (self._study.ask(number, drawn), None)
        fit = Fit(
            number=number,
            kind="cell" if self._sweep else "search",
            family=self.family.name,
            params=dict(params),
            seed=drawn if seed is None else seed,
        )
        self.note_start(fit)
        return fit

    def note_start(self, fit: Fit) -> None:
        self.started += 1
        listed = (fit.params, fit.seed if self._sweep else None)
        if listed in self._queue:
            self._queue.remove(listed)

    def note_end(self, fit: Fit, *, recalled: bool = False) -> None:
        """An earlier command's failures are not held against it: the cause may be mended."""
        self.ended += 1
        self.spent += fit.seconds
        if fit.status == "failed":
            self._failed += not recalled
        elif fit.model is not None:
            self._has_worked = True
            losses = sorted([*self._losses, self.metric.loss(fit.model.valid)])
            self._losses = losses[:KEPT_PER_FAMILY]
        if fit.status != "failed" and fit.cause != "asha" and fit.valid is not None:
            self.quickest = min(self.quickest or fit.seconds, fit.seconds)
        if not self._sweep:
            self._study.tell(fit)
