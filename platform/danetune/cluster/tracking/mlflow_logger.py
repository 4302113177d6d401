"""Tune's MLflow logger, made to write in batches. Importing this imports MLflow."""

import time
from collections.abc import Mapping
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from ray.air.integrations.mlflow import MLflowLoggerCallback

from danetune.cluster.tracking.feed import Steps


class BatchingLogger(MLflowLoggerCallback):
    """Tune's makes a request of every value, which takes longer than a small table's fits do."""

    def __init__(self, uri: str, tags: Mapping[str, str]) -> None:
        super().__init__(uri, tags=dict(tags))
        self.setup()  # type: ignore[no-untyped-call]
        self._client = MlflowClient(uri)

    def log_steps(self, trial: Any, steps: Steps) -> None:
        now = round(1000 * time.time())
        metrics = [Metric(name, v, now, work) for work, own in steps for name, v in own.items()]
        self._client.log_batch(self._trial_runs[trial], metrics=metrics)

    def log_trial_end(self, trial: Any, failed: bool = False) -> None:
        """A parameter cannot change, and among them is how the fit ended, so they go last."""
        params = [Param(name, str(value)) for name, value in trial.evaluated_params.items()]
        self._client.log_batch(self._trial_runs[trial], params=params)
        super().log_trial_end(trial, failed)
