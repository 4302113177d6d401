"""The job's one Tuner. Its searcher and its scheduler are thin adapters over a TrialCoordinator."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.execution import class_cache
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from danetune.cluster.coordinator import SearchOverError, TrialCoordinator
from danetune.cluster.object_store import SharedTable
from danetune.cluster.trainable import fit_trial
from danetune.worker.fit import OUT_OF_MEMORY

TUNE_ENVIRONMENT = {
    # The planner admits fits, where Tune would let one wait at a time.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    # The records replace Tune's own logs and snapshots.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_DISABLE_AUTO_INIT": "1",
    # The newer reporter prints even when asked for silence.
    "RAY_AIR_NEW_OUTPUT": "0",
}


def on_idle_workers() -> AbstractContextManager[object]:
    """Tune gives its actors variables of their own, and so new processes. The workers that an
    embedded Ray has ready have inherited all of the driver's.
    """
    return patch.multiple(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=set())


class _Searcher(Searcher):
    def __init__(self, coordinator: TrialCoordinator) -> None:
        super().__init__()
        self._coordinator = coordinator

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if (task := self._coordinator.next_task(trial_id)) is None:
            return None
        # Tune copies a configuration into every result, so files go by reference.
        files = {"checkpoint": task.checkpoint, "tutors": task.teachers}
        held = ray.put(files) if any(files.values()) else None
        return {"task": replace(task, checkpoint=None, teachers=()), "files": held}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has heard it already."""


class _Scheduler(FIFOScheduler):
    def __init__(self, coordinator: TrialCoordinator) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._coordinator = coordinator
        self._newest: Trial | None = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._coordinator.attach(trial)
        self._newest = trial

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune goes on to the other waiting trials itself, but gives this one a freed actor.

        An older one may have an actor that is half started, and that start would be wasted.
        """
        newest, self._newest = self._newest, None
        return newest

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = self._coordinator.receive(trial.trial_id, result["update"].take())
        return str(TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        error = trial.get_pickled_error() or trial.get_error()
        text = str(error).strip()
        if isinstance(error, OutOfMemoryError) or "running low on memory" in text:
            self._coordinator.lose(trial.trial_id, f"{OUT_OF_MEMORY}: Ray killed its worker")
        else:
            self._coordinator.lose(
                trial.trial_id, f"its worker died: {text.splitlines()[-1][:500]}"
            )


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    fit = config["task"].fit
    return tune.PlacementGroupFactory([{"CPU": fit.cpus, "GPU": fit.gpus}])


def run_tuner(coordinator: TrialCoordinator, tables: Sequence[SharedTable], scratch: Path) -> None:
    """Returns when the dispatch is over."""
    tuner = tune.Tuner(
        tune.with_resources(tune.with_parameters(fit_trial, tables=tables), _resources),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(coordinator),
            scheduler=_Scheduler(coordinator),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(name=scratch.name, storage_path=str(scratch / "tune"), verbose=0),
    )
    with suppress(SearchOverError):
        tuner.fit()
