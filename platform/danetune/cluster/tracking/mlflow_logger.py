"""Log fits to MLflow in batches. Importing this module imports MLflow."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from danetune.cluster.tracking.feed import Steps, Trial


class BatchingLogger:
    """Tune's MLflow logger sends one request per value, which is slower than a small fit."""

    def __init__(self, uri: str, tags: Mapping[str, str]) -> None:
        self._client = MlflowClient(uri)
        self._experiment_id = _experiment_id(self._client)
        self._tags = dict(tags)
        self._run_ids: dict[Trial, str] = {}

    def log_trial_start(self, trial: Trial) -> None:
        tags = self._tags | {"trial_name": trial.name}
        run = self._client.create_run(self._experiment_id, tags=tags, run_name=trial.name)
        self._run_ids[trial] = run.info.run_id

    def log_steps(self, trial: Trial, steps: Steps) -> None:
        now = round(1000 * time.time())
        metrics = [
            Metric(name, value, now, work)
            for work, values in steps
            for name, value in values.items()
        ]
        self._client.log_batch(self._run_ids[trial], metrics=metrics)

    def log_trial_end(self, trial: Trial, failed: bool = False) -> None:
        """MLflow's parameters are immutable and include the fit's status, so they are sent last."""
        run_id = self._run_ids.pop(trial)
        params = [Param(name, str(value)) for name, value in trial.evaluated_params.items()]
        self._client.log_batch(run_id, params=params)
        self._client.set_terminated(run_id, "FAILED" if failed else "FINISHED")


def _experiment_id(client: MlflowClient) -> str:
    """MLFLOW_EXPERIMENT_ID if it exists, else MLFLOW_EXPERIMENT_NAME, which is created if new."""
    if (requested_id := os.environ.get("MLFLOW_EXPERIMENT_ID")) is not None:
        with suppress(MlflowException):
            return str(client.get_experiment(requested_id).experiment_id)
    name = os.environ["MLFLOW_EXPERIMENT_NAME"]
    experiment = client.get_experiment_by_name(name)
    return str(experiment.experiment_id if experiment else client.create_experiment(name))
