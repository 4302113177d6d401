"""The model families, found by convention: each module here that defines `FAMILY` is one."""

import pkgutil
from importlib import import_module

from danetune.errors import InputError, suggest
from danetune.families.contract import Family
from danetune.families.outside import TEACHER


def all_families() -> dict[str, Family]:
    """By name, the primary family first. A family's library is imported only when it runs."""
    modules = [
        import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)
    ]
    families = [module.FAMILY for module in modules if hasattr(module, "FAMILY")]
    return {family.name: family for family in sorted(families, key=lambda f: not f.primary)}


def find_family(name: str) -> Family:
    """One of `all_families`, or that of `--teacher`."""
    if name == TEACHER.name:
        return TEACHER
    families = all_families()
    if name not in families:
        raise InputError(f"There is no family {name!r}. {suggest(name, families)}")
    return families[name]
