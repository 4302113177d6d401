"""Trials that are known before any has run: a sweep's cells, and fixed configurations."""

from itertools import product

from danetune.runs.records import FitSpec
from danetune.search.spaces import Space, prefixed
from danetune.settings import Grid, Settings
from danetune.tables.dataset import TableInfo

_WHOLE_GRID = Grid(depth=(2, 8, 20, 32), width=(1, 5, 8))


def listed_trials(space: Space, table: TableInfo, settings: Settings) -> list[FitSpec]:
    """None for a family that is to be searched. The dearest go first, so that none runs alone."""
    drafts = _cells(space, settings.grid, settings) if settings.grid else _fixed(space, settings)
    if cost := space.family.cost:
        drafts.sort(key=lambda draft: -cost(draft.params, table))
    return drafts


def _cells(space: Space, grid: Grid, settings: Settings) -> list[FitSpec]:
    given = grid if grid.depth or grid.width or grid.shortcut else _WHOLE_GRID
    axes = {name: values for name, values in given if values}
    cells = [
        space.complete({**space.recipe, **dict(zip(axes, values, strict=True))})
        for values in product(*map(dict.fromkeys, axes.values()))
    ]
    return [
        FitSpec(kind="cell", family=space.family.name, params=dict(params), seed=settings.seed + n)
        for params in cells
        for n in range(settings.seeds)
    ]


def _fixed(space: Space, settings: Settings) -> list[FitSpec]:
    family, drafts = space.family.name, []
    for name, own in settings.fixed.get(family, {}).items():
        with prefixed(f"In the fixed configuration {name}, "):
            params = dict(space.complete({**space.recipe, **own}))
        drafts.append(
            FitSpec(kind="fixed", family=family, params=params, seed=settings.seed, name=name)
        )
    return drafts
