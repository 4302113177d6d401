"""Where each tracker keeps its data, and how its logger is set up to write there."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from ray.tune.logger import TBXLoggerCallback

from danetune.cluster.ray_init import environment
from danetune.cluster.tracking.feed import Logger, Steps
from danetune.errors import InputError
from danetune.settings import Tracker
from danetune.storage import Folder
from danetune.worker.fit import describe_error

_EVENTS, _DATABASE = "tensorboard", "mlflow.db"
# Used only where the user has not set the variable.
_MLFLOW_DEFAULTS = {
    # By default, a server that is down is retried for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_EXPERIMENT_NAME": "danetune",
}


@dataclass(frozen=True)
class Store:
    """Both functions take the job's run folder."""

    package: str
    open: Callable[[Folder], AbstractContextManager[Logger]]
    check: Callable[[Folder], None] = lambda _: None


class _TensorBoard(TBXLoggerCallback):
    """Tune's logger writes only to local disk, so for an object store each fit is staged there."""

    def __init__(self, staging: Path) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._staging = staging

    def log_trial_start(self, trial: Any) -> None:
        folder = trial.table_folder / _EVENTS / trial.name
        trial.local_path = folder.path if folder.local else str(self._staging / trial.name)
        super().log_trial_start(trial)

    def log_steps(self, trial: Any, steps: Steps) -> None:
        for work, values in steps:
            self.log_trial_result(work, trial, values | {"training_iteration": work})

    def log_trial_end(self, trial: Any, failed: bool = False) -> None:
        super().log_trial_end(trial, failed)
        for staged in self._staging.glob(f"{trial.name}/*"):
            (trial.table_folder / _EVENTS / trial.name).write(staged.name, staged.read_bytes())
            staged.unlink()


@contextmanager
def _open_tensorboard(_: Folder) -> Iterator[Logger]:
    with TemporaryDirectory() as staging:
        yield _TensorBoard(Path(staging))


@contextmanager
def _quiet_mlflow() -> Iterator[Any]:
    # MLflow otherwise sends telemetry, starting at import.
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    with ExitStack() as stack:
        unset = {name: value for name, value in _MLFLOW_DEFAULTS.items() if name not in os.environ}
        stack.enter_context(environment(unset))
        for logger in map(logging.getLogger, ("mlflow", "alembic")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield mlflow


def _check_mlflow(run: Folder) -> None:
    with _quiet_mlflow() as mlflow:
        if mlflow.is_tracking_uri_set():
            try:
                mlflow.MlflowClient().search_experiments(max_results=1)
            except Exception as error:  # each backend raises its own exception types
                raise InputError(
                    f"Cannot use the store that MLFLOW_TRACKING_URI names: {describe_error(error)}"
                ) from error
        elif not run.local:
            raise InputError(
                f"MLflow cannot keep its database in {run.location}. Set MLFLOW_TRACKING_URI."
            )


@contextmanager
def _open_mlflow(run: Folder) -> Iterator[Logger]:
    with _quiet_mlflow() as mlflow:
        from danetune.cluster.tracking.mlflow_logger import BatchingLogger

        default_uri = f"sqlite:///{quote(run.path)}/{_DATABASE}"
        uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else default_uri
        yield BatchingLogger(uri, {"run_folder": run.path if run.local else run.location})


STORES: dict[Tracker, Store] = {
    "tensorboard": Store("tensorboardX", _open_tensorboard),
    "mlflow": Store("mlflow", _open_mlflow, _check_mlflow),
}
