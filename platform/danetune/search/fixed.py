"""Trials that are known before any has run: a sweep's cells, and fixed configurations."""

from collections.abc import Mapping, Sequence

from danetune.families.contract import Params
from danetune.runs.cells import axes_of
from danetune.runs.records import Fit, FitSpec
from danetune.search.spaces import Space, prefixed
from danetune.settings import Settings
from danetune.tables.dataset import TableInfo


def sweep_cells(
    space: Space, table: TableInfo, settings: Settings, earlier: Sequence[Fit] = ()
) -> list[FitSpec]:
    """The fits that a resumed sweep has recorded, and then those that are due, in order.

    New cells get the recipe of the `earlier` ones, even if the defaults have changed. A fit that
    the budget cut short is due again.
    """
    assert settings.grid
    recipe, name = earlier[0].params if earlier else space.recipe, space.family.name
    cells = [dict(space.complete({**recipe, **cell})) for cell in settings.grid.cells]
    specs = [
        FitSpec(kind="cell", family=name, params=params, seed=seed)
        for params in cells
        for seed in settings.cell_seeds
    ]
    begun = {(axes_of(fit), fit.seed) for fit in earlier if fit.status != "stopped"}
    due = [spec for spec in specs if (axes_of(spec), spec.seed) not in begun]
    due = _most_expensive_first(due, space, table)
    if settings.budget:
        # Seed by seed, and cheapest first, so that a short budget still completes some cells.
        due.reverse()
        due.sort(key=lambda spec: spec.seed)
    return [*(fit.spec for fit in earlier), *due]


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
