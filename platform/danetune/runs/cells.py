"""A sweep's records by cell: the fits that count, those that are missing, and a wider grid.

Only a fit that ran its whole recipe counts. One that the budget cut short would make a large
network look worse than it is.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import Any

from danetune.metrics import Metric
from danetune.runs.records import Fit, FitSpec, StoredModel
from danetune.settings import Grid, Settings, Value, validated

AXES = tuple(Grid.model_fields)
# A cell's depth, width and shortcut.
Axes = tuple[Value, ...]


def axes_of(fit: FitSpec) -> Axes:
    return tuple(fit.params[axis] for axis in AXES)


def complete_cells(
    fits: Iterable[Fit], metric: Metric
) -> dict[Axes, list[tuple[Fit, StoredModel]]]:
    """Each cell's complete fits, best first. Empty for a run that is not a sweep."""
    complete = [
        (f, f.model) for f in fits if f.kind == "cell" and f.status == "complete" and f.model
    ]
    cells: dict[Axes, list[tuple[Fit, StoredModel]]] = {}
    for fit, model in sorted(complete, key=lambda p: (metric.loss(p[1].valid), p[0].number)):
        cells.setdefault(axes_of(fit), []).append((fit, model))
    return cells


def missing_cells(settings: Settings, fits: Iterable[Fit]) -> dict[int, list[dict[str, Value]]]:
    """By seed, the cells that have neither a complete fit nor a failed one."""
    if settings.grid is None:
        return {}
    names, settled = settings.grid.axes, (f for f in fits if f.status in ("complete", "failed"))
    done = {(fit.seed, *(fit.params[name] for name in names)) for fit in settled}
    missing: dict[int, list[dict[str, Value]]] = {}
    for seed, cell in product(settings.cell_seeds, settings.grid.cells):
        if (seed, *cell.values()) not in done:
            missing.setdefault(seed, []).append(cell)
    return missing


def widened(grid: Grid, fits: Collection[Fit], more: Mapping[str, Any]) -> Grid:
    """The grid with `more` values. An axis that it left out keeps the value that its fits had."""
    axes = grid.axes
    for name, values in validated(Grid, more):
        if values:
            earlier = axes.get(name) or [fit.params[name] for fit in fits]
            axes[name] = tuple(dict.fromkeys([*earlier, *values]))
    return validated(Grid, axes)


def covers(grid: Grid, earlier: Grid, fits: Collection[Fit]) -> bool:
    """Whether the grid has every cell of an earlier one, whose fits these are."""
    whole = widened(earlier, fits, grid.axes).axes
    return all(set(values) == set(grid.axes.get(name, ())) for name, values in whole.items())
