"""The job's one Tuner. Its searcher and its scheduler are thin adapters over a TrialCoordinator."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from danetune.cluster import ray_compat
from danetune.cluster.coordinator import SearchOverError, TrialCoordinator
from danetune.cluster.object_store import SharedTable
from danetune.cluster.openmp import actor_group
from danetune.cluster.trainable import Holder, fit_trial
from danetune.scheduling.placement import Node, Request
from danetune.worker.fit import OUT_OF_MEMORY, FitTask

TUNE_ENVIRONMENT = {
    # The coordinator decides how many fits start. By default Tune allows one pending trial.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    # The records replace Tune's own logs and snapshots.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_DISABLE_AUTO_INIT": "1",
    # The newer reporter prints even with verbose=0.
    "RAY_AIR_NEW_OUTPUT": "0",
}


def on_idle_workers() -> AbstractContextManager[object]:
    """Let Tune's actors run on the idle workers of an embedded Ray.

    Tune normally sets environment variables for its actors, and Ray starts new processes for those.
    An embedded Ray's workers do not need them, having inherited the driver's environment.
    """
    return ray_compat.no_actor_env_vars()


class _Searcher(Searcher):
    def __init__(self, coordinator: TrialCoordinator) -> None:
        super().__init__()
        self._coordinator = coordinator

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if (task := self._coordinator.next_task(trial_id)) is None:
            return None
        # Tune copies the configuration into every result, so files are passed by reference.
        files = {"checkpoint": task.checkpoint, "teachers": task.teachers, "pool": task.pool}
        files_ref = ray.put(files) if any(files.values()) else None
        nodes = self._coordinator.nodes
        return {
            "task": replace(task, checkpoint=None, teachers=(), pool=()),
            "files": Holder(files_ref),
            "gpu_nodes": [node.key for node in nodes if node.gpus and task.fit.gpus],
            "labels": node_selector(task, nodes) | actor_group(task.family),
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already passed the outcome to the coordinator."""


class _Scheduler(FIFOScheduler):
    def __init__(self, coordinator: TrialCoordinator) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._coordinator = coordinator
        self._newest: Trial | None = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._coordinator.attach(trial)
        self._newest = trial

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune gives this trial a freed actor, and then starts the other pending trials itself.

        An older trial may have an actor that is already starting, which would be wasted.
        """
        newest, self._newest = self._newest, None
        return newest

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        trial.config["files"].take()
        continues = self._coordinator.receive(trial.trial_id, result["update"].take())
        return str(TrialScheduler.CONTINUE if continues else TrialScheduler.STOP)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        trial.config["files"].take()
        error = ray_compat.trial_error(trial)
        if ray_compat.is_out_of_memory(error):
            cause = f"{OUT_OF_MEMORY}: Ray killed its worker"
        else:
            cause = f"its worker died: {str(error).strip().splitlines()[-1][:500]}"
        self._coordinator.worker_lost(trial.trial_id, cause, crashed=ray_compat.is_crash(error))


def node_selector(task: FitTask, nodes: Sequence[Node]) -> dict[str, str]:
    """A label selector that keeps a fit off the nodes whose GPUs or libraries would fail it.

    It names those, and not the others, so that a node that an autoscaler adds can take the fit.
    """
    packages = {task.family.package, *(teacher.family.package for teacher in task.teachers)}
    unable = {n.key for n in nodes if n.unloadable & packages or (task.fit.gpus and n.gpu_error)}
    # With no other node, it is better for the fit to fail, or to use a CPU, than to wait for ever.
    if not unable or not any(n.holds(Request.of(task.fit)) for n in nodes if n.key not in unable):
        return {}
    return {"ray.io/node-id": f"!in({','.join(sorted(unable))})"}


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    fit, labels = config["task"].fit, config["labels"]
    return tune.PlacementGroupFactory(
        [{"CPU": fit.cpus, "GPU": fit.gpus}], bundle_label_selector=[labels] if labels else None
    )


def run_tuner(coordinator: TrialCoordinator, tables: Sequence[SharedTable], scratch: Path) -> None:
    """Block until the coordinator ends the search."""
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
