"""Settle all that a table's settings leave open, and refuse what cannot run, before Ray starts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from danetune.errors import InputError
from danetune.families import all_families, find_family
from danetune.families.contract import Family, Params
from danetune.metrics import DEFAULTS, find_metric
from danetune.runs.folder import lasting
from danetune.runs.journal import Journal, read_info
from danetune.runs.records import KEPT_PER_FAMILY, ranked
from danetune.scheduling.arms import Problem
from danetune.search.spaces import Space, load_space
from danetune.search.validation import check_lineup
from danetune.settings import Settings, TableSettings
from danetune.storage import Folder
from danetune.tables.dataset import Dataset
from danetune.tables.prepare import prepare


@dataclass(frozen=True)
class Prepared:
    settings: TableSettings
    dataset: Dataset
    problem: Problem
    notices: tuple[str, ...]


def choose_families(settings: Settings) -> list[Family]:
    known = all_families()
    if "all" in settings.families:
        chosen = list(known.values())
    elif settings.families:
        chosen = [find_family(name) for name in dict.fromkeys(settings.families)]
    elif settings.grid:
        chosen = [family for family in known.values() if family.primary]
    else:
        chosen = [f for f in known.values() if f.default or f.name in settings.fixed]
    check_lineup(settings, chosen)
    return chosen


def prepare_table(table: TableSettings, settings: Settings, families: list[Family]) -> Prepared:
    asked = find_metric(table.metric) if table.metric else None
    if asked and asked.needs_groups and not table.group:
        raise InputError(f"{asked.name} scores each query's rows. Name their column with --group.")
    dataset = prepare(table, seed=settings.seed, task_hint=asked.needs if asked else None)
    info, task = dataset.info, dataset.info.target.task
    metric = asked or find_metric(DEFAULTS[task])
    if not metric.suits(task):
        raise InputError(f"{metric.name} cannot score {info.target.name!r}, which is {task}.")

    able = [family for family in families if task in family.tasks]
    if not able:
        raise InputError(f"None of the chosen families can learn a {task} target.")
    notices = [f"{f.name} cannot do {task}, and is left out." for f in families if f not in able]
    own = settings.model_copy(update={"set": table.set | settings.set})
    spaces = [load_space(family, own, info) for family in able]
    if not settings.families:
        asked_for = {*settings.fixed, *(key.partition(".")[0] for key in own.set)}
        spaces = [s for s in spaces if s.suits or s.family.primary or s.family.name in asked_for]
    if settings.grid:
        if settings.budget or settings.counts_trials:
            notices.append("A sweep runs its whole grid, whatever the budget and the trials.")
    elif settings.warm_start:
        earlier = _earlier_run(Folder.at(lasting(settings.warm_start)), info.name)
        spaces = [_warmed(space, earlier) for space in spaces]
    return Prepared(
        table, dataset, Problem.of(table, dataset, metric, spaces, settings), tuple(notices)
    )


def _earlier_run(folder: Folder, table: str) -> Journal:
    if not (folders := read_info(folder).folders):
        return Journal(folder)
    for journal in (Journal(folder / name) for name in folders):
        if journal.table.name == table:
            return journal
    raise InputError(f"{folder.location} has no table named {table!r} to start from.")


def _warmed(space: Space, earlier: Journal) -> Space:
    own = (fit for fit in earlier.trials if fit.family == space.family.name)
    best: Iterable[Params] = (fit.params for fit, _ in ranked(own, earlier.metric))
    first: list[Params] = []
    for params in [*map(space.overridden, list(best)[:KEPT_PER_FAMILY]), *space.portfolio]:
        if params not in first:
            first.append(params)
    return replace(space, portfolio=tuple(first))
