"""Trials that are known before any has run: a sweep's cells, and fixed configurations."""

from collections.abc import Mapping
from itertools import product

from danetune.families.contract import Params
from danetune.runs.records import FitSpec
from danetune.search.spaces import Space, prefixed
from danetune.settings import Grid
from danetune.tables.dataset import TableInfo

_DEFAULT_GRID = Grid(depth=(2, 8, 20, 32), width=(1, 5, 8))


def sweep_cells(space: Space, table: TableInfo, grid: Grid, seeds: range) -> list[FitSpec]:
    grid = grid if grid.depth or grid.width or grid.shortcut else _DEFAULT_GRID
    axes = {name: values for name, values in grid if values}
    cells = [
        space.complete({**space.recipe, **dict(zip(axes, values, strict=True))})
        for values in product(*map(dict.fromkeys, axes.values()))
    ]
    specs = [
        FitSpec(kind="cell", family=space.family.name, params=dict(params), seed=seed)
        for params in cells
        for seed in seeds
    ]
    return _most_expensive_first(specs, space, table)


def fixed_trials(
    space: Space, table: TableInfo, configurations: Mapping[str, Params], seed: int
) -> list[FitSpec]:
    """`configurations` is by name. Each changes the family's recipe."""
    family, specs = space.family.name, []
    for name, changes in configurations.items():
        with prefixed(f"In the fixed configuration {name}, "):
            params = dict(space.complete({**space.recipe, **changes}))
        specs.append(FitSpec(kind="fixed", family=family, params=params, seed=seed, name=name))
    return _most_expensive_first(specs, space, table)


def _most_expensive_first(specs: list[FitSpec], space: Space, table: TableInfo) -> list[FitSpec]:
    """So that the run does not end with one long fit beside idle slots."""
    cost = space.family.cost
    return sorted(specs, key=lambda spec: -cost(spec.params, table)) if cost else specs
