"""`--warm-start`: put an earlier run's best configurations at the head of a portfolio."""

from dataclasses import replace

from danetune.errors import InputError
from danetune.families.contract import Params
from danetune.runs.journal import Journal, read_info
from danetune.runs.records import KEPT_PER_FAMILY, ranked
from danetune.search.spaces import Space
from danetune.storage import Folder


def earlier_run(folder: Folder, table: str) -> Journal:
    """In a job of several tables, the run of the table with this name."""
    if not (folders := read_info(folder).folders):
        return Journal(folder)
    for journal in (Journal(folder / name) for name in folders):
        if journal.table.name == table:
            return journal
    raise InputError(f"{folder.location} has no table named {table!r} to start from.")


def warm_started(space: Space, earlier: Journal) -> Space:
    trials = (fit for fit in earlier.trials if fit.family == space.family.name)
    best = [fit.params for fit, _ in ranked(trials, earlier.metric)][:KEPT_PER_FAMILY]
    portfolio: list[Params] = []
    for params in [*map(space.overridden, best), *space.portfolio]:
        if params not in portfolio:
            portfolio.append(params)
    return replace(space, portfolio=tuple(portfolio))
