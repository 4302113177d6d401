"""danetune from Python. Settings are the flags' names with underscores, as in a job's YAML."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from danetune.api.monitoring import compare, drift
from danetune.api.run import Run, load, location_of
from danetune.bundles.model import Model
from danetune.errors import InputError, RunError
from danetune.installation import require_full_package
from danetune.settings import make_settings, merge_settings, read_config

__all__ = ["InputError", "Model", "Run", "RunError", "load", "resume", "retrain", "sweep", "tune"]
__all__ += ["compare", "drift"]


def tune(table: object = None, target: str | None = None, **settings: Any) -> Run:
    """Search for the best models of `target` in a table: a path, a DataFrame or an Arrow table.

    `config` names a YAML file of settings, which the others override. `quiet` prints nothing.
    """
    return start(time.monotonic(), {"table": table, "target": target, **settings}, sweep=False)


def sweep(table: object = None, target: str | None = None, **settings: Any) -> Run:
    """Fit a DANet for every `depth`, `width` and `shortcut` listed, with `seeds` seeds each."""
    return start(time.monotonic(), {"table": table, "target": target, **settings}, sweep=True)


def resume(
    run: str | Path,
    *,
    budget: float | str | None = None,
    trials: int | None = None,
    depth: int | str | Sequence[int] | None = None,
    width: int | str | Sequence[int] | None = None,
    shortcut: str | Sequence[str] | None = None,
    seeds: int | None = None,
    max_size: str | None = None,
    max_latency: str | None = None,
    teacher: object = None,
    metric: object = None,
    address: str | None = None,
    quiet: bool = False,
) -> Run:
    """Go on with a run: for the rest of its budget, for `budget` more, or to `trials` in all.

    `depth`, `width` and `shortcut` add to a sweep's grid, and `seeds` is its new total.
    `max_size` and `max_latency` replace the run's bounds, and "none" removes one.
    A run that had a `teacher`, or a `metric` of the user's own, must be given it again.
    """
    grid = {"depth": depth, "width": width, "shortcut": shortcut, "seeds": seeds}
    changes = {"budget": budget, "trials": trials, "teacher": teacher, "address": address}
    changes |= {"metric": metric, "max_size": max_size, "max_latency": max_latency}
    return resume_run(time.monotonic(), run, changes | grid, quiet)


def retrain(run: str | Path | Run, table: object, **settings: Any) -> Run:
    """Fit the configurations that a run delivered on a new table, with no search, as a new run.

    It keeps the run's settings and columns, but not its `valid`, `test` or ways of reading a file.
    A run that had a `teacher`, or a `metric` of the user's own, must be given it again.
    """
    return retrain_run(time.monotonic(), location_of(run, "a run"), table, settings)


def start(began: float, keys: dict[str, Any], *, sweep: bool) -> Run:
    """`began` is when the budget started to run, on `time.monotonic`'s clock."""
    require_full_package("Training")
    given = {key: value for key, value in keys.items() if value is not None}
    quiet, config = given.pop("quiet", False), given.pop("config", None)
    settings = make_settings(
        merge_settings(read_config(config) if config else {}, given), sweep=sweep
    )

    from danetune.api.flow import run_job

    return run_job(settings, began, quiet=quiet)


def resume_run(began: float, run: str | Path, changes: dict[str, Any], quiet: bool = False) -> Run:
    require_full_package("Training")
    from danetune.api.flow import run_job
    from danetune.runs.folder import resumed_settings

    return run_job(resumed_settings(str(run), changes), began, quiet=quiet)


def retrain_run(began: float, run: str, table: object, keys: dict[str, Any]) -> Run:
    require_full_package("Training")
    from danetune.api.flow import run_job
    from danetune.api.retraining import retraining

    quiet = keys.pop("quiet", False)
    settings, origin = retraining(run, table, keys)
    return run_job(settings, began, quiet=quiet, origin=origin)
