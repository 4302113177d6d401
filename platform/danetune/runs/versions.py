"""The versions of the libraries that a run's results depend on."""

import platform
from contextlib import suppress
from importlib import metadata

from danetune.families import all_families

_LIBRARIES = ("danetune", "ray", "optuna", "numpy", "pyarrow", "pydantic", "entmax")


def library_versions() -> dict[str, str]:
    """Read from the packages' metadata, so nothing is imported. Those not installed are absent."""
    learners = [family.package for family in all_families().values() if family.package]
    versions = {"python": platform.python_version()}
    for name in (*_LIBRARIES, *learners):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
