"""AutoML for tables: Ray Tune searches DANet and its rivals, and emits one small model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from danetune.api import InputError, Model, Run, RunError, load, resume, retrain, sweep, tune
    from danetune.api.monitoring import compare, drift
    from danetune.estimators import AutoClassifier, AutoRegressor, DANetClassifier, DANetRegressor

__version__ = "0.2.0"
__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "DANetClassifier",
    "DANetRegressor",
    "InputError",
    "Model",
    "Run",
    "RunError",
    "compare",
    "drift",
    "load",
    "resume",
    "retrain",
    "sweep",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` and Ray's workers start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'danetune' has no attribute {name!r}")
    home = "estimators" if name.endswith(("Classifier", "Regressor")) else "api"
    if home == "estimators":
        from danetune.installation import require_full_package

        require_full_package(name)
    return getattr(import_module(f"danetune.{home}"), name)


def __dir__() -> list[str]:
    """So that a notebook completes the names before they are imported."""
    from danetune.installation import IS_RUNTIME

    absent = ("Classifier", "Regressor") if IS_RUNTIME else ()
    return sorted(name for name in {*globals(), *__all__} if not name.endswith(absent))
