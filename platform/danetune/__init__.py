"""AutoML for tables: Ray Tune searches DANet and its rivals, and emits one small model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from danetune.api import InputError, Model, Run, RunError, load, resume, sweep, tune

__all__ = ["InputError", "Model", "Run", "RunError", "load", "resume", "sweep", "tune"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` and Ray's workers start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'danetune' has no attribute {name!r}")
    return getattr(import_module("danetune.api"), name)
