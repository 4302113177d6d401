"""What a sweep ships and what it lacks, in the sentences that the report and the terminal share."""

from collections.abc import Iterable, Iterator

from danetune.runs.cells import AXES, axes_of, missing_cells
from danetune.selection.cells import Cell, SweepResult, cheapest_name
from danetune.selection.leaderboard import Leaderboard
from danetune.settings import Value
from danetune.tables.wording import counted, listed


def cell_name(values: Iterable[Value], axes: Iterable[str] = AXES) -> str:
    return ", ".join(f"{axis} {value}" for axis, value in zip(axes, values, strict=True))


def roles(result: SweepResult, cell: Cell) -> list[str]:
    holders = {"best": result.best, "cheapest": result.cheapest}
    return [role for role, holder in holders.items() if holder is cell]


def bundles(board: Leaderboard, cell: Cell) -> str:
    """The folders that hold the cell, except `models/best`."""
    models, family = board.models(), cell.fit.family
    names = (name for name in (family, cheapest_name(family)) if name in models)
    fits = {name: models[name].members[0][0] for name in names}
    return ", ".join(f"models/{n}" for n, fit in fits.items() if axes_of(fit) == cell.axes)


def sweep_sentences(board: Leaderboard) -> list[str]:
    """Empty for a run that is not a sweep."""
    return [*_shipped(board), *_missing(board)] if board.journal.info.settings.grid else []


def _shipped(board: Leaderboard) -> Iterator[str]:
    if not (leaders := board.leaders()):
        return
    fit, result = leaders[0].fit, board.sweep()
    folder, shipped = f"models/{fit.family}", cell_name(axes_of(fit))
    if result is None:
        yield f"No cell is complete, so {folder} holds the best unfinished fit, with {shipped}."
        return
    best, cheapest = result.best, result.cheapest
    if over := sum(not cell.ships for cell in result.cells):
        yield f"The bounds rule out {counted(over, 'cell')} of {len(result.cells)}."
    yield f"The best cell by mean validation score is {cell_name(best.axes)}."
    if axes_of(fit) == best.axes:
        yield f"{folder} holds {'its best seed' if best.seeds > 1 else 'it'}, trial {fit.number}."
    else:
        yield f"{folder} holds the best single fit, trial {fit.number}, with {shipped}."
    share = f"{cheapest.flops / best.flops:.0%} of the best cell's operations"
    yield (
        f"The cheapest cell within noise ({result.noise:.2g}) of the best is "
        + ("that same cell." if cheapest is best else f"{cell_name(cheapest.axes)}, with {share}.")
    )
    if (name := cheapest_name(fit.family)) in board.models():
        yield f"models/{name} holds trial {cheapest.fit.number}."


def _missing(board: Leaderboard) -> Iterator[str]:
    info = board.journal.info
    grid, missing = info.settings.grid, missing_cells(info.settings, board.journal.fits.values())
    if not (grid and missing):
        return
    size, lacks = len(grid.cells), []
    for seed, cells in missing.items():
        if len(cells) < size:
            names = (f"({cell_name(cell.values(), cell)})" for cell in cells)
            lacks.append(f"seed {seed} of {listed(names, 12)}")
    if whole := [str(seed) for seed, cells in missing.items() if len(cells) == size]:
        lacks.append(f"seed{'s' * (len(whole) > 1)} {listed(whole)} of every cell")
    total = counted(size * len(info.settings.cell_seeds), "fit")
    count = sum(map(len, missing.values()))
    yield f"The sweep is missing {count:,} of {total}: {'; '.join(lacks)}."
    if info.status == "finished":
        yield (
            "The budget ran out, and a fit that it cut short counts in no mean. To finish the "
            "sweep, resume it with --budget."
        )
