"""Choose the families of a run, and refuse settings that do not agree with them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from danetune.errors import InputError
from danetune.families import all_families, find_family
from danetune.families.contract import Family
from danetune.families.outside import TEACHER, teacher_family
from danetune.runs.origin import Origin
from danetune.search.spaces import prefixed
from danetune.settings import Settings
from danetune.tables.dataset import TableInfo
from danetune.tables.wording import listed


def choose_families(settings: Settings) -> list[Family]:
    """It imports the teacher, so the settings must be the user's own, and not a run's records."""
    known = all_families()
    if TEACHER.name in (*settings.families, *settings.fixed):
        raise InputError("A teacher is added by --teacher MODULE:CLASS, and not as a family.")
    if "all" in settings.families:
        chosen = list(known.values())
    elif settings.families:
        chosen = [find_family(name) for name in dict.fromkeys(settings.families)]
    elif settings.grid:
        chosen = [family for family in known.values() if family.primary]
    else:
        chosen = [f for f in known.values() if f.default or f.name in settings.fixed]
    check_families(settings, [*chosen, TEACHER] if settings.teacher else chosen)
    if settings.teacher:
        chosen.append(teacher_family(settings.teacher, settings.seconds))
    return chosen


def planned_families(settings: Settings, origin: Origin) -> list[Family]:
    """For `retrain`. A teacher is imported as the settings name it, and never as the plan does."""
    names = dict.fromkeys(planned.spec.family for planned in origin.search.plan)
    chosen = [find_family(name) for name in names if name != TEACHER.name]
    check_families(settings, chosen)
    if settings.teacher and TEACHER.name in names:
        chosen.append(teacher_family(settings.teacher, settings.seconds))
    return chosen


def able_to_train(
    families: Sequence[Family], table: TableInfo, settings: Settings
) -> tuple[list[Family], list[str]]:
    """The families that take part, and notices about those that lack the table's goals.

    One that the user named may keep its own loss, and is then only selected by the metric.
    """
    families, notices = _able_to_constrain(families, table)
    objective = table.target.objective
    unable = [family.name for family in families if not family.trains_on(objective)]
    named = () if objective.quantiles else (*settings.families, *settings.fixed, TEACHER.name)
    if kept := [name for name in unable if name in named]:
        notices.append(
            f"{listed(kept)} cannot train on the {objective.title}, and will only be scored by it."
        )
    if dropped := [name for name in unable if name not in named]:
        why = "predict quantiles" if objective.quantiles else f"train on the {objective.title}"
        if all(family.name in (*dropped, TEACHER.name) for family in families):
            raise InputError(f"None of the chosen families can {why}.")
        notices.append(f"{listed(dropped)} cannot {why}, and will be left out.")
    return [family for family in families if family.name not in dropped], notices


def _able_to_constrain(
    families: Sequence[Family], table: TableInfo
) -> tuple[list[Family], list[str]]:
    """No other family teaches either, so the run holds no model that breaks a constraint."""
    if not table.features.constrained:
        return list(families), []
    able = [
        family if "gpu" in family.monotone_on else replace(family, gpu_cells=None)
        for family in families
        if family.monotone_on
    ]
    if not able:
        names = listed(name for name, family in all_families().items() if family.monotone_on)
        raise InputError(f"None of the chosen families can honour --monotone. {names} can.")
    if dropped := [family.name for family in families if not family.monotone_on]:
        return able, [f"{listed(dropped, 20)} cannot honour --monotone, and will be left out."]
    return able, []


def check_families(settings: Settings, families: Sequence[Family]) -> None:
    if settings.grid and settings.teacher:
        raise InputError(
            "A sweep trains no student, so it takes no --teacher. Use `danetune tune`."
        )
    if settings.grid and (others := [family for family in families if not family.primary]):
        raise InputError(f"A sweep varies DANet alone, so it cannot run {others[0].name}.")
    if settings.grid and settings.fixed:
        raise InputError("A sweep fits its grid, so it takes no 'fixed' configurations.")
    # These may name a family that the run leaves out, so that --families can narrow any job.
    for by_family in (settings.gpus_per_trial, settings.trials_per_family, settings.fixed):
        for name in by_family if isinstance(by_family, dict) else ():
            find_family(name)
    for table in settings.tables:
        for key in table.set:
            _family_of(key)
    _check_overrides(settings, families)
    if not settings.grid:
        unsearched = (*settings.fixed, TEACHER.name)
        _check_methods(settings, [f.name for f in families if f.name not in unsearched])


def _family_of(key: str) -> Family:
    name, dot, _ = key.partition(".")
    if not dot:
        raise InputError(f"--set {key} names no family. Write FAMILY.PARAMETER=VALUE.")
    return find_family(name)


def _check_overrides(settings: Settings, families: Sequence[Family]) -> None:
    """Refuse overrides that no family of the run would read."""
    for key in settings.set:
        if (family := _family_of(key)) not in families:
            raise InputError(
                f"--set {key} is for {family.name}, which is not among the run's families."
            )
    if settings.search_spaces is not None:
        if not (files := list(Path(settings.search_spaces).glob("*.yaml"))):
            raise InputError(f"{settings.search_spaces} is not a folder of FAMILY.yaml files.")
        for file in files:
            with prefixed(f"{file} is not named for a family. "):
                find_family(file.stem)


def _check_methods(settings: Settings, searched: list[str]) -> None:
    names = Counter([*searched, *(name for own in settings.fixed.values() for name in own)])
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"Two methods are called {repeated[0]!r}. Rename the one in 'fixed'.")
    limits = settings.trials_per_family
    if isinstance(limits, dict) and (unlimited := [n for n in searched if n not in limits]):
        raise InputError(f"trials_per_family gives no number for {unlimited[0]}.")
    if searched and settings.seeds > 1 and not settings.counts_trials:
        raise InputError(
            "Further seeds follow the search, which a budget alone would never let end. "
            "Give --trials or --trials-per-family with --seeds."
        )
